#include "commands.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

struct command {
    cl_event event; /* we hold a reference. First, as it is the key of `by_event` */
    TAILQ_ENTRY(command) link;
    struct queue *queue;
    opscope_job job;
    int64_t called_ns, returned_ns; /* the second is 0 during the call */
    unsigned holders;               /* the queue's list, and each thread that is looking at it */
    bool is_pending;
    bool is_after_all;
    bool is_refused;
};

static const opscope_job unknown_job;
static void *by_event;
static _Atomic bool has_bypass;

static int compare_events(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t) * (const cl_event *)a, right = (uintptr_t) * (const cl_event *)b;
    return (left > right) - (left < right);
}

static struct command *find(cl_event event)
{
    struct command **found = tfind(&event, &by_event, compare_events);
    return found ? *found : NULL;
}

bool commands_hold(cl_event event)
{
    layer_lock();
    bool is_held = find(event);
    layer_unlock();
    return is_held;
}

void commands_forget(void)
{
    by_event = NULL;
}

void commands_note_bypass(void)
{
    has_bypass = true;
}

static bool may_hold_unrecorded(const struct queue *queue)
{
    return queue->has_unrecorded || has_bypass;
}

/* CL_COMPLETE is 0, failures are below it, and what has not ended is above. */
static cl_int status_of(cl_event event)
{
    cl_int status = CL_INVALID_EVENT;
    next.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return status;
}

/* ---- Lists of jobs ---- */

struct job_list {
    opscope_job *jobs;
    size_t count, capacity;
};

static void list_add(struct job_list *list, opscope_job job)
{
    if (list->count == list->capacity) {
        size_t capacity = list->capacity * 2 + 8;
        opscope_job *jobs = reallocarray(list->jobs, capacity, sizeof *jobs);
        if (!jobs) {
            if (list->count)
                list->jobs[0] = unknown_job;
            return;
        }
        list->jobs = jobs;
        list->capacity = capacity;
    }
    list->jobs[list->count++] = job;
}

/* One that has ended holds nothing up. Any other that is not ours, like a user event, is unknown.
 */
static void list_add_events(struct job_list *list, const cl_event *events, cl_uint count)
{
    for (cl_uint i = 0; events && i < count; i++) {
        layer_lock();
        const struct command *command = find(events[i]);
        opscope_job job = command ? command->job : unknown_job;
        layer_unlock();
        if (command || status_of(events[i]) > CL_COMPLETE)
            list_add(list, job);
    }
}

/* With the lock held. One that comes after all before it stands for them. */
static void list_add_pending(struct job_list *list, struct queue *queue)
{
    const struct command *command = TAILQ_LAST(&queue->pending, command_list);
    for (; command; command = TAILQ_PREV(command, command_list, link)) {
        if (command->is_refused)
            continue;
        list_add(list, command->job);
        if (command->is_after_all)
            break;
    }
}

/* ---- Reporting. The lock is held throughout, so a command that is gone is in the trace. ---- */

static void report(struct command *command, opscope_job job, struct interval run)
{
    struct queue *queue = command->queue;
    opscope_job_report(job, run.start_ns, run.end_ns);
    queue->latest_end_ns = MAX(queue->latest_end_ns, run.end_ns);
    TAILQ_REMOVE(&queue->pending, command, link);
    if (command->event)
        tdelete(command, &by_event, compare_events);
    if (queue->barrier == command)
        queue->barrier = NULL;
    command->is_pending = false;
    command->holders--;
}

/* Its submission is in the trace, and would otherwise seem to hold up its queue for ever. */
static void report_as(struct command *command, const char *name, int64_t time_ns)
{
    opscope_job job = opscope_adapter_job_renamed(command->job, opscope_intern(CATEGORY, name),
                                                  command->queue->stream);
    report(command, job, (struct interval){time_ns, time_ns});
}

static void report_timed(struct command *command, const struct command_times *times)
{
    struct queue *queue = command->queue;
    struct interval run = clock_place(&queue->device->clock, times);
    if (times->start_ns >= queue->latest_device_end_ns) /* after those with no times, too */
        run.start_ns = MAX(run.start_ns, queue->latest_end_ns);
    queue->latest_device_end_ns = MAX(queue->latest_device_end_ns, times->end_ns);
    report(command, command->job, clock_keep_apart(&queue->placed, times, run));
}

/* It takes no time, and ends with the last of those before it. */
static void report_eventless(struct command *command)
{
    int64_t time_ns = MAX(command->called_ns, command->queue->latest_end_ns);
    if (command->is_refused)
        report_as(command, "(failed)", time_ns);
    else
        report(command, command->job, (struct interval){time_ns, time_ns});
}

