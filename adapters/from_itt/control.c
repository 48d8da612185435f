/* Pauses and threads. A pause silences ITT alone: a library's call must not put a hole in the
 * recording of the whole job. */
#include "collector.h"

enum state { COLLECTING, PAUSED, DETACHED };
enum { SCOPE_HOST = 1 };

static _Atomic enum state state;
static _Thread_local bool is_thread_ignored;

bool is_silenced(void)
{
    return atomic_load_explicit(&state, memory_order_relaxed) != COLLECTING || is_thread_ignored;
}

/* The mark tells a reader why tasks are missing. */
static void change(enum state from, enum state to, const char *mark)
{
    if (atomic_compare_exchange_strong(&state, &from, to))
        label_mark("ITT,instant_marker", mark, OPSCOPE_MARK_PROCESS);
}

static void on_pause(void)
{
    change(COLLECTING, PAUSED, "__itt_pause");
}

static void on_resume(void)
{
    change(PAUSED, COLLECTING, "__itt_resume");
}

static void on_detach(void)
{
    change(COLLECTING, DETACHED, "__itt_detach");
    change(PAUSED, DETACHED, "__itt_detach");
}

static void on_pause_scoped(int scope)
{
    if (scope & SCOPE_HOST)
        on_pause();
}

static void on_resume_scoped(int scope)
{
    if (scope & SCOPE_HOST)
        on_resume();
}

static void on_thread_set_name(const char *name)
{
    if (name && name[0])
        opscope_set_thread_name(name);
}

static void on_thread_ignore(void)
{
    is_thread_ignored = true;
}

const struct hook control_hooks[] = {
    HOOK(pause),
    HOOK(resume),
    HOOK(detach),
    UNCHECKED_HOOK(pause_scoped),
    UNCHECKED_HOOK(resume_scoped),
    HOOK(thread_set_name),
    HOOK(thread_ignore),
    {0},
};
