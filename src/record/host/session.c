#include "record/host/session.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "base/text.h"
#include "opscope/adapter.h"
#include "record/host/allocations.h"
#include "record/host/api_calls.h"
#include "record/host/control.h"
#include "record/host/drain_thread.h"
#include "record/host/last_error.h"
#include "record/host/lock.h"
#include "record/host/names.h"
#include "record/host/producer.h"
#include "record/host/signal_context.h"
#include "record/host/switches.h"
#include "record/host/tools.h"
#include "record/launcher.h"

enum phase { PHASE_IDLE, PHASE_OPEN, PHASE_FAILED, PHASE_CLOSED };

/* Not exported by every C library's headers. Unlike atexit(), it can register for no library. */
int __cxa_atexit(void (*handler)(void *), void *argument, void *library); // NOLINT

static _Atomic enum phase phase;
static struct journal journal;
static struct journal_options options;
static struct journal_choices made_with;
static _Atomic int64_t full_timeout_ns;
static sigset_t ordinary_signals;
static pid_t own_pid;
static struct lock starting;
static _Atomic bool is_drain_put_off; /* there is a journal, but no safe moment has come */
static _Atomic bool has_drain_failed;
static _Atomic bool is_settled;
static _Atomic int32_t starter; /* the thread that is starting the drain */

static struct process_guard fork_guard;
static _Atomic(pthread_t) fork_holder; /* whose fork took the lock */

void session_set_plan(enum owner owner, const struct capture_plan *plan)
{
    options.plans[owner] = *plan;
}

static void copy_choices(struct journal_choices *choices, const struct settings *settings)
{
    if (!settings->journal_dir[0] || !path_absolute(choices->folder, settings->journal_dir))
        choices->folder[0] = '\0';
    choices->buffer_size = settings->buffer_size;
    choices->avoids_cpu_counter = settings->clock == CLOCK_CHOICE_MONOTONIC;
}

bool session_journal_follows(const struct settings *settings)
{
    struct journal_choices choices;
    copy_choices(&choices, settings);
    return strcmp(choices.folder, made_with.folder) == 0 &&
           choices.buffer_size == made_with.buffer_size &&
           choices.avoids_cpu_counter == made_with.avoids_cpu_counter;
}

void session_set_journal_choices(const struct settings *settings)
{
    copy_choices(&options.choices, settings);
}

void session_set_options(const struct settings *settings)
{
    session_set_journal_choices(settings);
    full_timeout_ns = settings->on_full == ON_FULL_DROP ? 0 : settings->full_timeout_ns;
    names_set_limit(settings->max_names);
}

int64_t session_full_timeout_ns(void)
{
    return is_drain_put_off || has_drain_failed ? 0 : full_timeout_ns;
}

void session_note_ordinary_signals(const sigset_t *blocked)
{
    ordinary_signals = *blocked;
}

bool session_is_settled(void)
{
    return is_settled;
}

void session_mark_settled(void)
{
    struct process_guard guard;
    if (!process_lock(&guard))
        return;
    switches_set_detour(DETOUR_NONE);
    is_settled = true;
    process_unlock(&guard);
    switches_notify();
}

bool session_has_journal(void)
{
    return phase == PHASE_OPEN;
}

struct journal *session_journal(void)
{
    struct process_guard guard;
    if (!hot_page.is_ours)
        return NULL;
    if (phase == PHASE_IDLE && process_lock(&guard)) {
        if (phase == PHASE_IDLE) {
            made_with = options.choices;
            bool ok = journal_create(&journal, &options);
            if (ok)
                names_attach(&journal);
            else
                warn_plain("there is no memory for a journal, so nothing is recorded");
            is_drain_put_off = ok;
            phase = ok ? PHASE_OPEN : PHASE_FAILED;
        }
        process_unlock(&guard);
    }
    return phase == PHASE_OPEN ? &journal : NULL;
}

bool session_start_drain(struct error *error)
{
    if (!session_journal())
        return error_set(error, phase == PHASE_FAILED ? "there is no memory for a journal"
                                                      : "this process can no longer record");
    if (drain_thread_exists())
        return true;
    if (!lock_acquire(&starting))
        return error_set(error, "the profiler's lock is stuck");
    /* Cleared even if it fails: events must not try again and again. */
    is_drain_put_off = false;
    starter = os_thread_id();
    int saved_errno = errno;
    struct error failure;
    bool were_own = allocations_set_own(true);
    bool ok = drain_thread_exists() || drain_thread_start(&journal, &failure);
    allocations_set_own(were_own);
    has_drain_failed = !ok;
    starter = 0;
    if (!ok || !control_is_under_run())
        session_mark_settled();
    errno = saved_errno;
    lock_release(&starting);
    if (!ok && error)
        *error = failure;
    else if (!ok)
        warn("%s: events wait in the journal, and are dropped once it is full", failure.text);
    return ok;
}

bool session_may_be_in_signal_handler(void)
{
    struct process_guard guard;
    if (!process_lock(&guard))
        return true;
    bool may_be = may_be_in_signal_handler(&guard.signals, &ordinary_signals);
    process_unlock(&guard);
    return may_be;
}

/* The first two are events from within our own calls to the allocator. */
static bool is_safe_to_start(void)
{
    return starter != os_thread_id() && !drain_thread_is_caller() &&
           !session_may_be_in_signal_handler();
}