static void report_eventless_at_front(struct queue *queue)
{
    struct command *command = TAILQ_FIRST(&queue->pending);
    while (command && command->returned_ns && !command->event) {
        struct command *following = TAILQ_NEXT(command, link);
        report_eventless(command);
        if (!command->holders) {
            queue->users--;
            free(command);
        }
        command = following;
    }
}

static bool read_time(cl_event event, cl_profiling_info what, uint64_t *time_ns)
{
    return next.clGetEventProfilingInfo(event, what, sizeof *time_ns, time_ns, NULL) == CL_SUCCESS;
}

/* Reports a command if it has ended, says whether it has, and gives up the caller's hold on it. */
static bool collect(struct command *command, cl_int status)
{
    cl_event event = command->event;
    struct command_times times = {.called_ns = command->called_ns,
                                  .returned_ns = command->returned_ns,
                                  .seen_ns = opscope_now_ns()};
    bool is_timed = status == CL_COMPLETE &&
                    read_time(event, CL_PROFILING_COMMAND_START, &times.start_ns) &&
                    read_time(event, CL_PROFILING_COMMAND_END, &times.end_ns) && times.end_ns;
    if (is_timed)
        read_time(event, CL_PROFILING_COMMAND_QUEUED, &times.queued_ns);

    layer_lock();
    if (command->is_pending && status <= CL_COMPLETE) {
        if (is_timed)
            report_timed(command, &times);
        else
            report_as(command, status == CL_COMPLETE ? "(not timed)" : "(failed)", times.seen_ns);
        report_eventless_at_front(command->queue);
    }
    bool is_last = --command->holders == 0;
    command->queue->users -= is_last;
    layer_unlock();
    if (is_last) {
        free(command);
        next.clReleaseEvent(event);
    }
    return status <= CL_COMPLETE;
}

/* It is given no pointer, since the command may be gone by the time that it is called. */
static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *unused)
{
    (void)unused;
    layer_lock();
    struct command *command = find(event);
    if (command)
        command->holders++;
    layer_unlock();
    if (command)
        collect(command, status);
}

/* With the lock held: takes a hold on the first command from here on that has an event. */
static struct command *hold_from(struct command *command)
{
    while (command && !command->event)
        command = TAILQ_NEXT(command, link);
    if (command)
        command->holders++;
    return command;
}

/* Called with the lock held, which it lets go of meanwhile. */
static void collect_queue(struct queue *queue, bool is_thorough)
{
    struct command *command = hold_from(TAILQ_FIRST(&queue->pending));
    // NOLINTBEGIN(clang-analyzer-unix.Malloc): our hold keeps `following`, which is never `command`
    for (bool goes_on = true; command;) {
        struct command *following = NULL;
        if (goes_on)
            following = hold_from(command->is_pending ? TAILQ_NEXT(command, link)
                                                      : TAILQ_FIRST(&queue->pending));
        layer_unlock();
        goes_on &= collect(command, status_of(command->event)) || is_thorough;
        layer_lock();
        command = following;
    }
    // NOLINTEND(clang-analyzer-unix.Malloc)
}

static void collect_queues(bool is_thorough)
{
    layer_lock();
    for (struct queue *queue = queues; queue; queue = queue->older) {
        queue->users++;
        collect_queue(queue, is_thorough);
        queue->users--;
    }
    layer_unlock();
}

void commands_collect(void)
{
    collect_queues(false);
}

void commands_collect_all(void)
{
    collect_queues(true);
}

/* As late as can be, so that it runs before the handlers with which the runtime shuts down. */
static void collect_at_exit(void)
{
    atexit(commands_collect_all);
}

/* ---- Submitting ---- */

/* The queue, with one more user, if the command is to be a job. */
static struct queue *queue_for(const struct enqueue *enqueue, opscope_name *name)
{
    layer_lock();
    struct queue *queue = queue_find(enqueue->queue);
    if (queue && enqueue->name && (opscope_adapter_wants() & OPSCOPE_WANTS_OPERATORS))
        *name = opscope_intern_operator(enqueue->name, queue->device->name, OPSCOPE_IMPERATIVE);
    bool is_job = queue && opscope_enabled(*name);
    if (is_job)
        queue->users++;
    else if (queue)
        queue->has_unrecorded = true;
    layer_unlock();
    return is_job ? queue : NULL;
}

