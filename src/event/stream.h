/* One process image's events on their way to a sink. The stream pairs begins with ends, works out
 * self time and which spans nest, and passes the result on in batches. The recorder and every
 * reader go through it, which is why their tables and timelines agree. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"
#include "event/event.h"
#include "event/name_table.h"
#include "event/sink.h"

enum {
    STREAM_BATCH = 256,
    STREAM_MAX_OPEN = 1 << 18, /* beyond this the oldest are abandoned, so a leak is bounded */
};

/* A process's place in a job of several. All zero is none. */
struct rank {
    bool is_known;
    uint32_t number;
    uint32_t world_size; /* 0 if that is not known */
};

static inline struct rank rank_of(int64_t number, int64_t world_size)
{
    if (number < 0 || number > INT32_MAX)
        return (struct rank){0};
    bool is_sized = world_size > number && world_size <= INT32_MAX;
    return (struct rank){true, (uint32_t)number, is_sized ? (uint32_t)world_size : 0};
}

static inline bool rank_equal(struct rank a, struct rank b)
{
    return a.is_known == b.is_known && a.number == b.number && a.world_size == b.world_size;
}

/* Whether the job may have other ranks. */
static inline bool rank_has_company(struct rank rank)
{
    return rank.is_known && rank.world_size != 1;
}

/* From here on, a pid or a tid is most likely a reader's, in place of one that viewers cannot hold.
 */
enum { FIRST_STAND_IN_ID = 1000000000 };

struct process {
    int64_t pid;
    struct rank rank;
    char host[256]; /* both are valid UTF-8 */
    char name[256];
    bool has_slow_clock; /* it was stamped by the kernel, as the CPU's counter was not trusted */
    bool is_guest; /* a runtime's profile, which belongs to the process of this host and pid */
};

void process_set(struct process *process, int64_t pid, struct text host, struct text name);

enum open_state { OPEN_NESTED, OPEN_DETACHED, OPEN_ENDED };

struct open_span {
    uint64_t key; /* the source's own number for it */
    uint64_t id;
    int64_t start_ns;
    int64_t covered_ns; /* the track's, when it began. Once it does not nest, stream.c's to use */
    struct args *args;
    uint32_t name;
    enum open_state state;
};

/* From here on, a track's id says that it is no thread, and has only reported spans. Its tid is 0.
 */
#define TRACK_FIRST_REPORTED_ID ((uint64_t)1 << 32)

/* A guest's spans were not nested with its process's, so its threads are kept apart: their tids are
 * above real ones, and above those that a timeline makes up. */
enum { TRACK_GUEST_TIDS = 1 << 22, TRACK_FIRST_GUEST_TID = (1 << 30) + TRACK_GUEST_TIDS };

/* A thread, or anything else whose spans are ordered. */
struct track {
    uint64_t uid; /* unique in this process */
    size_t slot; /* its place in stream->tracks, reused once it ends: an index for a sink's state */
    uint64_t id; /* unique in its stream */
    int64_t tid;
    char *name; /* valid UTF-8, or NULL */

    /* Oldest first. One that ends out of turn stays as OPEN_ENDED, but is never the last. */
    struct open_span *open;
    size_t open_count;
    size_t open_capacity;
    size_t ended_count;
    size_t announced_count; /* event/resumption.c's own */
    uint64_t next_span_id;

    /* The time under finished nested spans, each moment counted once. What it gains while a span
     * is open is that span's children, however many spans between them were detached. */
    int64_t covered_ns;
};

struct stream {
    struct sink *sink;
    const struct name_table *names;
    struct process process;

    /* The interval recorded, which the source keeps around all its events. Empty while from_ns >
     * to_ns. */
    int64_t from_ns;
    int64_t to_ns;
    int64_t kept_from_ns;  /* if not 0, earlier events were deleted and only summarised */
    int64_t cut_ns;        /* if not 0, the reader stops early, and is whole only up to here */
    uint64_t folded_names; /* how often a name past the cap became NAME_FOLDED */
    bool damaged;          /* events are missing, and their number is unknown */
    bool out_of_memory;

    /* In the .ops file that it is read from, or else 0: its id, and how many blocks it has had. */
    uint64_t stored_id;
    uint64_t stored_blocks;

    struct track **tracks; /* NULL where a track has ended */
    size_t track_count;
    size_t track_capacity;
    size_t first_free_slot;
    struct track *process_track; /* for what belongs to no thread */
    size_t open_count;

    struct track *batch_track;
    size_t batch_count;
    bool batch_has_args;
    struct event batch[STREAM_BATCH];
    struct allocation batch_allocations[STREAM_BATCH]; /* each at its event's place */
};

/* NULL if there is no memory. The sink and the names must outlive the stream. */
struct stream *stream_create(struct sink *sink, const struct name_table *names);
void stream_destroy(struct stream *stream);

void stream_set_process(struct stream *stream, int64_t pid, struct text host, struct text name);

/* Widens the interval to include a moment. */
void stream_cover(struct stream *stream, int64_t time_ns);

/* Passes on the events that are waiting. */
void stream_flush(struct stream *stream);

/* Flushes, and tells the sink that the stream is over. */
void stream_finish(struct stream *stream);

/* A whole stream with no events, at a moment unless `time_ns` is 0. False without memory. */
bool stream_send_empty(struct sink *sink, int64_t time_ns, bool is_damaged);

/* `id` is unique in the stream and not 0, which is the process track's. NULL without memory. */
struct track *stream_add_track(struct stream *stream, uint64_t id, int64_t tid);
void stream_name_track(struct stream *stream, struct track *track, struct text name);

