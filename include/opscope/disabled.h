/* What opscope.h becomes under OPSCOPE_DISABLE: every call is empty, and no library is needed.
 *
 * Every call succeeds, so a program's error checks still pass. These are functions, not macros,
 * so that arguments are still type-checked, used and evaluated. */
#ifndef OPSCOPE_DISABLED_H
#define OPSCOPE_DISABLED_H

#ifndef OPSCOPE_OPSCOPE_H
#error "Define OPSCOPE_DISABLE and include <opscope/opscope.h> instead"
#endif

#include <stdlib.h>

#define OPSCOPE_EMPTY_ static __inline__ __attribute__((always_inline))

/* A handle is not NULL, which would mean failure, and is never followed. */
#ifdef __cplusplus
#define OPSCOPE_HANDLE_(type) reinterpret_cast<type *>(sizeof(void *))
#define OPSCOPE_NO_TEXT_ static_cast<char *>(calloc(1, 1))
#else
#define OPSCOPE_HANDLE_(type) ((type *)sizeof(void *))
#define OPSCOPE_NO_TEXT_ calloc(1, 1)
#endif

/* One line a function reads better here than the usual four. */
/* clang-format off */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

OPSCOPE_EMPTY_ int opscope_set(const char *key, const char *value) { return 0; }
OPSCOPE_EMPTY_ int opscope_configure(size_t count, const char *const *keys,
                                     const char *const *values) { return 0; }
OPSCOPE_EMPTY_ char *opscope_get(const char *key) { return OPSCOPE_NO_TEXT_; }
OPSCOPE_EMPTY_ int opscope_start(void) { return 0; }
OPSCOPE_EMPTY_ int opscope_stop(void) { return 0; }
OPSCOPE_EMPTY_ int opscope_pause(void) { return 0; }
OPSCOPE_EMPTY_ int opscope_resume(void) { return 0; }
OPSCOPE_EMPTY_ opscope_state opscope_get_state(void) { return OPSCOPE_STOPPED; }
OPSCOPE_EMPTY_ int opscope_dump(bool finished) { return 0; }
OPSCOPE_EMPTY_ int opscope_step(void) { return 0; }
OPSCOPE_EMPTY_ const char *opscope_last_error(void) { return ""; }
OPSCOPE_EMPTY_ const char *opscope_version(void) { return OPSCOPE_VERSION; }

OPSCOPE_EMPTY_ int opscope_set_transport(opscope_transport *send, void *context) { return 0; }
OPSCOPE_EMPTY_ int opscope_tell_servers(opscope_servers_command command) { return 0; }
OPSCOPE_EMPTY_ int opscope_apply_command(const char *command, size_t size) { return 0; }

OPSCOPE_EMPTY_ opscope_name opscope_intern(const char *category, const char *name) { return 0; }
OPSCOPE_EMPTY_ opscope_name opscope_intern_operator(const char *name, const char *device,
                                                    opscope_operator_mode mode) { return 0; }
OPSCOPE_EMPTY_ opscope_name opscope_intern_custom_operator(const char *name, const char *device,
                                                           opscope_pass pass) { return 0; }
OPSCOPE_EMPTY_ opscope_name opscope_intern_layer(const char *path, opscope_pass pass) { return 0; }
OPSCOPE_EMPTY_ opscope_name opscope_intern_api(const char *category, const char *name) { return 0; }

OPSCOPE_EMPTY_ bool opscope_enabled(opscope_name name) { return false; }
OPSCOPE_EMPTY_ opscope_span opscope_begin(opscope_name name)
{
    opscope_span inert = {{0, 0}};
    return inert;
}
OPSCOPE_EMPTY_ void opscope_end(opscope_span span) {}
OPSCOPE_EMPTY_ void opscope_arg_int(opscope_span span, opscope_name key, int64_t value) {}
OPSCOPE_EMPTY_ void opscope_arg_double(opscope_span span, opscope_name key, double value) {}
OPSCOPE_EMPTY_ void opscope_arg_bool(opscope_span span, opscope_name key, bool value) {}
OPSCOPE_EMPTY_ void opscope_arg_string(opscope_span span, opscope_name key, const char *value) {}
OPSCOPE_EMPTY_ void opscope_sample(opscope_name name, int64_t value) {}
OPSCOPE_EMPTY_ void opscope_sample_double(opscope_name name, double value) {}
OPSCOPE_EMPTY_ void opscope_instant(opscope_name name, opscope_mark_scope scope) {}

OPSCOPE_EMPTY_ opscope_name opscope_intern_stream(const char *name,
                                                  opscope_stream_order order) { return 0; }
OPSCOPE_EMPTY_ opscope_job opscope_job_submit(opscope_name name, opscope_name stream,
                                              const opscope_job *after, size_t count)
{
    opscope_job inert = {{0, 0, 0}};
    return inert;
}
OPSCOPE_EMPTY_ void opscope_job_depend(opscope_job job, opscope_job on) {}
OPSCOPE_EMPTY_ opscope_span opscope_job_begin(opscope_job job) { return opscope_begin(0); }
OPSCOPE_EMPTY_ void opscope_job_report(opscope_job job, int64_t start_ns, int64_t end_ns) {}
OPSCOPE_EMPTY_ int64_t opscope_now_ns(void) { return 0; }
OPSCOPE_EMPTY_ opscope_wait opscope_wait_begin_all(opscope_name call)
{
    opscope_wait inert = {{0, 0, 0}};
    return inert;
}
OPSCOPE_EMPTY_ opscope_wait opscope_wait_begin(opscope_name call, const opscope_job *jobs,
                                               size_t count) { return opscope_wait_begin_all(0); }
