/* opscope: a profiler for programs that run operators. Link with -lopscope. Valid as C and C++.
 *
 * Unless a declaration says otherwise:
 *  - any thread may call it, but a signal handler may not;
 *  - an `int` result is 0, or negative on failure; a pointer result is NULL on failure;
 *  - a failure changes nothing, and opscope_last_error() gives its cause;
 *  - strings are UTF-8 and are copied.
 *
 * Define OPSCOPE_DISABLE to compile every call out. The program then needs no library. */
#ifndef OPSCOPE_OPSCOPE_H
#define OPSCOPE_OPSCOPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OPSCOPE_VERSION "0.1.0"

/* An interned category and name. 0 is inert. */
typedef uint32_t opscope_name;

/* A span that has begun. All zero is inert. */
typedef struct {
    uint64_t opaque[2];
} opscope_span;

/* Work that was handed over to be done later, and a blocking call. All zero is inert. */
typedef struct {
    uint64_t opaque[3];
} opscope_job;

typedef struct {
    uint64_t opaque[3];
} opscope_wait;

/* Handles are checked on every use: a null, destroyed or mistyped one is an error, not a crash. */
typedef struct opscope_domain opscope_domain;
typedef struct opscope_task opscope_task;
typedef struct opscope_frame opscope_frame;
typedef struct opscope_event opscope_event;
typedef struct opscope_counter opscope_counter;

/* A copy of the statistics, owned by the caller. */
typedef struct opscope_stats opscope_stats;

typedef enum { OPSCOPE_STOPPED, OPSCOPE_RUNNING, OPSCOPE_PAUSED } opscope_state;

typedef enum {
    OPSCOPE_IMPERATIVE, /* run eagerly: switched by profile_imperative */
    OPSCOPE_SYMBOLIC    /* run from a compiled graph: switched by profile_symbolic */
} opscope_operator_mode;

typedef enum {
    OPSCOPE_IN_ORDER, /* one job at a time, as they were submitted */
    OPSCOPE_ANY_ORDER /* a pool of workers */
} opscope_stream_order;

typedef enum { OPSCOPE_FORWARD, OPSCOPE_BACKWARD } opscope_pass;

typedef enum {
    OPSCOPE_MARK_GLOBAL,
    OPSCOPE_MARK_PROCESS,
    OPSCOPE_MARK_THREAD,
    OPSCOPE_MARK_TASK,
    OPSCOPE_MARK_MARKER
} opscope_mark_scope;

/* What opscope_start(), opscope_stop() and the rest do, for opscope_tell_servers(). */
typedef enum {
    OPSCOPE_SERVERS_START,
    OPSCOPE_SERVERS_STOP,
    OPSCOPE_SERVERS_PAUSE,
    OPSCOPE_SERVERS_RESUME,
    OPSCOPE_SERVERS_DUMP,
    OPSCOPE_SERVERS_DUMP_FINISHED
} opscope_servers_command;

/* Has each server pass `command`, a line of ASCII with its newline, to opscope_apply_command(), and
 * waits for them no longer than it sees fit. Returns 0, or negative with a string in `cause`. */
typedef int opscope_transport(void *context, const char *command, char *cause, size_t cause_size);

#define OPSCOPE_JOIN_(a, b) a##b
#define OPSCOPE_NUMBERED_(a, b) OPSCOPE_JOIN_(a, b)
#define OPSCOPE_UNIQUE_(stem) OPSCOPE_NUMBERED_(stem, __COUNTER__)

#ifdef OPSCOPE_DISABLE
#include "disabled.h"
#else

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(__clang__)
#define OPSCOPE_API __attribute__((visibility("default"), noplt))
#else
#define OPSCOPE_API __attribute__((visibility("default")))
#endif

/* ---- Settings and state ----
 * These drive the program's own capture, never that of `opscope run`. They wait for the
 * background thread, and give up with an error when it makes no progress for ten seconds. */

/* Changes one setting. While recording, a new `filename` takes effect at once. */
OPSCOPE_API int opscope_set(const char *key, const char *value);

