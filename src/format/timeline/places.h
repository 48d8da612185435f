/* Where a viewer shows each event: the numbers and names of processes, threads and lanes.
 *
 * Viewers want small positive numbers, and take pids and tids from one range, in which a number
 * belongs to one process. A recording has such numbers. In a conversion, any that does not fit or
 * is taken is replaced by a made-up one, as a lane's is. */
#pragma once

#include "event/stream.h"

/* A made-up thread for spans that cannot nest on their own. */
struct lane {
    int64_t tid;
    int64_t busy_until_ns;
};

struct track_place {
    uint64_t uid; /* of the track that has this slot */
    int64_t tid;  /* the process's own, for a track that is no thread */
    struct lane *lanes;
    size_t lane_count;
    size_t lane_capacity;
    size_t next_far_lane;
    int64_t unfinished_tid; /* 0 until a writer asks places_make_up() for it */
    bool follows_child;     /* in a recording: the last slice that was begun on it has ended */
};

/* Set `made_up`, and zero the rest. */
struct places {
    uint64_t *made_up; /* how many numbers the file has had made up */
    bool is_recording;
    bool has_process;
    int64_t pid;

    struct track_place *tracks;
    size_t track_capacity;
    uint32_t *holders; /* by real number: 1 + a place in `processes`, or 0 */
    struct placed_process *processes;
    size_t process_count;
    size_t process_capacity;
    uint32_t holder;      /* this stream's */
    int64_t pid_until_ns; /* if it lasts longer, the rest of it gets another pid */
};

/* Sets `pid`. Call with each batch, or with none at a commit or an end. False if there is no
 * memory. */
bool places_enter(struct places *places, const struct stream *stream, const struct event *events,
                  size_t count);
void places_leave(struct places *places);

/* Whether a stream that is over is worth showing. Tools name devices that they never use. */
bool places_is_shown(const struct places *places, const struct stream *stream);

/* NULL if there is no memory. `is_new` may be NULL, here and below. */
struct track_place *places_track(struct places *places, const struct track *track, bool *is_new);

/* The tid of a lane that is free for a detached span, and now holds it. */
int64_t places_lane(struct places *places, struct track_place *place, const struct event *span,
                    bool *is_new);
int64_t places_make_up(struct places *places);

/* Every track will be new again, with new lanes: their names did not reach the file. */
void places_forget_tracks(struct places *places);
void places_free(struct places *places);

/* These empty `name`, and return its text. A thread may have none: then it is "". */
const char *places_process_name(const struct places *places, const struct process *process,
                                struct buffer *name);
const char *places_thread_name(const struct track_place *place, const struct track *track,
                               struct buffer *name);
const char *places_lane_name(const struct track_place *place, const struct track *track,
                             int64_t tid, struct buffer *name);
