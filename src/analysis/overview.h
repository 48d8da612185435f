/* The timeline in a fixed amount of memory: how busy each track was, and the longest spans. No span
 * is longer than one that it is within, so what is kept is the timeline with its detail removed. */
#pragma once

#include "analysis/activity.h"
#include "analysis/span_kinds.h"
#include "event/stream.h"

enum { OVERVIEW_MAX_TRACKS = 4096, OVERVIEW_MAX_SPANS = 1 << 15, OVERVIEW_LABEL_BYTES = 128 };

/* It is busy while it is in a span that is more than a step or a label. */
struct overview_track {
    char name[OVERVIEW_LABEL_BYTES]; /* each may be empty */
    char process_name[OVERVIEW_LABEL_BYTES];
    char host[OVERVIEW_LABEL_BYTES];
    int64_t pid;
    int64_t tid;
    struct rank rank;
    size_t process; /* the place of its stream among the trace's; a guest shares its process's */
    bool is_guest;
    bool is_device;
    bool has_steps;
    int64_t span_count;
    int64_t busy_ns;
    struct activity activity;

    /* Only while its stream is read. */
    size_t open_count;
    int64_t counted_until_ns;
};

struct overview_span {
    int64_t start_ns;
    int64_t duration_ns;
    const struct stats_row *row;
    uint32_t track; /* its place in `tracks` */
    bool is_unfinished;
    uint64_t number; /* in the order of their ends: of two that coincide, the outer is later */
};

struct overview {
    struct sink sink;
    struct span_names *names;

    struct overview_track *tracks[OVERVIEW_MAX_TRACKS]; /* the first that had spans, as they came */
    size_t track_count;
    int64_t ignored_tracks; /* the later ones */
    size_t stream_count;    /* of those with spans, less the guests of another */
    size_t process_count;   /* the same, less those that stand for a device */
    int64_t from_ns;        /* around the spans of these tracks, once there is one */
    int64_t to_ns;

    struct overview_span *spans; /* a heap: the first is the shortest */
    size_t span_count;
    size_t span_capacity;
    uint64_t offered_count;
    int64_t longest_omitted_ns; /* negative while every span of these tracks is kept */

    struct overview_slot *slots;
    size_t slot_capacity;
    size_t stream_first_track;
    bool stream_has_spans;
    bool out_of_memory;
};

/* The names must outlive it. */
void overview_init(struct overview *overview, struct span_names *names);
void overview_free(struct overview *overview);
