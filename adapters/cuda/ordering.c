#include "ordering.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { FRONTIER_JOBS = 16, MAX_DESTROYED_STREAMS = 32, UNKNOWN_STREAM = 0 };

struct mark {
    opscope_job job;
    uint64_t stream; /* the moment at which its stream was first seen */
    uint64_t moment;
};

/* The jobs that must end before some point is reached: the latest of each stream is enough. */
struct frontier {
    struct mark marks[FRONTIER_JOBS];
    size_t count;
};

struct stream {
    struct stream_key key; /* first, as it is the key */
    uint64_t born, changed;
    uint64_t capture; /* the moment at which the capture that it is part of began, or 0 */
    bool is_blocking; /* it takes turns with the legacy stream */
    bool is_destroyed;
    struct frontier frontier;
    LIST_ENTRY(stream) link, blocking_link;
};

struct event {
    uintptr_t handle; /* first, as it is the key */
    uint64_t capture;
    struct frontier frontier;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *stream_tree, *event_tree;
static LIST_HEAD(, stream) streams, blocking_streams;
static uint64_t now; /* counts changes */
static bool has_lost_track;

/* ---- Frontiers ---- */

static struct mark unknown_work(void)
{
    return (struct mark){.stream = UNKNOWN_STREAM, .moment = now};
}

static void add_mark(struct frontier *frontier, struct mark mark)
{
    size_t at = 0;
    while (at < frontier->count && frontier->marks[at].stream != mark.stream)
        at++;
    if (at == FRONTIER_JOBS)
        frontier->marks[at - 1] = unknown_work();
    else if (at == frontier->count)
        frontier->marks[frontier->count++] = mark;
    else if (mark.moment > frontier->marks[at].moment)
        frontier->marks[at] = mark;
}

static void merge(struct frontier *into, const struct frontier *from)
{
    for (size_t i = 0; i < from->count; i++)
        add_mark(into, from->marks[i]);
}

/* The latest job goes last, where it gets the wait's arrow. */
static void await_mark(struct awaited *awaited, const struct mark *mark)
{
    uint64_t id = opscope_adapter_job_id(mark->job);
    for (size_t i = 0; i < awaited->count; i++)
        if (opscope_adapter_job_id(awaited->jobs[i]) == id)
            return;
    if (awaited->count == MAX_AWAITED) {
        awaited->jobs[0] = (opscope_job){{0}};
        return;
    }
    size_t at = awaited->count++;
    for (; at && opscope_adapter_job_id(awaited->jobs[at - 1]) > id; at--)
        awaited->jobs[at] = awaited->jobs[at - 1];
    awaited->jobs[at] = mark->job;
}

static void await_frontier(struct awaited *awaited, const struct frontier *frontier)
{
    for (size_t i = 0; i < frontier->count; i++)
        await_mark(awaited, &frontier->marks[i]);
}

static void begin_awaiting(struct awaited *awaited)
{
    awaited->count = 0;
    awaited->moment = now;
}

/* ---- Streams ---- */

static int compare_numbers(uintptr_t a, uintptr_t b)
{
    return (a > b) - (a < b);
}

/* A stream that the program made may be named while another context is current. */
static int compare_streams(const void *left, const void *right)
{
    const struct stream_key *a = left, *b = right;
    int order = compare_numbers(a->kind, b->kind);
    order = order ? order : compare_numbers(a->handle, b->handle);
    return order || a->kind == STREAM_MADE
               ? order
               : compare_numbers((uintptr_t)a->context, (uintptr_t)b->context);
}

static struct stream *find_stream(struct stream_key key)
{
    struct stream **found = tfind(&key, &stream_tree, compare_streams);
    return found ? *found : NULL;
}

static struct stream *add_stream(struct stream_key key, bool is_blocking)
{
    struct stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (struct stream){.key = key, .born = ++now, .is_blocking = is_blocking};
    if (!tsearch(stream, &stream_tree, compare_streams)) {
        free(stream);
        return NULL;
    }
    LIST_INSERT_HEAD(&streams, stream, link);
    if (is_blocking)
        LIST_INSERT_HEAD(&blocking_streams, stream, blocking_link);
    return stream;
}

static struct stream *stream_of(struct stream_key key)
{
    struct stream *stream = find_stream(key);
    if (!stream && (stream = add_stream(key, key.kind == STREAM_PER_THREAD)) && has_lost_track)
        add_mark(&stream->frontier, unknown_work());
    return stream;
}

static void free_stream(struct stream *stream)
{
    if (!stream->is_destroyed)
        tdelete(stream, &stream_tree, compare_streams);
    LIST_REMOVE(stream, link);
    if (stream->is_blocking)
        LIST_REMOVE(stream, blocking_link);
    free(stream);
}

/* Its work goes on, so it is kept for a wait on the device. So are a few others, and no more. */
static void retire(struct stream *stream)
{
    if (!stream)
        return;
    tdelete(stream, &stream_tree, compare_streams);
    stream->is_destroyed = true;
    struct stream *other, *oldest = stream;
    size_t count = 0;
    LIST_FOREACH(other, &streams, link)
    {
        count += other->is_destroyed;
        oldest = other->is_destroyed && other->changed < oldest->changed ? other : oldest;
    }
    if (count > MAX_DESTROYED_STREAMS)
        free_stream(oldest);
}

static void take_turn_after(struct stream *stream, const struct stream *other)
{
    if (other && other->key.context == stream->key.context && other->changed > stream->changed)
        merge(&stream->frontier, &other->frontier);
}

/* The stream, once it is behind all that the legacy default stream's rule puts ahead of it. */
static struct stream *stream_in_turn(struct stream_key key)
{
    struct stream *stream = stream_of(key), *other;
    if (stream && key.kind == STREAM_LEGACY) {
        LIST_FOREACH(other, &blocking_streams, blocking_link)
        take_turn_after(stream, other);
    } else if (stream && stream->is_blocking) {
        take_turn_after(stream,
                        find_stream((struct stream_key){stream->key.context, 0, STREAM_LEGACY}));
    }
    return stream;
}

void ordering_stream_made(struct stream_key key, bool is_blocking)
{
    pthread_mutex_lock(&lock);
    retire(find_stream(key));
    add_stream(key, is_blocking);
    pthread_mutex_unlock(&lock);
}

void ordering_stream_destroyed(struct stream_key key)
{
    pthread_mutex_lock(&lock);
    retire(find_stream(key));
    pthread_mutex_unlock(&lock);
}

void ordering_context_destroyed(const void *context)
{
    pthread_mutex_lock(&lock);
    for (struct stream *stream = LIST_FIRST(&streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        if (stream->key.context == context)
            free_stream(stream);
    }
    pthread_mutex_unlock(&lock);
}

bool ordering_dependencies(struct stream_key key, struct awaited *awaited)
{
    pthread_mutex_lock(&lock);
    begin_awaiting(awaited);
    const struct stream *stream = stream_in_turn(key);
    for (size_t i = 0; stream && i < stream->frontier.count; i++)
        if (stream->frontier.marks[i].stream != stream->born)
            await_mark(awaited, &stream->frontier.marks[i]);
    bool will_run = !stream || !stream->capture;
    pthread_mutex_unlock(&lock);
    return will_run;
}

/* A job that is not known passes on no dependency, so the earlier ones stay beside it. */
void ordering_queued(struct stream_key key, opscope_job job)
{
    pthread_mutex_lock(&lock);
    struct stream *stream = stream_of(key);
    if (stream && !stream->capture) {
        bool is_known = opscope_adapter_job_id(job) != 0;
        stream->changed = ++now;
        if (is_known)
            stream->frontier.count = 0;
        add_mark(&stream->frontier,
                 is_known ? (struct mark){job, stream->born, now} : unknown_work());
    }
    pthread_mutex_unlock(&lock);
}

void ordering_lose_track(void)
{
    pthread_mutex_lock(&lock);
    has_lost_track = true;
    struct stream *stream;
    LIST_FOREACH(stream, &streams, link)
    {
        stream->changed = ++now;
        stream->frontier.count = 0;
        add_mark(&stream->frontier, unknown_work());
    }
    pthread_mutex_unlock(&lock);
}

/* ---- Events and captures ---- */

static int compare_events(const void *left, const void *right)
{
    return compare_numbers(*(const uintptr_t *)left, *(const uintptr_t *)right);
}

static struct event *find_event(uintptr_t handle)
{
    struct event **found = tfind(&handle, &event_tree, compare_events);
    return found ? *found : NULL;
}

static struct event *event_of(uintptr_t handle)
{
    struct event *event = find_event(handle);
    if (event || !(event = calloc(1, sizeof *event)))
        return event;
    event->handle = handle;
    if (tsearch(event, &event_tree, compare_events))
        return event;
    free(event);
    return NULL;
}

/* One that we have not seen recorded may be another process's. */
static void merge_event(struct frontier *into, const struct event *event)
{
    if (event)
        merge(into, &event->frontier);
    else
        add_mark(into, unknown_work());
}

void ordering_event_recorded(uintptr_t handle, struct stream_key key)
{
    pthread_mutex_lock(&lock);
    const struct stream *stream = stream_in_turn(key);
    struct event *event = stream ? event_of(handle) : NULL;
    if (event) {
        event->capture = stream->capture;
        event->frontier.count = 0;
        add_mark(&event->frontier, unknown_work());
        if (!stream->capture) /* or else a graph records it, at a point that we cannot see */
            event->frontier = stream->frontier;
    }
    pthread_mutex_unlock(&lock);
}

void ordering_event_destroyed(uintptr_t handle)
{
    pthread_mutex_lock(&lock);
    struct event *event = find_event(handle);
    tdelete(&handle, &event_tree, compare_events);
    free(event);
    pthread_mutex_unlock(&lock);
}

static bool is_under_way(uint64_t capture)
{
    const struct stream *stream;
    LIST_FOREACH(stream, &streams, link)
    if (stream->capture == capture)
        return true;
    return false;
}

/* Waiting for a captured event draws a stream into the capture. */
void ordering_stream_waits(struct stream_key key, uintptr_t handle)
{
    pthread_mutex_lock(&lock);
    struct stream *stream = stream_in_turn(key);
    const struct event *event = find_event(handle);
    if (stream && event && event->capture && is_under_way(event->capture)) {
        stream->capture = event->capture;
    } else if (stream && !stream->capture) {
        stream->changed = ++now;
        merge_event(&stream->frontier, event);
    }
    pthread_mutex_unlock(&lock);
}

void ordering_capture_begun(struct stream_key key)
{
    pthread_mutex_lock(&lock);
    struct stream *stream = stream_of(key);
    if (stream)
        stream->capture = ++now;
    pthread_mutex_unlock(&lock);
}

void ordering_capture_ended(struct stream_key key)
{
    pthread_mutex_lock(&lock);
    struct stream *stream = find_stream(key);
    uint64_t capture = stream ? stream->capture : 0;
    LIST_FOREACH(stream, &streams, link)
    if (stream->capture == capture)
        stream->capture = 0;
    pthread_mutex_unlock(&lock);
}

/* ---- Blocking calls ---- */

void ordering_await_event(uintptr_t handle, struct awaited *awaited)
{
    struct frontier frontier = {.count = 0};
    pthread_mutex_lock(&lock);
    begin_awaiting(awaited);
    merge_event(&frontier, find_event(handle));
    pthread_mutex_unlock(&lock);
    await_frontier(awaited, &frontier);
}

void ordering_await_stream(struct stream_key key, struct awaited *awaited)
{
    pthread_mutex_lock(&lock);
    const struct stream *stream = key.kind == STREAM_LEGACY ? stream_in_turn(key) : stream_of(key);
    begin_awaiting(awaited);
    if (stream)
        await_frontier(awaited, &stream->frontier);
    pthread_mutex_unlock(&lock);
}

void ordering_await_context(const void *context, struct awaited *awaited)
{
    pthread_mutex_lock(&lock);
    /* It may have been used only while we were not looking. */
    stream_of((struct stream_key){context, 0, STREAM_LEGACY});
    begin_awaiting(awaited);
    const struct stream *stream;
    LIST_FOREACH(stream, &streams, link)
    if (stream->key.context == context)
        await_frontier(awaited, &stream->frontier);
    pthread_mutex_unlock(&lock);
}

static void drain(struct stream *stream, uint64_t moment)
{
    if (stream && stream->changed <= moment)
        stream->frontier.count = 0;
}

void ordering_stream_drained(struct stream_key key, uint64_t moment)
{
    pthread_mutex_lock(&lock);
    drain(find_stream(key), moment);
    pthread_mutex_unlock(&lock);
}

void ordering_context_drained(const void *context, uint64_t moment)
{
    pthread_mutex_lock(&lock);
    struct stream *stream;
    LIST_FOREACH(stream, &streams, link)
    if (stream->key.context == context)
        drain(stream, moment);
    pthread_mutex_unlock(&lock);
}