/* MXNet's set_config: applies all the pairs or none, and resets MXNet's omitted keys. */
OPSCOPE_API int opscope_configure(size_t count, const char *const *keys, const char *const *values);

/* Returns a setting's value in a form that opscope_set() accepts. Release it with free(). */
OPSCOPE_API char *opscope_get(const char *key);

/* Opens the trace file and starts recording. After a stop it appends to the same file. */
OPSCOPE_API int opscope_start(void);

/* Stops recording and flushes: the file is valid afterwards. Stopping twice is harmless. */
OPSCOPE_API int opscope_stop(void);

OPSCOPE_API int opscope_pause(void);
OPSCOPE_API int opscope_resume(void);
OPSCOPE_API opscope_state opscope_get_state(void);

/* Writes all that has been recorded. With continuous_dump off, it also closes the file, and the
 * next event starts another. Once a stopped recording has had a `finished` dump, setting
 * `filename` begins a new one, even under the same name. Neither kind changes the state. */
OPSCOPE_API int opscope_dump(bool finished);

/* Ends a step of the schedule that skip_steps, record_steps and repeat_steps set, in both
 * captures. Until it is first called, the steps are those of the first Frame to stop. */
OPSCOPE_API int opscope_step(void);

/* Why the calling thread's last call failed. Valid until its next failure; never NULL. */
OPSCOPE_API const char *opscope_last_error(void);

/* The library's version, which may be newer than OPSCOPE_VERSION. */
OPSCOPE_API const char *opscope_version(void);

/* ---- Parameter servers ----
 * A worker drives their captures over the program's own channel. opscope_configure() goes to them
 * too, if it is given profile_process=server. See docs/servers.md. */

/* `send` is called on the thread that gives a command, with no lock held. NULL removes it. */
OPSCOPE_API int opscope_set_transport(opscope_transport *send, void *context);

/* Leaves this process's capture alone. If it fails, some of the servers may have obeyed. */
OPSCOPE_API int opscope_tell_servers(opscope_servers_command command);

/* On a server. The bytes may be anything, and need no terminator. The server's rank goes in front
 * of the file's name: "traces/ps.json" becomes "traces/rank2_ps.json". */
OPSCOPE_API int opscope_apply_command(const char *command, size_t size);

/* ---- Names ----
 * Interning never fails: past max_names the result is "(other)". A name is valid until the
 * process ends, in forked children too. Only the first use of a name locks and allocates. */

/* The category picks the switch: "operator" and "Custom Operator" follow profile_imperative,
 * "MXNET_C_API" profile_api, and "Device Storage" profile_memory. Others are always on. */
OPSCOPE_API opscope_name opscope_intern(const char *category, const char *name);

/* An operator, in category "operator". `device` is like "cpu/0" or "gpu/1", or NULL. */
OPSCOPE_API opscope_name opscope_intern_operator(const char *name, const char *device,
                                                 opscope_operator_mode mode);

/* An operator that the user wrote, in category "Custom Operator" and switched by
 * profile_imperative. Its span is "NAME::pure_python", and an operator that begins on the same
 * thread before that ends is "NAME::operator" instead. Backward, NAME is "_backward_NAME".
 * Its spans may intern names, so they are not for signal handlers. */
OPSCOPE_API opscope_name opscope_intern_custom_operator(const char *name, const char *device,
                                                        opscope_pass pass);

/* A layer of a model, such as "encoder.layers.3.attn", switched by profile_layers. Its category
 * is "layer", or "layer,backward". */
OPSCOPE_API opscope_name opscope_intern_layer(const char *path, opscope_pass pass);

/* A call into a runtime's API. Its spans also drive MXNet's call and concurrency counters, under
 * a lock, so they are not for signal handlers. A NULL category means "MXNET_C_API". */
OPSCOPE_API opscope_name opscope_intern_api(const char *category, const char *name);

