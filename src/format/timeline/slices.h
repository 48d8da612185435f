/* Spans as a viewer needs them: each with the points of arrows that lie in it, and, of those that
 * start together, the outermost first.
 *
 * A writer learns of a span when it ends, since only then is it known whether it nests. So children
 * come first, and viewers, which sort by time, would keep that order in a tie. The recorder's times
 * never tie, but other tools' do all the time. */
#pragma once

#include "event/span_stacks.h"

struct flow_point {
    uint64_t span_id;
    uint64_t id;
    int64_t time_ns;
    uint32_t name;
    enum flow_phase phase;
    bool follows_child; /* something else has begun within the span */
};

static inline struct flow_point flow_point_of(const struct event *flow)
{
    return (struct flow_point){0,          flow->flow.id,    flow->time_ns,
                               flow->name, flow->flow.phase, false};
}

struct slice {
    struct event span;
    int64_t tid;
    const struct flow_point *points;
    size_t point_count;
};

struct slices;

struct slice_writer {
    /* May be later than the slice's `end`, unless it has no length. */
    void (*begin)(struct slices *slices, const struct slice *slice);
    void (*end)(struct slices *slices, const struct slice *slice); /* may be NULL */

    /* Among spans with the same start and the same end. */
    bool wants_inner_first;
};

struct slices {
    const struct slice_writer *writer;
    bool never_holds; /* each slice is written whole, at once */
    struct span_stacks stacks;
    struct track_slices *tracks;
    size_t track_capacity;
    size_t held_bytes;
};

void slices_init(struct slices *slices, const struct slice_writer *writer);

/* Leaves it ready for another stream. */
void slices_free(struct slices *slices);

/* For an EVENT_BEGIN. */
void slices_open(struct slices *slices, const struct track *track, const struct event *begin);

/* For anything else that a viewer draws within the innermost span. */
void slices_note_child(struct slices *slices, const struct track *track);

enum point_fate { POINT_KEPT, POINT_IN_NO_SPAN, POINT_REFUSED };

/* For an EVENT_FLOW. It is refused if too many are waiting. */
enum point_fate slices_add_point(struct slices *slices, const struct track *track,
                                 const struct event *flow);

/* For an EVENT_SPAN, which is to be shown on `tid`, or an EVENT_ABANDON. */
void slices_close(struct slices *slices, const struct track *track, const struct event *end,
                  int64_t tid);

/* Takes the points that wait for open spans, oldest first. They last until the track's next. */
size_t slices_take_points(struct slices *slices, const struct track *track,
                          const struct flow_point **points);

/* Gives the slice of an unfinished span its points. */
void slices_find_points(const struct slices *slices, const struct track *track,
                        struct slice *slice);

/* Writes what is held back. At a stream's end, call it after the begins of unfinished spans. */
void slices_release(struct slices *slices, const struct track *track);
void slices_end_track(struct slices *slices, const struct track *track);

/* A span's own argument gives way to one that the writer adds, by taking another key. */
enum { SLICE_RENAMED_KEY_BYTES = 32 };
bool slice_key_is_taken(const char *key, const struct name *name, bool is_unfinished);
const char *slice_rename_key(const char *key, char renamed[SLICE_RENAMED_KEY_BYTES]);