static struct command *submit(const struct enqueue *enqueue)
{
    opscope_name name = 0;
    struct queue *queue = queue_for(enqueue, &name);
    if (!queue)
        return NULL;
    struct job_list after = {0};
    list_add_events(&after, enqueue->after, enqueue->after_count);
    struct command *command = malloc(sizeof *command);
    bool is_after_all =
        queue->is_in_order || (enqueue->flags & COMMAND_GATHERS && !enqueue->after_count);

    layer_lock();
    if (command) {
        if (may_hold_unrecorded(queue) && is_after_all)
            list_add(&after, unknown_job);
        queue->has_unrecorded &= !is_after_all;
        if (!queue->is_in_order && is_after_all)
            list_add_pending(&after, queue);
        else if (!queue->is_in_order && queue->barrier)
            list_add(&after, queue->barrier->job);
        *command = (struct command){
            .queue = queue, .holders = 1, .is_pending = true, .is_after_all = is_after_all};
        command->job = opscope_job_submit(name, queue->stream, after.jobs, after.count);
        TAILQ_INSERT_TAIL(&queue->pending, command, link);
    } else {
        queue->users--;
        queue->has_unrecorded = true;
    }
    layer_unlock();
    free(after.jobs);
    return command;
}

/* The submission comes before the call's span, so the job is queued by the program's own span. */
void enqueue_begin(struct enqueue *enqueue, opscope_name call)
{
    struct command *command = enqueue->command = submit(enqueue);
    enqueue->span = opscope_begin(call);
    if (enqueue->flags & COMMAND_BLOCKS)
        enqueue->wait =
            opscope_adapter_waits_for(enqueue->span, command ? &command->job : &unknown_job, 1);
    if (!command)
        return;
    if (!enqueue->event && !(enqueue->flags & COMMAND_EVENTLESS))
        enqueue->event = &enqueue->supplied;
    command->called_ns = opscope_now_ns();
}

static void follow(const struct enqueue *enqueue, cl_int status)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct command *command = enqueue->command;
    const int64_t returned_ns = opscope_now_ns();
    /* A blocking call may have made its event before it learnt that the command could not run. */
    cl_event event = status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST ? enqueue->supplied
                     : status == CL_SUCCESS && enqueue->event               ? *enqueue->event
                                                                            : NULL;
    if (event && !enqueue->supplied)
        next.clRetainEvent(event);

    layer_lock();
    command->event = event;
    command->returned_ns = returned_ns;
    command->is_refused = status != CL_SUCCESS;
    if (enqueue->flags & COMMAND_BARRIER && !command->is_refused)
        command->queue->barrier = command;
    if (event) {
        command->holders++;
        tsearch(command, &by_event, compare_events); /* failing that, a wait collects it */
    } else {
        report_eventless_at_front(command->queue);
    }
    layer_unlock();
    if (!event)
        return;
    pthread_once(&once, collect_at_exit);
    cl_int progress = enqueue->flags & COMMAND_BLOCKS ? status_of(event) : CL_QUEUED;
    if (progress > CL_COMPLETE)
        next.clSetEventCallback(event, CL_COMPLETE, on_complete, NULL);
    collect(command, progress);
}

cl_int enqueue_end(struct enqueue *enqueue, cl_int status)
{
    if (status != CL_SUCCESS)
        opscope_arg_int(enqueue->span, opscope_intern("", "error"), status);
    if (enqueue->command)
        follow(enqueue, status);
    if (enqueue->flags & COMMAND_BLOCKS) {
        opscope_wait_end(enqueue->wait);
        commands_collect();
    } else {
        opscope_end(enqueue->span);
    }
    return status;
}

/* ---- Waiting ---- */

opscope_wait commands_wait_for_queue(opscope_name call, cl_command_queue handle)
{
    struct job_list list = {0};
    opscope_name stream = 0;
    layer_lock();
    struct queue *queue = queue_find(handle);
    if (queue && !may_hold_unrecorded(queue)) {
        stream = queue->stream;
    } else if (opscope_enabled(call)) {
        list_add(&list, unknown_job);
        if (queue)
            list_add_pending(&list, queue);
    }
    if (queue)
        queue->has_unrecorded = false;
    layer_unlock();
    opscope_wait wait = stream ? opscope_wait_begin_stream(call, stream)
                               : opscope_wait_begin(call, list.jobs, list.count);
    free(list.jobs);
    return wait;
}

opscope_wait commands_wait_for_events(opscope_name call, const cl_event *events, cl_uint count)
{
    struct job_list list = {0};
    if (opscope_enabled(call))
        list_add_events(&list, events, count);
    opscope_wait wait = opscope_wait_begin(call, list.jobs, list.count);
    free(list.jobs);
    return wait;
}
