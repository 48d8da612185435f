/* Tasks, regions and markers. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "clocks.h"
#include "handles.h"
#include "ranges.h"
#include "stacks.h"
#include "timed.h"

enum { MAX_FUNCTIONS = 4096 };

static const opscope_span inert;

static void end(const struct domain *domain, opscope_span span)
{
    if (domain->role == DOMAIN_DETAIL)
        opscope_adapter_end_apart(span);
    else
        opscope_end(span);
}

/* One that is not recorded is pushed all the same, or its end would take another's. */
static void on_task_begin(const __itt_domain *handle, __itt_id id, __itt_id parent,
                          __itt_string_handle *name)
{
    (void)parent;
    const struct domain *domain = domain_of(handle);
    stack_push(domain, domain_is_heard(domain) ? string_begin(domain, name) : inert, id_number(id));
}

/* The numbers of ids are odd, so a timed task on a stack is known by an even tag. */
static void push_timed(const struct domain *domain, const char *name, int64_t start_ns)
{
    static _Atomic uint64_t latest_tag;
    uint64_t tag = atomic_fetch_add(&latest_tag, 2) + 2;
    if (stack_push(domain, inert, tag) >= 0)
        timed_begin(domain, tag, name, start_ns);
}

/* 0 unless the innermost task is timed. */
static uint64_t pop(const struct domain *domain)
{
    const struct pushed *top = stack_top(domain);
    uint64_t timed = top && top->tag % 2 == 0 ? top->tag : 0;
    opscope_span span;
    stack_pop(domain, &span);
    end(domain, span);
    return timed;
}

static void on_task_end(const __itt_domain *handle)
{
    const struct domain *domain = domain_of(handle);
    uint64_t timed = pop(domain);
    if (timed)
        timed_end(domain, timed, opscope_now_ns());
}

/* The symbol's owner is its address. */
struct function {
    struct symbol symbol;
    char name[256];
};

static void name_function(void *entry)
{
    struct function *function = entry;
    const char *address = function->symbol.owner;
    Dl_info place;
    if (!dladdr(address, &place))
        snprintf(function->name, sizeof function->name, "%p", address);
    else if (place.dli_sname && place.dli_saddr == address)
        snprintf(function->name, sizeof function->name, "%s", place.dli_sname);
    else
        snprintf(function->name, sizeof function->name, "%s+%#tx", basename(place.dli_fname),
                 address - (const char *)place.dli_fbase);
}

DEFINE_SYMBOLS(functions, struct function, MAX_FUNCTIONS, name_function);

static const char *function_name(void *address)
{
    const struct function *function = symbols_get(&functions, address, "", 0);
    return function ? function->name : NAME_FOLDED;
}

static void on_task_begin_fn(const __itt_domain *handle, __itt_id id, __itt_id parent,
                             void *address)
{
    on_task_begin(handle, id, parent, &(__itt_string_handle){.strA = function_name(address)});
}

static void on_task_begin_fn_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                                unsigned long long time, __itt_id id, __itt_id parent,
                                void *address)
{
    (void)id, (void)parent;
    push_timed(domain_of(handle), function_name(address), clock_convert(clock, time));
}

static void on_task_begin_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                             unsigned long long time, __itt_id id, __itt_id parent,
                             __itt_string_handle *name)
{
    (void)id, (void)parent;
    push_timed(domain_of(handle), string_text(name), clock_convert(clock, time));
}

static void on_task_end_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                           unsigned long long time)
{
    const struct domain *domain = domain_of(handle);
    uint64_t timed = pop(domain);
    if (timed)
        timed_end(domain, timed, clock_convert(clock, time));
}

/* As in VTune, a begin with an id that is open is ignored. */
static void on_task_begin_overlapped(const __itt_domain *handle, __itt_id id, __itt_id parent,
                                     __itt_string_handle *name)
{
    (void)parent;
    const struct domain *domain = domain_of(handle);
    opscope_span span;
    if (!domain_is_heard(domain) || range_find(domain, id_number(id), &span))
        return;
    span = string_begin(domain, name);
    if (!range_open(domain, id_number(id), span))
        end(domain, span);
}

static void on_task_begin_overlapped_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                                        unsigned long long time, __itt_id id, __itt_id parent,
                                        __itt_string_handle *name)
{
    (void)parent;
    timed_begin(domain_of(handle), id_number(id), string_text(name), clock_convert(clock, time));
}

/* False unless it began with no time of its own. */
static bool end_overlapped(const struct domain *domain, __itt_id id)
{
    opscope_span span;
    bool was_open = range_close(domain, id_number(id), &span);
    end(domain, span);
    return was_open;
}

static void on_task_end_overlapped(const __itt_domain *handle, __itt_id id)
{
    const struct domain *domain = domain_of(handle);
    if (!end_overlapped(domain, id))
        timed_end(domain, id_number(id), opscope_now_ns());
}

static void on_task_end_overlapped_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                                      unsigned long long time, __itt_id id)
{
    const struct domain *domain = domain_of(handle);
    if (!end_overlapped(domain, id))
        timed_end(domain, id_number(id), clock_convert(clock, time));
}

static opscope_mark_scope scope_of(__itt_scope scope)
{
    switch (scope) {
    case __itt_scope_global:
        return OPSCOPE_MARK_GLOBAL;
    case __itt_scope_track_group:
        return OPSCOPE_MARK_PROCESS;
    case __itt_scope_task:
        return OPSCOPE_MARK_TASK;
    case __itt_scope_marker:
        return OPSCOPE_MARK_MARKER;
    default:
        return OPSCOPE_MARK_THREAD;
    }
}

static void on_marker(const __itt_domain *handle, __itt_id id, __itt_string_handle *name,
                      __itt_scope scope)
{
    (void)id;
    const struct domain *domain = domain_of(handle);
    if (domain_is_heard(domain))
        label_mark(domain->categories.marks, string_text(name), scope_of(scope));
}

static void on_marker_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                         unsigned long long time, __itt_id id, __itt_string_handle *name,
                         __itt_scope scope)
{
    (void)id, (void)scope;
    timed_mark(domain_of(handle), string_text(name), clock_convert(clock, time));
}

#define on_region_begin on_task_begin_overlapped
#define on_region_end on_task_end_overlapped

const struct hook task_hooks[] = {
    HOOK(task_begin),
    HOOK(task_begin_fn),
    HOOK(task_end),
    HOOK(task_begin_ex),
    HOOK(task_begin_fn_ex),
    HOOK(task_end_ex),
    HOOK(task_begin_overlapped),
    HOOK(task_end_overlapped),
    HOOK(task_begin_overlapped_ex),
    HOOK(task_end_overlapped_ex),
    HOOK(region_begin),
    HOOK(region_end),
    HOOK(marker),
    HOOK(marker_ex),
    {0},
};