void session_settle(void)
{
    int saved_errno = errno;
    if (!is_settled && session_journal() && is_safe_to_start() && session_start_drain(NULL))
        control_catch_up_now();
    errno = saved_errno;
}

void session_settle_for(uint32_t name)
{
    if (!is_settled && is_routed_to_journal(name) && !(name >> NAME_INDEX_BITS & CLASS_MEMORY))
        session_settle();
}

void opscope_adapter_settle(void)
{
    session_init();
    if (opscope_adapter_wants() & OPSCOPE_WANTS_ANYTHING)
        session_settle();
}

/* Either may be NULL, to stay as it is. */
static int describe_process(const char *name, const struct rank *rank)
{
    struct process_guard guard;
    struct command command = {.kind = COMMAND_DESCRIBE_PROCESS};
    session_init();
    if (!process_lock(&guard))
        return fail("the profiler's lock is stuck");
    if (name)
        text_copy(options.process_name, sizeof options.process_name, text_of(name));
    if (rank)
        options.rank = *rank;
    text_copy(command.name, sizeof command.name, text_of(options.process_name));
    command.rank = options.rank;
    bool has_journal = phase == PHASE_OPEN;
    process_unlock(&guard);
    return !has_journal || control_call(&command) ? 0 : fail_with(&command.error);
}

int opscope_set_process_name(const char *name)
{
    return name && name[0] ? describe_process(name, NULL)
                           : fail("a process's name must not be null or empty");
}

int opscope_set_rank(int rank, int world_size)
{
    if (rank < 0 || world_size <= rank)
        return fail("there is no rank %d in a job of %d", rank, world_size);
    struct rank place = rank_of(rank, world_size);
    return describe_process(NULL, &place);
}

struct rank session_rank(void)
{
    struct process_guard guard;
    if (!process_lock(&guard))
        return (struct rank){0};
    struct rank rank = options.rank;
    process_unlock(&guard);
    return rank;
}

int opscope_adapter_rank(int *world_size)
{
    session_init();
    struct rank rank = session_rank();
    *world_size = (int)rank.world_size;
    return rank.is_known ? (int)rank.number : -1;
}

static void before_fork(void)
{
    struct process_guard guard;
    if (!process_lock(&guard))
        return;
    fork_guard = guard;
    fork_holder = pthread_self();
}

static void after_fork(void)
{
    if (!pthread_equal(fork_holder, pthread_self()))
        return;
    struct process_guard guard = fork_guard;
    fork_holder = 0;
    process_unlock(&guard);
}

/* Only forgets: what the parent had not yet written is the parent's to write. */
static void after_fork_in_child(void)
{
    fork_generation_advance();
    own_pid = getpid();
    switches_init();
    drain_thread_forget();
    api_calls_forget();
    allocations_after_fork();
    tools_after_fork();
    names_attach(NULL);
    /* Scratch is kept only if a signal handler may have called fork(), as a child's own mlockall()
     * would fill it. */
    if (journal.header && phase != PHASE_IDLE) {
        if (may_be_in_signal_handler(&fork_guard.signals, &ordinary_signals) ||
            producer_is_busy(producer_self()))
            journal_disown(&journal);
        else
            journal_close(&journal);
    }
    producer_after_fork();
    is_settled = false;
    starter = 0;
    is_drain_put_off = false;
    has_drain_failed = false;
    if (phase != PHASE_CLOSED)
        phase = PHASE_IDLE;
    session_note_ordinary_signals(&fork_guard.signals);
    control_after_fork();
    after_fork();
    switches_notify();
}

static void end_session(void *unused)
{
    struct process_guard guard;
    (void)unused;
    if (getpid() != own_pid)
        return;
    tools_close();
    if (!process_lock(&guard))
        return;
    bool is_open = phase == PHASE_OPEN;
    switches_close();
    if (!is_open)
        phase = PHASE_CLOSED;
    process_unlock(&guard);
    struct command command = {.kind = COMMAND_FINISH};
    if (is_open && !control_call(&command))
        warn("%s. %s", command.error.text,
             journal.path[0] ? "The last events wait in the journal for `opscope recover`"
                             : "The last events are lost");
    phase = PHASE_CLOSED;
    is_drain_put_off = false;
}

void opscope_adapter_exit(void)
{
    end_session(NULL);
}

static void initialize(void)
{
    struct process_guard guard;
    own_pid = getpid();
    switches_init();
    if (!process_lock(&guard))
        return;
    session_note_ordinary_signals(&guard.signals);
    text_copy(options.process_name, sizeof options.process_name,
              text_of(program_invocation_short_name));
    text_copy(options.runtime_folder, sizeof options.runtime_folder,
              text_of(secure_getenv("XDG_RUNTIME_DIR")));
    options.rank = launcher_rank();
    names_init();
    process_unlock(&guard);
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    tools_init();
    control_init();
}

void session_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize);
}

__attribute__((constructor)) static void on_load(void)
{
    int saved_errno = errno;
    session_init();
    errno = saved_errno;
}

/* A handler registered from here runs after every library's destructors, which may record. */
__attribute__((destructor)) static void on_unload(void)
{
    if (__cxa_atexit(end_session, NULL, NULL) != 0)
        end_session(NULL);
}
