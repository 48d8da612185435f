/* Tasks, regions and markers. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "handles.h"
#include "ranges.h"
#include "stacks.h"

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

static void on_task_end(const __itt_domain *handle)
{
    const struct domain *domain = domain_of(handle);
    opscope_span span;
    stack_pop(domain, &span);
    end(domain, span);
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

static void on_task_begin_fn(const __itt_domain *handle, __itt_id id, __itt_id parent,
                             void *address)
{
    const struct function *function = symbols_get(&functions, address, "", 0);
    __itt_string_handle name = {.strA = function ? function->name : NAME_FOLDED};
    on_task_begin(handle, id, parent, &name);
}

/* A task with a clock of its own happened at some other time, so it only keeps the stack right. */
static void on_task_begin_fn_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                                unsigned long long time, __itt_id id, __itt_id parent,
                                void *address)
{
    (void)clock, (void)time, (void)parent, (void)address;
    stack_push(domain_of(handle), inert, id_number(id));
}

static void on_task_begin_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                             unsigned long long time, __itt_id id, __itt_id parent,
                             __itt_string_handle *name)
{
    on_task_begin_fn_ex(handle, clock, time, id, parent, name);
}

static void on_task_end_ex(const __itt_domain *handle, __itt_clock_domain *clock,
                           unsigned long long time)
{
    (void)clock, (void)time;
    on_task_end(handle);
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

static void on_task_end_overlapped(const __itt_domain *handle, __itt_id id)
{
    const struct domain *domain = domain_of(handle);
    opscope_span span;
    range_close(domain, id_number(id), &span);
    end(domain, span);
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
    HOOK(region_begin),
    HOOK(region_end),
    HOOK(marker),
    {0},
};
