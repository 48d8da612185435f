#include "format/timeline/slices.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"

enum { MAX_WAITING_POINTS = 1024, MAX_HELD_BYTES = 16 * MIB };

struct open_slice {
    struct stacked_span span;
    bool is_tied; /* it began at the same moment as the span around it */
    bool has_child;
};

/* It owns its arguments and its points. */
struct held_slice {
    struct slice slice;
    struct flow_point *points;
    uint64_t order;
    size_t bytes;
};

struct track_slices {
    struct flow_point *points; /* in the order of their spans' ids */
    size_t point_count;
    size_t point_capacity;
    struct held_slice *held;
    size_t held_count;
    size_t held_capacity;
};

void slices_init(struct slices *slices, const struct slice_writer *writer)
{
    *slices = (struct slices){writer, .stacks.entry_size = sizeof(struct open_slice)};
}

static void free_held(struct slices *slices, struct held_slice *held)
{
    args_free(held->slice.span.span.args);
    free(held->points);
    slices->held_bytes -= held->bytes;
}

void slices_free(struct slices *slices)
{
    for (struct track_slices *track = slices->tracks;
         track && track < slices->tracks + slices->track_capacity; track++) {
        for (size_t i = 0; i < track->held_count; i++)
            free_held(slices, &track->held[i]);
        free(track->held);
        free(track->points);
    }
    free(slices->tracks);
    slices->tracks = NULL;
    slices->track_capacity = 0;
    span_stacks_free(&slices->stacks);
}

static struct track_slices *find_track(const struct slices *slices, const struct track *track)
{
    return track->slot < slices->track_capacity ? &slices->tracks[track->slot] : NULL;
}

static struct track_slices *make_track(struct slices *slices, const struct track *track)
{
    return ARRAY_RESERVE(slices->tracks, slices->track_capacity, track->slot + 1)
               ? &slices->tracks[track->slot]
               : NULL;
}

void slices_open(struct slices *slices, const struct track *track, const struct event *begin)
{
    struct open_slice *outer = span_stacks_top(&slices->stacks, track);
    bool is_tied = outer && outer->span.start_ns == begin->time_ns;
    if (outer)
        outer->has_child = true;
    struct open_slice *open = span_stacks_push(&slices->stacks, track, begin);
    if (open)
        open->is_tied = is_tied && !slices->never_holds;
}

void slices_note_child(struct slices *slices, const struct track *track)
{
    struct open_slice *outer = span_stacks_top(&slices->stacks, track);
    if (outer)
        outer->has_child = true;
}

/* ---- Points of arrows ---- */

enum point_fate slices_add_point(struct slices *slices, const struct track *track,
                                 const struct event *flow)
{
    const struct open_slice *open = span_stacks_top(&slices->stacks, track);
    if (!open)
        return POINT_IN_NO_SPAN;
    struct track_slices *own = make_track(slices, track);
    if (!own || own->point_count >= MAX_WAITING_POINTS ||
        !ARRAY_RESERVE(own->points, own->point_capacity, own->point_count + 1))
        return POINT_REFUSED;
    struct flow_point *point = &own->points[own->point_count++];
    *point = flow_point_of(flow);
    point->span_id = open->span.id;
    point->follows_child = open->has_child;
    return POINT_KEPT;
}

size_t slices_take_points(struct slices *slices, const struct track *track,
                          const struct flow_point **points)
{
    struct track_slices *own = find_track(slices, track);
    size_t count = own ? own->point_count : 0;
    *points = own ? own->points : NULL;
    if (own)
        own->point_count = 0;
    return count;
}

void slices_find_points(const struct slices *slices, const struct track *track, struct slice *slice)
{
    const struct track_slices *own = find_track(slices, track);
    if (!own || !own->point_count)
        return;
    size_t end = own->point_count;
    while (end && own->points[end - 1].span_id > slice->span.span.id)
        end--;
    size_t first = end;
    while (first && own->points[first - 1].span_id == slice->span.span.id)
        first--;
    slice->points = own->points + first;
    slice->point_count = end - first;
}

static void remove_points(struct track_slices *own, const struct slice *slice)
{
    size_t first = (size_t)(slice->points - own->points);
    own->point_count -= slice->point_count;
    memmove(own->points + first, slice->points + slice->point_count,
            (own->point_count - first) * sizeof *own->points);
}

/* ---- Ties ---- */

static bool has_length(const struct slice *slice)
{
    return slice->span.time_ns > slice->span.span.start_ns;
}

static void write_end(struct slices *slices, const struct slice *slice)
{
    if (slices->writer->end)
        slices->writer->end(slices, slice);
}