/* ---- Recording ----
 * No lock and no allocation, except that a process's first span may start the background thread.
 * They wait only when the journal is full, and full_timeout bounds that. They keep errno, and are
 * safe in a signal handler. While VTune or Nsight is attached they also call that tool, which may
 * lock and allocate: see docs/vtune-and-nsight.md. */

/* Whether events of this name are being recorded, by either capture or an attached tool. */
OPSCOPE_API bool opscope_enabled(opscope_name name);

/* The result is inert if recording is off. */
OPSCOPE_API opscope_span opscope_begin(opscope_name name);

/* Call once, on any thread, in any order. A span that began before fork is inert in the child. */
OPSCOPE_API void opscope_end(opscope_span span);

/* Attach an argument to a span that has not ended. `key` is opscope_intern("", "its name").
 * A span holds 64 keys, the last value of each, and the first 2,048 bytes of a string. */
OPSCOPE_API void opscope_arg_int(opscope_span span, opscope_name key, int64_t value);
OPSCOPE_API void opscope_arg_double(opscope_span span, opscope_name key, double value);
OPSCOPE_API void opscope_arg_bool(opscope_span span, opscope_name key, bool value);
OPSCOPE_API void opscope_arg_string(opscope_span span, opscope_name key, const char *value);

/* One sample of a counter whose value the caller keeps. A NaN or an infinity is ignored. */
OPSCOPE_API void opscope_sample(opscope_name name, int64_t value);
OPSCOPE_API void opscope_sample_double(opscope_name name, double value);

/* A moment with no duration. */
OPSCOPE_API void opscope_instant(opscope_name name, opscope_mark_scope scope);

/* ---- Jobs and waits ----
 * For asynchronous runtimes, so that `opscope why` can say what a blocking call waited for. A job
 * is a value: copy it freely, and never free it. These cost and behave as the calls above do. */

/* A queue of jobs, such as "gpu/0 stream 7". Its name is its identity within the process. */
OPSCOPE_API opscope_name opscope_intern_stream(const char *name, opscope_stream_order order);

/* `name` is that of the span in which it will run. `stream` may be 0. It cannot start until the
 * `count` jobs of `after` have ended. */
OPSCOPE_API opscope_job opscope_job_submit(opscope_name name, opscope_name stream,
                                           const opscope_job *after, size_t count);

/* One more dependency, learnt after the submission. */
OPSCOPE_API void opscope_job_depend(opscope_job job, opscope_job on);

/* The job starts on the calling thread. End it with opscope_end(). */
OPSCOPE_API opscope_span opscope_job_begin(opscope_job job);

/* In place of those two: the job has run on its stream, at these times of opscope_now_ns(). */
OPSCOPE_API void opscope_job_report(opscope_job job, int64_t start_ns, int64_t end_ns);

/* CLOCK_MONOTONIC. */
OPSCOPE_API int64_t opscope_now_ns(void);

/* A span named `call` that blocks: until these jobs have ended, or all that have been submitted to
 * a stream, or all of the process's. The last two include jobs that those submit in turn. */
OPSCOPE_API opscope_wait opscope_wait_begin(opscope_name call, const opscope_job *jobs,
                                            size_t count);
OPSCOPE_API opscope_wait opscope_wait_begin_stream(opscope_name call, opscope_name stream);
OPSCOPE_API opscope_wait opscope_wait_begin_all(opscope_name call);
OPSCOPE_API void opscope_wait_end(opscope_wait wait);

/* ---- Memory ----
 * For allocators. Each call is one sample of the device's counter, which sums the requested sizes
 * of the blocks that were allocated while recording and are not yet freed. They never call
 * malloc() or start a thread, keep errno, and may be called with the allocator's lock held. (An
 * attached VTune is called from them only if malloc() and operator new are the system's.) */

/* The counter "Memory: DEVICE" in category "Device Storage". `device` is like "cpu/0" or "gpu/1".
 * Call it outside the allocator: like any new name, it may start the background thread. */
OPSCOPE_API opscope_name opscope_intern_memory(const char *device);

