#include "format/chrome/chrome_lanes.h"

#include "format/chrome/chrome_trace.h"

/* Far from real tids and from those of our writer's lanes, and one that viewers can hold. */
enum { FIRST_TID = 0x70000000, TIDS = 0x0fffffff };

static size_t add_lane(struct chrome_lanes *lanes, struct stream *stream, const char *name)
{
    uint32_t number = lanes->made++ % TIDS;
    struct track *track = lanes->count < CHROME_MAX_LANES
                              ? stream_add_track(stream, CHROME_MAX_THREADS + 1 + (uint64_t)number,
                                                 FIRST_TID + (int64_t)number)
                              : NULL;
    if (!track)
        return CHROME_MAX_LANES;
    stream_name_track(stream, track, text_of(name));
    lanes->lanes[lanes->count].track = track;
    return lanes->count++;
}

size_t chrome_lanes_choose(struct chrome_lanes *lanes, struct stream *stream, const char *name,
                           uint64_t group)
{
    uint16_t *guess = &lanes->by_group[group % COUNT_OF(lanes->by_group)];
    if (*guess < lanes->count && lanes->lanes[*guess].group == group &&
        lanes->lanes[*guess].track->open_count)
        return *guess;
    size_t lane =
        lanes->idle_count ? lanes->idle[--lanes->idle_count] : add_lane(lanes, stream, name);
    if (lane < CHROME_MAX_LANES) {
        lanes->lanes[lane].group = group;
        *guess = (uint16_t)lane;
    }
    return lane;
}

void chrome_lanes_release(struct chrome_lanes *lanes, size_t lane)
{
    if (lanes->idle_count < lanes->count)
        lanes->idle[lanes->idle_count++] = (uint16_t)lane;
}

void chrome_lanes_finish(struct chrome_lanes *lanes, struct stream *stream)
{
    for (size_t i = 0; i < lanes->count; i++)
        if (!lanes->lanes[i].track->open_count)
            stream_end_track(stream, lanes->lanes[i].track);
    lanes->count = lanes->idle_count = 0;
}