static bool copy_details(struct held_slice *held, const struct slice *slice)
{
    const struct args *args = slice->span.span.args;
    size_t points_size = slice->point_count * sizeof *slice->points;
    held->bytes = sizeof *held + points_size;
    held->slice.span.span.args = NULL;
    for (uint32_t i = 0; args && i < args->count; i++) {
        const struct arg *arg = &args->items[i];
        held->bytes += sizeof *arg + (arg->type == ARG_STRING ? arg->string.size : 0);
        if (!args_set(&held->slice.span.span.args, *arg))
            return false;
    }
    if (points_size && (held->points = malloc(points_size)))
        held->slice.points = memcpy(held->points, slice->points, points_size);
    return !points_size || held->points;
}

/* False if there is no room. An end is not held, as it must come before the next span's begin. */
static bool hold(struct slices *slices, const struct track *track, const struct slice *slice)
{
    /* Spans with no length can be countless, and do no harm if they come early. */
    size_t most_bytes = has_length(slice) ? MAX_HELD_BYTES : MAX_HELD_BYTES / 2;
    struct track_slices *own = slices->held_bytes < most_bytes ? make_track(slices, track) : NULL;
    if (!own || !ARRAY_RESERVE(own->held, own->held_capacity, own->held_count + 1))
        return false;
    uint64_t id = slice->span.span.id;
    struct held_slice held = {*slice, .order = slices->writer->wants_inner_first ? ~id : id};
    bool is_copied = copy_details(&held, slice);
    slices->held_bytes += held.bytes;
    if (!is_copied) {
        free_held(slices, &held);
        return false;
    }
    own->held[own->held_count++] = held;
    if (has_length(slice))
        write_end(slices, slice);
    return true;
}

static int compare_held(const void *a_pointer, const void *b_pointer)
{
    const struct held_slice *a = a_pointer, *b = b_pointer;
    const struct event *a_span = &a->slice.span, *b_span = &b->slice.span;
    if (a_span->span.start_ns != b_span->span.start_ns)
        return a_span->span.start_ns < b_span->span.start_ns ? -1 : 1;
    if (a_span->time_ns != b_span->time_ns)
        return a_span->time_ns > b_span->time_ns ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static void release_from(struct slices *slices, struct track_slices *own, int64_t start_ns)
{
    size_t first = own->held_count;
    while (first && own->held[first - 1].slice.span.span.start_ns >= start_ns)
        first--;
    if (first == own->held_count)
        return;
    qsort(own->held + first, own->held_count - first, sizeof *own->held, compare_held);
    for (struct held_slice *held = own->held + first; held < own->held + own->held_count; held++) {
        slices->writer->begin(slices, &held->slice);
        if (!has_length(&held->slice))
            write_end(slices, &held->slice);
        free_held(slices, held);
    }
    own->held_count = first;
}

void slices_release(struct slices *slices, const struct track *track)
{
    struct track_slices *own = find_track(slices, track);
    if (own)
        release_from(slices, own, INT64_MIN);
}

void slices_end_track(struct slices *slices, const struct track *track)
{
    const struct flow_point *points;
    slices_release(slices, track);
    slices_take_points(slices, track, &points);
}

static bool holds_from(const struct track_slices *own, int64_t start_ns)
{
    return own && own->held_count &&
           own->held[own->held_count - 1].slice.span.span.start_ns >= start_ns;
}

void slices_close(struct slices *slices, const struct track *track, const struct event *end,
                  int64_t tid)
{
    struct open_slice *open = span_stacks_find(&slices->stacks, track, end);
    struct track_slices *own = open ? find_track(slices, track) : NULL;
    struct slice slice = {*end, tid, NULL, 0};
    if (own)
        slices_find_points(slices, track, &slice);
    bool nests = open && end->kind == EVENT_SPAN && !(end->flags & SPAN_DETACHED);
    bool is_outermost_tied = nests && !open->is_tied && holds_from(own, open->span.start_ns);
    bool is_held = nests && (open->is_tied || is_outermost_tied) && hold(slices, track, &slice);
    if (end->kind == EVENT_SPAN && !is_held) {
        slices->writer->begin(slices, &slice);
        write_end(slices, &slice);
    }
    if (is_outermost_tied)
        release_from(slices, find_track(slices, track), open->span.start_ns);
    if (slice.point_count)
        remove_points(find_track(slices, track), &slice);
    if (open)
        span_stacks_remove(&slices->stacks, track, open);
}

/* ---- Arguments ---- */

bool slice_key_is_taken(const char *key, const struct name *name, bool is_unfinished)
{
    return (name->device[0] && strcmp(key, "device") == 0) ||
           (name->symbolic && strcmp(key, "mode") == 0) ||
           (is_unfinished && (strcmp(key, "category") == 0 || strcmp(key, "unfinished") == 0 ||
                              strcmp(key, "tid") == 0));
}

const char *slice_rename_key(const char *key, char renamed[SLICE_RENAMED_KEY_BYTES])
{
    snprintf(renamed, SLICE_RENAMED_KEY_BYTES, "%s_", key);
    return renamed;
}
