#include "record/host/tools.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/file.h"
#include "record/host/allocations.h"
#include "record/host/host_allocator.h"
#include "record/host/lock.h"
#include "record/host/producer.h"
#include "record/host/session.h"
#include "record/host/switches.h"
#include "record/host/tool_counters.h"
#include "record/host/tool_names.h"
#include "record/host/tool_ranges.h"

#define EXIT_PATIENCE_NS NS_PER_S

const struct opscope_bridge *bridges[TOOLS];

static unsigned wanted_classes; /* 0 if no tool is attached */
static _Atomic bool is_closing, is_closed;
static _Atomic uint32_t callers; /* threads within a tool_call */
static _Atomic opscope_state followed = OPSCOPE_RUNNING;

/* A bridge lies beside this library. Loading it does not yet load the tool. */
static const struct opscope_bridge *load(struct tool_hook hook)
{
    Dl_info own;
    char folder[PATH_MAX], path[PATH_MAX];
    if (!dladdr((const void *)bridges, &own))
        return NULL;
    path_folder(folder, own.dli_fname);
    if (!path_format(path, "%s/%s", folder, hook.bridge) || access(path, F_OK) != 0) {
        warn("%s is attached, but will see nothing of opscope's: %s was not built. "
             "`opscope doctor` says how to get it",
             hook.tool, hook.bridge);
        return NULL;
    }
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct opscope_bridge *bridge = library ? dlsym(library, OPSCOPE_BRIDGE_SYMBOL) : NULL;
    if (!bridge)
        warn("%s is attached, but will see nothing of opscope's: %s", hook.tool, dlerror());
    return bridge;
}

static void publish(bool is_paused)
{
    struct process_guard guard;
    if (!process_lock(&guard))
        return;
    switches_set_tools(is_closing ? 0 : wanted_classes, is_paused);
    process_unlock(&guard);
}

void tools_init(void)
{
    unsigned classes = 0;
    for (int tool = 0; tool < TOOLS; tool++)
        if (tool_is_attached(tool) && (bridges[tool] = load(tool_hook_of(tool))))
            classes |= bridges[tool]->sample ? ~0U : ~(unsigned)CLASS_MEMORY;
    if (!classes || !tool_ranges_init())
        return;
    host_allocator_find();
    wanted_classes = classes;
    publish(false);
}

/* One system call, unless the thread's mask has changed, as it does in a handler. */
static bool is_in_signal_handler(struct tool_thread *thread)
{
    sigset_t signals;
    uint64_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &signals);
    memcpy(&blocked, &signals, sizeof blocked);
    if (blocked && blocked != thread->ordinary_signals && session_may_be_in_signal_handler())
        return true;
    thread->ordinary_signals = blocked;
    return false;
}

bool tool_call_enter(struct tool_call *call)
{
    if (!wanted_classes || is_closed || !hot_page.is_ours)
        return false;
    struct producer *self = producer_self();
    if (self->tools.is_calling || producer_is_busy(self))
        return false;
    self->tools.is_calling = true;
    atomic_signal_fence(memory_order_seq_cst);
    call->saved_errno = errno;
    callers++; /* before the second look, so that an exit either sees this call or stops it */
    if (is_in_signal_handler(&self->tools) || is_closed) {
        callers--;
        errno = call->saved_errno;
        self->tools.is_calling = false;
        return false;
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call->cancel_state);
    call->allocated_for_profiler = allocations_set_own(true);
    tool_counters_catch_up();
    tool_ranges_catch_up();
    return true;
}

void tool_call_leave(const struct tool_call *call)
{
    callers--;
    allocations_set_own(call->allocated_for_profiler);
    errno = call->saved_errno;
    atomic_signal_fence(memory_order_seq_cst);
    producer_self()->tools.is_calling = false;
    pthread_setcancelstate(call->cancel_state, NULL);
}

static void set_collecting(bool is_on)
{
    static _Atomic int told = -1; /* the tool may have been started either way */
    struct tool_call call;
    if (told == is_on || !tool_call_enter(&call))
        return;
    told = is_on;
    for (int tool = 0; tool < TOOLS; tool++)
        if (bridges[tool] && bridges[tool]->collect)
            bridges[tool]->collect(is_on);
    tool_call_leave(&call);
}

/* A stop is about a file, so events go on. But VTune follows it, as it did MXNet's. */
void tools_follow(opscope_state state)
{
    if (!wanted_classes)
        return;
    followed = state;
    if (state == OPSCOPE_PAUSED)
        publish(true);
    set_collecting(state == OPSCOPE_RUNNING);
    if (state == OPSCOPE_RUNNING)
        publish(false);
    switches_notify();
}

opscope_state tools_followed(void)
{
    return followed;
}

void tools_name_thread(const char *name)
{
    struct tool_call call;
    if (!tool_call_enter(&call))
        return;
    for (int tool = 0; tool < TOOLS; tool++)
        if (bridges[tool])
            bridges[tool]->name_thread(name);
    tool_call_leave(&call);
}

/* One that cannot be sent now is left out: sent later, it would tell of the wrong moment. */
void tools_mark(opscope_name name, opscope_mark_scope scope, const void *caller)
{
    struct tool_call call;
    if (host_allocator_holds(caller) || !tool_call_enter(&call))
        return;
    const struct tool_name *known = tool_name_describe(name, USE_MARK);
    for (int tool = 0; known && tool < TOOLS; tool++)
        if (known->described[USE_MARK][tool])
            bridges[tool]->mark(known->described[USE_MARK][tool], scope);
    tool_call_leave(&call);
}

static void await_other_callers(int64_t deadline_ns)
{
    while (callers > 1 && monotonic_ns() < deadline_ns)
        sleep_ns(NS_PER_MS);
}

/* Other threads may be running. The tool shuts down next, and must not find them inside it. */
void tools_close(void)
{
    struct tool_call call;
    if (!wanted_classes)
        return;
    bool has_entered = tool_call_enter(&call);
    is_closing = true;
    publish(false);
    if (has_entered) {
        int64_t deadline_ns = monotonic_ns() + EXIT_PATIENCE_NS;
        tool_ranges_start_closing();
        await_other_callers(deadline_ns);
        tool_ranges_await_threads(deadline_ns);
    }
    is_closed = true;
    if (has_entered) {
        await_other_callers(monotonic_ns() + EXIT_PATIENCE_NS);
        tool_ranges_close();
        tool_call_leave(&call);
    }
}

void tools_after_fork(void)
{
    callers = producer_self()->tools.is_calling;
    tool_ranges_after_fork();
    tool_counters_after_fork();
}
