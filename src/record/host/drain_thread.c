#include "record/host/drain_thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "base/clock.h"
#include "base/os.h"
#include "record/chunk_pool.h"
#include "record/host/allocations.h"
#include "record/host/gpu_table.h"
#include "record/host/producer.h"
#include "record/host/remote.h"

enum {
    STACK_BYTES = 2 * MIB, /* not the default: a host that calls mlockall() pays for all of it */
    STALL_PATIENCE_SECONDS = 10,
    SECOND_STALL_PATIENCE_SECONDS = 1, /* once a call has timed out, more waiting is no use */
    BUSY_PATIENCE_SECONDS = 300,
    RETRY_MS = 20,
};

static struct {
    _Atomic bool exists;
    _Atomic int32_t tid;
    clockid_t cpu_clock;
    struct drain *drain;
    bool is_finished;

    struct command command;
    _Atomic uint32_t posted;
    _Atomic uint32_t done;
} self;

bool drain_thread_exists(void)
{
    return self.exists;
}

bool drain_thread_is_caller(void)
{
    return self.tid == os_thread_id();
}

static bool execute(struct command *command)
{
    struct drain *drain = self.drain;
    if (self.is_finished)
        return command->kind == COMMAND_FINISH ||
               error_set(&command->error, "this process can no longer record");
    switch (command->kind) {
    case COMMAND_REPLAN:
        return drain_replan(drain, command->owner, &command->plan, command->flags, &command->error);
    case COMMAND_DUMP:
        return drain_dump(drain, command->owner, &command->error) &&
               gpu_table_write(command->owner, command->plan.path, &command->error);
    case COMMAND_TAKE_STATS:
        command->stats =
            drain_take_stats(drain, command->owner, command->flags & REPLAN_RESET_STATS);
        return command->stats || error_no_memory(&command->error);
    case COMMAND_DESCRIBE_PROCESS:
        drain_describe_process(drain, command->name, command->rank);
        return true;
    case COMMAND_FIND_FILE: {
        const struct capture *capture = &drain->captures[command->owner];
        const char *path = capture->whole_path[0] ? capture->whole_path : capture->output.path;
        text_copy(command->plan.path, PATH_MAX, text_of(capture->writer ? path : ""));
        return true;
    }
    default:
        if (drain_finish(drain))
            journal_remove(drain->journal);
        self.is_finished = true;
        return true;
    }
}

static void serve_command(void)
{
    uint32_t posted = self.posted;
    if (posted == self.done)
        return;
    self.command.ok = execute(&self.command);
    self.done = posted;
    futex_wake_all(&self.done);
}

/* It never returns before the process ends, unless it is all that keeps the process alive. */
static void *run(void *unused)
{
    struct journal *journal = self.drain->journal;
    struct remote remote = {.drain = self.drain};
    (void)unused;
    allocations_set_own(true);
    self.tid = os_thread_id();
    producer_learn_offset();
    pthread_setname_np(pthread_self(), "opscope"); /* adapters/malloc knows it by this name */
    int64_t passed_ns = monotonic_ns(), checked_ns = passed_ns;
    for (;;) {
        uint32_t wakes = journal->header->wake_drain;
        serve_command();
        bool must_retry = !self.is_finished && !remote_serve(&remote);
        int64_t now_ns = monotonic_ns(), period_ns = drain_period_ns(self.drain);
        if (now_ns - passed_ns >= period_ns || chunk_pool_needs_draining(journal)) {
            passed_ns = now_ns;
            if (!self.is_finished)
                drain_pass(self.drain, 0);
        }
        if (now_ns - checked_ns >= NS_PER_S) {
            checked_ns = now_ns;
            journal->header->alive_ns = now_ns + journal->header->epoch_offset_ns;
            if (os_is_last_thread())
                return NULL;
        }
        int64_t sleep_for_ns = period_ns - (monotonic_ns() - passed_ns);
        futex_wait(&journal->header->wake_drain, wakes,
                   MIN(sleep_for_ns, must_retry ? RETRY_MS * NS_PER_MS : NS_PER_S));
    }
}

/* With every signal blocked, so that none of the host's is delivered here. */
static int create_thread(pthread_t *thread, size_t stack_bytes)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    if (stack_bytes)
        pthread_attr_setstacksize(&attributes, stack_bytes);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int cause = pthread_create(thread, &attributes, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return cause;
}

bool drain_thread_start(struct journal *journal, struct error *error)
{
    pthread_t thread;
    if (!self.drain && !(self.drain = drain_create(journal, true)))
        return error_no_memory(error);
    int cause = create_thread(&thread, STACK_BYTES);
    if (cause == EINVAL) /* the host's thread-local storage does not fit */
        cause = create_thread(&thread, 0);
    if (cause)
        return error_set_errno(error, cause, "cannot start the profiler's thread");
    if (pthread_getcpuclockid(thread, &self.cpu_clock) != 0)
        self.cpu_clock = 0;
    pthread_detach(thread);
    self.exists = true;
    return true;
}

static int64_t cpu_used_ns(void)
{
    struct timespec used = {0};
    if (self.cpu_clock)
        clock_gettime(self.cpu_clock, &used);
    return used.tv_sec * NS_PER_S + used.tv_nsec;
}

/* A thread that is using the processor is working; one that is not is stuck in the kernel. */
static bool wait_until_done(int64_t patience_ns)
{
    int64_t stalled_ns = 0, total_ns = 0, used_ns = 0;
    for (uint32_t done; (done = self.done) != self.posted;) {
        if (stalled_ns >= patience_ns || total_ns >= BUSY_PATIENCE_SECONDS * NS_PER_S)
            return false;
        int64_t waited_ns = futex_wait_slice(&self.done, done, patience_ns);
        int64_t now_used_ns = cpu_used_ns();
        stalled_ns = now_used_ns == used_ns ? stalled_ns + waited_ns : 0;
        used_ns = now_used_ns;
        total_ns += waited_ns;
    }
    return true;
}

bool drain_thread_call(struct command *command)
{
    if (drain_thread_is_caller())
        return execute(command);
    if (wait_until_done(SECOND_STALL_PATIENCE_SECONDS * NS_PER_S)) {
        stats_destroy(self.command.stats); /* its sender gave up */
        self.command = *command;
        self.posted++;
        futex_signal(&self.drain->journal->header->wake_drain);
        if (wait_until_done(STALL_PATIENCE_SECONDS * NS_PER_S)) {
            *command = self.command;
            self.command.stats = NULL;
            return command->ok;
        }
    }
    return error_set(&command->error, "the trace's disk has stalled");
}

void drain_thread_forget(void)
{
    /* The drain's memory is left alone: its thread may have been in the middle of changing it. */
    static struct drain *volatile abandoned;
    for (int owner = 0; self.drain && owner < OWNERS; owner++) {
        held_file_close(&self.drain->captures[owner].output.file);
        held_file_close(&self.drain->captures[owner].placeholder.file);
    }
    if (self.drain)
        abandoned = self.drain; /* so that a leak checker in the child still finds it */
    (void)abandoned;
    memset(&self, 0, sizeof self);
}