/* `actual` is what the block really takes, or 0 for the same as `requested`. `from_pool` says that
 * it was reused. `label` is opscope_intern("", "what the block is for"), or 0. */
OPSCOPE_API void opscope_allocated(opscope_name memory, const void *address, size_t requested,
                                   size_t actual, bool from_pool, opscope_name label);

/* Call it for every block, even when recording is off, and before the address can be reused. One
 * that is not known is ignored. With `to_pool`, the block leaves the counter but keeps its row in
 * the GPU memory table, until it is reused or is freed again without `to_pool`. */
OPSCOPE_API void opscope_freed(opscope_name memory, const void *address, bool to_pool);

/* Says whose the calling thread's next blocks are, and returns the scope to restore afterwards.
 * A scope is opscope_intern("", "outer:inner:"), or 0 for none. */
OPSCOPE_API opscope_name opscope_set_memory_scope(opscope_name scope);

/* ---- Names on the timeline ---- */

/* Names the calling thread. Without this it has the name that the kernel knows. */
OPSCOPE_API int opscope_set_thread_name(const char *name);
OPSCOPE_API int opscope_set_process_name(const char *name);

/* This process's place in a job of several, where its launcher's environment does not give it. */
OPSCOPE_API int opscope_set_rank(int rank, int world_size);

/* ---- MXNet's objects ----
 * A Task, Frame or Event may be started again before it is stopped, by any thread. A stop ends
 * the calling thread's latest start or, if it has none, the oldest start of any thread.
 * Destroying an object keeps what it recorded, and objects outlive their domain. */

OPSCOPE_API opscope_domain *opscope_domain_create(const char *name);
OPSCOPE_API int opscope_domain_destroy(opscope_domain *domain);

OPSCOPE_API opscope_task *opscope_task_create(opscope_domain *domain, const char *name);
OPSCOPE_API int opscope_task_start(opscope_task *task);
OPSCOPE_API int opscope_task_stop(opscope_task *task);
OPSCOPE_API int opscope_task_destroy(opscope_task *task);

/* Frames are numbered from 0, whether recorded or not. The number is the argument "frame". */
OPSCOPE_API opscope_frame *opscope_frame_create(opscope_domain *domain, const char *name);
OPSCOPE_API int opscope_frame_start(opscope_frame *frame);
OPSCOPE_API int opscope_frame_stop(opscope_frame *frame);
OPSCOPE_API int opscope_frame_destroy(opscope_frame *frame);

/* How many frames have stopped, and how many a second from the first start to the last stop.
 * Either pointer may be NULL. */
OPSCOPE_API int opscope_frame_rate(opscope_frame *frame, uint64_t *count, double *per_second);

OPSCOPE_API opscope_event *opscope_event_create(const char *name);
OPSCOPE_API int opscope_event_start(opscope_event *event);
OPSCOPE_API int opscope_event_stop(opscope_event *event);
OPSCOPE_API int opscope_event_destroy(opscope_event *event);

/* A counter starts at 0 and keeps counting while recording is off. Each change is one sample.
 * It holds an integer until given a double, and again after opscope_counter_set().
 * Overflow, NaN and infinity are errors. */
OPSCOPE_API opscope_counter *opscope_counter_create(opscope_domain *domain, const char *name);
OPSCOPE_API int opscope_counter_set(opscope_counter *counter, int64_t value);
OPSCOPE_API int opscope_counter_add(opscope_counter *counter, int64_t delta);
OPSCOPE_API int opscope_counter_set_double(opscope_counter *counter, double value);
OPSCOPE_API int opscope_counter_add_double(opscope_counter *counter, double delta);
OPSCOPE_API int opscope_counter_destroy(opscope_counter *counter);

/* MXNet's Marker. */
OPSCOPE_API int opscope_mark(opscope_domain *domain, const char *name, opscope_mark_scope scope);

/* ---- Coloured ranges ----
 * Spans in category "NVTX", on a stack of the calling thread's. Nsight shows them in its default
 * domain. `color` is 0xRRGGBB, with an alpha above it or none. */

