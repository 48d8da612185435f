/* Passes events on to VTune. Each of Intel's macros does nothing if the collector lacks that
 * function. */
#define INTEL_ITTNOTIFY_API_PRIVATE /* for __itt_api_version() */
#include <ittnotify.h>
#include <opscope/bridge.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct name {
    enum opscope_bridge_kind kind;
    __itt_domain *domain;
    __itt_string_handle *text;
    __itt_event event;
    __itt_counter counter;
};

static bool has_event(const struct name *name)
{
    return name->kind == OPSCOPE_BRIDGE_EVENT || name->kind == OPSCOPE_BRIDGE_OPERATOR;
}

static void *describe(enum opscope_bridge_kind kind, const char *domain, const char *text)
{
    /* Any call loads the collector but those that create, which would then pass it by. */
    (void)(__itt_api_version());
    struct name *name = calloc(1, sizeof *name);
    if (!name)
        return NULL;
    name->kind = kind;
    domain = domain[0] ? domain : "opscope";
    name->domain = __itt_domain_create(domain);
    if (!name->domain) { /* no collector would load */
        free(name);
        return NULL;
    }
    name->domain->flags = 1; /* a collector may leave that to the program */
    /* One type must serve for good, and ours may turn negative or fractional. */
    if (kind == OPSCOPE_BRIDGE_COUNTER)
        name->counter = __itt_counter_create_typed(text, domain, __itt_metadata_double);
    else
        name->text = __itt_string_handle_create(text);
    if (has_event(name))
        name->event = __itt_event_create(text, (int)strlen(text));
    return name;
}

static uint64_t begin_loose(struct name *name)
{
    static _Atomic uint64_t ranges;
    uint64_t range = atomic_fetch_add_explicit(&ranges, 1, memory_order_relaxed) + 1;
    __itt_id id = __itt_id_make(name, range);
    __itt_id_create(name->domain, id);
    if (name->kind == OPSCOPE_BRIDGE_FRAME)
        __itt_frame_begin_v3(name->domain, &id);
    else
        __itt_task_begin_overlapped(name->domain, id, __itt_null, name->text);
    return range;
}

static void end_loose(struct name *name, uint64_t range)
{
    __itt_id id = __itt_id_make(name, range);
    if (name->kind == OPSCOPE_BRIDGE_FRAME)
        __itt_frame_end_v3(name->domain, &id);
    else
        __itt_task_end_overlapped(name->domain, id);
    __itt_id_destroy(name->domain, id);
}

static uint64_t begin(void *described, bool is_loose, uint32_t color)
{
    struct name *name = described;
    (void)color;
    if (is_loose)
        return begin_loose(name);
    if (has_event(name))
        (void)(__itt_event_start(name->event));
    if (name->kind != OPSCOPE_BRIDGE_EVENT)
        __itt_task_begin(name->domain, __itt_null, __itt_null, name->text);
    return 0;
}

static void end(void *described, bool is_loose, uint64_t range)
{
    struct name *name = described;
    if (is_loose) {
        end_loose(name, range);
        return;
    }
    if (name->kind != OPSCOPE_BRIDGE_EVENT)
        __itt_task_end(name->domain);
    if (has_event(name))
        (void)(__itt_event_end(name->event));
}

static void mark(void *described, opscope_mark_scope scope)
{
    static const __itt_scope scopes[] = {[OPSCOPE_MARK_GLOBAL] = __itt_scope_global,
                                         [OPSCOPE_MARK_PROCESS] = __itt_scope_track_group,
                                         [OPSCOPE_MARK_THREAD] = __itt_scope_track,
                                         [OPSCOPE_MARK_TASK] = __itt_scope_task,
                                         [OPSCOPE_MARK_MARKER] = __itt_scope_marker};
    const struct name *name = described;
    __itt_marker(name->domain, __itt_null, name->text,
                 (unsigned)scope <= OPSCOPE_MARK_MARKER ? scopes[scope] : __itt_scope_unknown);
}

static void name_thread(const char *text)
{
    __itt_thread_set_name(text);
}

static void sample(void *described, double value)
{
    const struct name *name = described;
    if (name->counter)
        __itt_counter_set_value(name->counter, &value);
}

static void collect(bool is_on)
{
    if (is_on)
        __itt_resume();
    else
        __itt_pause();
}

__attribute__((visibility("default"))) const struct opscope_bridge opscope_bridge_1 = {
    .bindings = {[OPSCOPE_BRIDGE_TASK] = OPSCOPE_BRIDGE_STACKED,
                 [OPSCOPE_BRIDGE_OPERATOR] = OPSCOPE_BRIDGE_STACKED,
                 [OPSCOPE_BRIDGE_FRAME] = OPSCOPE_BRIDGE_LOOSE,
                 [OPSCOPE_BRIDGE_EVENT] = OPSCOPE_BRIDGE_ON_THREAD,
                 [OPSCOPE_BRIDGE_LAYER] = OPSCOPE_BRIDGE_STACKED,
                 [OPSCOPE_BRIDGE_PUSHED] = OPSCOPE_BRIDGE_STACKED},
    .describe = describe,
    .begin = begin,
    .end = end,
    .mark = mark,
    .name_thread = name_thread,
    .sample = sample,
    .collect = collect,
};