/* Frees a track that has no open spans. */
void stream_end_track(struct stream *stream, struct track *track);

/* Keys must rise within a track. An end or an argument for a key that is not open is ignored.
 * For long runs of these two, event/nesting.h is faster. */
static inline void stream_begin(struct stream *stream, struct track *track, uint64_t key,
                                uint32_t name, int64_t time_ns);
static inline void stream_end(struct stream *stream, struct track *track, uint64_t key,
                              int64_t time_ns);

/* The same for a span of the profiler's own. */
void stream_end_own(struct stream *stream, struct track *track, uint64_t key, int64_t time_ns);

/* Ends a span out of its track's order, as another thread does. */
void stream_end_detached(struct stream *stream, struct track *track, uint64_t key, int64_t time_ns);

/* A whole span that is already over, at any time. It takes the arguments, which may be NULL. */
void stream_report(struct stream *stream, struct track *track, uint32_t name, int64_t start_ns,
                   int64_t end_ns, struct args *args);

void stream_abandon(struct stream *stream, struct track *track, uint64_t key);
void stream_set_arg(struct stream *stream, struct track *track, uint64_t key, struct arg arg);

/* The same for a whole list, which is shared and outlives the stream. */
void stream_share_args(struct stream *stream, struct track *track, uint64_t key, struct args *args);

void stream_counter(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                    struct number value);
void stream_allocation(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                       int64_t total_bytes, const struct allocation *allocation);
void stream_flow(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                 uint64_t id, enum flow_phase phase);
void stream_instant(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                    enum instant_scope scope);

/* The same with arguments, which it takes. They may be NULL. */
void stream_instant_with(struct stream *stream, struct track *track, uint32_t name, int64_t time_ns,
                         enum instant_scope scope, struct args *args);

void stream_gap(struct stream *stream, int64_t start_ns, int64_t end_ns, uint64_t dropped);

/* Tells the sink that a span which was restored has begun, or that one which was forgotten is
 * abandoned. `kind` is EVENT_BEGIN or EVENT_ABANDON. */
void stream_announce(struct stream *stream, struct track *track, enum event_kind kind,
                     const struct open_span *span);

/* For a source that resumes in mid-stream. Neither tells the sink. Restoring takes the span's
 * arguments, even when it fails for a key out of order or for want of room. */
void stream_forget_open_spans(struct stream *stream);
bool stream_restore_open_span(struct stream *stream, struct track *track, struct open_span span);

/* The paths that nearly every span takes. */

bool stream_prepare_begin(struct stream *stream, struct track *track, int64_t time_ns);
void stream_end_slow(struct stream *stream, struct track *track, uint64_t key, int64_t time_ns);

static inline bool stream_batch_has_room(const struct stream *stream, const struct track *track)
{
    return stream->batch_track == track && stream->batch_count < STREAM_BATCH;
}

static ALWAYS_INLINE void event_set_begin(struct event *event, uint64_t id, uint32_t name,
                                          int64_t time_ns)
{
    event->kind = EVENT_BEGIN;
    event->name = name;
    event->time_ns = time_ns;
    event->span.id = id;
}

/* Takes the track's covered time, and returns it with the span's own added. */
static ALWAYS_INLINE int64_t event_set_nested_span(struct event *event,
                                                   const struct open_span *span, int64_t time_ns,
                                                   int64_t covered_ns)
{
    struct open_span ended = *span; /* or each store would make the compiler load it again */
    int64_t now_covered_ns = ended.covered_ns + (time_ns - ended.start_ns);
    event->kind = EVENT_SPAN;
    event->flags = SPAN_LATEST;
    event->name = ended.name;
    event->time_ns = time_ns;
    event->span.id = ended.id;
    event->span.start_ns = ended.start_ns;
    event->span.self_ns = now_covered_ns - covered_ns;
    event->span.args = ended.args;
    return now_covered_ns;
}

static ALWAYS_INLINE void stream_begin(struct stream *stream, struct track *track, uint64_t key,
                                       uint32_t name, int64_t time_ns)
{
    if (UNLIKELY(!stream_batch_has_room(stream, track) ||
                 track->open_count == track->open_capacity ||
                 stream->open_count >= STREAM_MAX_OPEN) &&
        !stream_prepare_begin(stream, track, time_ns))
        return;
    uint64_t id = track->next_span_id++;
    stream->open_count++;
    track->open[track->open_count++] =
        (struct open_span){key, id, time_ns, track->covered_ns, NULL, name, OPEN_NESTED};
    event_set_begin(&stream->batch[stream->batch_count++], id, name, time_ns);
}

/* Fills in the event for a nested span, and counts its time as covered. */
static ALWAYS_INLINE void track_close_nested(struct track *track, const struct open_span *span,
                                             int64_t time_ns, struct event *event)
{
    track->covered_ns = event_set_nested_span(event, span, time_ns, track->covered_ns);
}

static ALWAYS_INLINE void stream_end(struct stream *stream, struct track *track, uint64_t key,
                                     int64_t time_ns)
{
    if (LIKELY(track->open_count && !track->ended_count && stream_batch_has_room(stream, track))) {
        const struct open_span *span = &track->open[track->open_count - 1];
        if (LIKELY(span->key == key && span->state == OPEN_NESTED && !span->args &&
                   time_ns >= span->start_ns)) {
            track_close_nested(track, span, time_ns, &stream->batch[stream->batch_count++]);
            track->open_count--;
            stream->open_count--;
            return;
        }
    }
    stream_end_slow(stream, track, key, time_ns);
}
