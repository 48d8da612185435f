#include "record/host/tool_counters.h"

#include "record/host/host_allocator.h"
#include "record/host/switches.h"
#include "record/host/tool_names.h"

static _Atomic opscope_name first_queued;

void tool_counters_note(opscope_name name, double value)
{
    /* VTune is the tool that has counters. */
    struct tool_name *known =
        route_of(name) & ROUTE_TOOLS && bridges[TOOL_VTUNE] ? tool_name_of(name) : NULL;
    if (!known)
        return;
    known->value = value;
    if (atomic_exchange(&known->queued_in, fork_generation()) == fork_generation())
        return;
    opscope_name first = first_queued;
    do
        known->next_queued = first;
    while (!atomic_compare_exchange_weak(&first_queued, &first, name));
}

void tool_counters_send(const void *caller)
{
    struct tool_call call;
    if (first_queued && !host_allocator_holds(caller) && tool_call_enter(&call))
        tool_call_leave(&call);
}

/* The value is read under the lock, so the last to reach the tool is the latest. */
static void send_latest(opscope_name name)
{
    struct tool_name *known = tool_name_describe(name, USE_COUNTER);
    if (!known || !lock_acquire(&known->sending))
        return;
    for (int tool = 0; tool < TOOLS; tool++)
        if (known->described[USE_COUNTER][tool])
            bridges[tool]->sample(known->described[USE_COUNTER][tool], known->value);
    lock_release(&known->sending);
}

void tool_counters_catch_up(void)
{
    opscope_name name = first_queued ? atomic_exchange(&first_queued, 0) : 0;
    while (name) {
        struct tool_name *known = tool_name_of(name);
        opscope_name next = known->next_queued;
        known->queued_in = 0;
        send_latest(name);
        name = next;
    }
}

void tool_counters_after_fork(void)
{
    first_queued = 0;
}