OPSCOPE_API int opscope_range_push(const char *name, uint32_t color);
OPSCOPE_API int opscope_range_pop(void);

/* ---- Statistics ---- */

/* Flushes, and returns the program's statistics since the last reset. */
OPSCOPE_API opscope_stats *opscope_stats_take(bool reset);

/* format:  "table", "json", "csv", or MXNet's layouts "mxnet" and "mxnet-json"
 * sort_by: "total", "self", "avg", "min", "max", "count", "p50", "p99" or "name"
 * NULL picks "table", and "self" ("total" in the other formats). Release the result with free(). */
OPSCOPE_API char *opscope_stats_render(const opscope_stats *stats, const char *format,
                                       const char *sort_by, bool ascending);

/* NULL is allowed. */
OPSCOPE_API void opscope_stats_destroy(opscope_stats *stats);

/* ---- The inline test: not for direct use ----
 * A name shares a bit with the mask while its category is on. Nothing else is part of the ABI. */

extern __attribute__((visibility("default"))) uint32_t opscope_private_mask;
OPSCOPE_API opscope_span opscope_private_begin(opscope_name name);
OPSCOPE_API void opscope_private_end(opscope_span span);

#ifndef OPSCOPE_NO_INLINE
#define OPSCOPE_INLINE extern __inline__ __attribute__((gnu_inline, always_inline))

OPSCOPE_INLINE bool opscope_enabled(opscope_name name)
{
    return (__atomic_load_n(&opscope_private_mask, __ATOMIC_RELAXED) & name) != 0;
}

OPSCOPE_INLINE opscope_span opscope_begin(opscope_name name)
{
    opscope_span inert = {{0, 0}};
    return opscope_enabled(name) ? opscope_private_begin(name) : inert;
}

OPSCOPE_INLINE void opscope_end(opscope_span span)
{
    if (span.opaque[0] != 0)
        opscope_private_end(span);
}
#endif

#ifdef __cplusplus
}
#endif

/* ---- Scope macros: a span from here to the end of the enclosing block ---- */

/* The strings are read the first time only. For a name that varies, use OPSCOPE_SCOPE_NAMED. */
#define OPSCOPE_SCOPE(category, name) OPSCOPE_SCOPE_ONCE_(opscope_intern(category, name))
#define OPSCOPE_FUNCTION(category) OPSCOPE_SCOPE(category, __func__)
#define OPSCOPE_OPERATOR(name, device, mode) \
    OPSCOPE_SCOPE_ONCE_(opscope_intern_operator(name, device, mode))
#define OPSCOPE_API_CALL() OPSCOPE_SCOPE_ONCE_(opscope_intern_api(NULL, __func__))
#define OPSCOPE_SCOPE_NAMED(interned) OPSCOPE_SCOPE_AS_(OPSCOPE_UNIQUE_(opscope_span_), interned)

#define OPSCOPE_SCOPE_AS_(variable, interned)                                       \
    __attribute__((cleanup(opscope_private_leave), unused)) opscope_span variable = \
        opscope_begin(interned)
#define OPSCOPE_SCOPE_ONCE_(intern) OPSCOPE_SCOPE_CACHED_(OPSCOPE_UNIQUE_(opscope_name_), intern)
/* Declarations only, for projects that allow none after a statement. */
#define OPSCOPE_SCOPE_CACHED_(cache, intern)                                               \
    static opscope_name cache;                                                             \
    OPSCOPE_SCOPE_NAMED((__builtin_expect(!__atomic_load_n(&(cache), __ATOMIC_ACQUIRE), 0) \
                             ? __atomic_store_n(&(cache), intern, __ATOMIC_RELEASE)        \
                             : (void)0,                                                    \
                         __atomic_load_n(&(cache), __ATOMIC_ACQUIRE)))

static __inline__ void opscope_private_leave(const opscope_span *span)
{
    opscope_end(*span);
}

#endif /* OPSCOPE_DISABLE */
#endif