OPSCOPE_EMPTY_ opscope_wait opscope_wait_begin_stream(opscope_name call, opscope_name stream)
{
    return opscope_wait_begin_all(0);
}
OPSCOPE_EMPTY_ void opscope_wait_end(opscope_wait wait) {}

OPSCOPE_EMPTY_ opscope_name opscope_intern_memory(const char *device) { return 0; }
OPSCOPE_EMPTY_ void opscope_allocated(opscope_name memory, const void *address, size_t requested,
                                      size_t actual, bool from_pool, opscope_name label) {}
OPSCOPE_EMPTY_ void opscope_freed(opscope_name memory, const void *address, bool to_pool) {}
OPSCOPE_EMPTY_ opscope_name opscope_set_memory_scope(opscope_name scope) { return 0; }

OPSCOPE_EMPTY_ int opscope_set_thread_name(const char *name) { return 0; }
OPSCOPE_EMPTY_ int opscope_set_process_name(const char *name) { return 0; }
OPSCOPE_EMPTY_ int opscope_set_rank(int rank, int world_size) { return 0; }

OPSCOPE_EMPTY_ opscope_domain *opscope_domain_create(const char *name)
{
    return OPSCOPE_HANDLE_(opscope_domain);
}
OPSCOPE_EMPTY_ int opscope_domain_destroy(opscope_domain *domain) { return 0; }

OPSCOPE_EMPTY_ opscope_task *opscope_task_create(opscope_domain *domain, const char *name)
{
    return OPSCOPE_HANDLE_(opscope_task);
}
OPSCOPE_EMPTY_ int opscope_task_start(opscope_task *task) { return 0; }
OPSCOPE_EMPTY_ int opscope_task_stop(opscope_task *task) { return 0; }
OPSCOPE_EMPTY_ int opscope_task_destroy(opscope_task *task) { return 0; }

OPSCOPE_EMPTY_ opscope_frame *opscope_frame_create(opscope_domain *domain, const char *name)
{
    return OPSCOPE_HANDLE_(opscope_frame);
}
OPSCOPE_EMPTY_ int opscope_frame_start(opscope_frame *frame) { return 0; }
OPSCOPE_EMPTY_ int opscope_frame_stop(opscope_frame *frame) { return 0; }
OPSCOPE_EMPTY_ int opscope_frame_destroy(opscope_frame *frame) { return 0; }
OPSCOPE_EMPTY_ int opscope_frame_rate(opscope_frame *frame, uint64_t *count, double *per_second)
{
    if (count)
        *count = 0;
    if (per_second)
        *per_second = 0;
    return 0;
}

OPSCOPE_EMPTY_ opscope_event *opscope_event_create(const char *name)
{
    return OPSCOPE_HANDLE_(opscope_event);
}
OPSCOPE_EMPTY_ int opscope_event_start(opscope_event *event) { return 0; }
OPSCOPE_EMPTY_ int opscope_event_stop(opscope_event *event) { return 0; }
OPSCOPE_EMPTY_ int opscope_event_destroy(opscope_event *event) { return 0; }

OPSCOPE_EMPTY_ opscope_counter *opscope_counter_create(opscope_domain *domain, const char *name)
{
    return OPSCOPE_HANDLE_(opscope_counter);
}
OPSCOPE_EMPTY_ int opscope_counter_set(opscope_counter *counter, int64_t value) { return 0; }
OPSCOPE_EMPTY_ int opscope_counter_add(opscope_counter *counter, int64_t delta) { return 0; }
OPSCOPE_EMPTY_ int opscope_counter_set_double(opscope_counter *counter, double value) { return 0; }
OPSCOPE_EMPTY_ int opscope_counter_add_double(opscope_counter *counter, double delta) { return 0; }
OPSCOPE_EMPTY_ int opscope_counter_destroy(opscope_counter *counter) { return 0; }

OPSCOPE_EMPTY_ int opscope_mark(opscope_domain *domain, const char *name,
                                opscope_mark_scope scope) { return 0; }

OPSCOPE_EMPTY_ int opscope_range_push(const char *name, uint32_t color) { return 0; }
OPSCOPE_EMPTY_ int opscope_range_pop(void) { return 0; }

OPSCOPE_EMPTY_ opscope_stats *opscope_stats_take(bool reset)
{
    return OPSCOPE_HANDLE_(opscope_stats);
}
OPSCOPE_EMPTY_ char *opscope_stats_render(const opscope_stats *stats, const char *format,
                                          const char *sort_by, bool ascending)
{
    return OPSCOPE_NO_TEXT_;
}
OPSCOPE_EMPTY_ void opscope_stats_destroy(opscope_stats *stats) {}

#pragma GCC diagnostic pop
/* clang-format on */

#undef OPSCOPE_EMPTY_
#undef OPSCOPE_HANDLE_
#undef OPSCOPE_NO_TEXT_

/* Each is a declaration, as when enabled. The dead branch uses the arguments without running them,
 * even in an unoptimised build. */
#define OPSCOPE_SCOPE(category, name) OPSCOPE_UNUSED_(0 && opscope_intern(category, name))
#define OPSCOPE_FUNCTION(category) OPSCOPE_SCOPE(category, __func__)
#define OPSCOPE_OPERATOR(name, device, mode) \
    OPSCOPE_UNUSED_(0 && opscope_intern_operator(name, device, mode))
#define OPSCOPE_API_CALL() OPSCOPE_UNUSED_(0)
#define OPSCOPE_SCOPE_NAMED(interned) OPSCOPE_UNUSED_(opscope_enabled(interned))

#define OPSCOPE_UNUSED_(value) \
    __attribute__((unused)) const int OPSCOPE_UNIQUE_(opscope_span_) = (value)

#endif
