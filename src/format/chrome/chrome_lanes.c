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

/* The link that leads to a group's busy lane, or else the 0 that ends its chain. */
static uint16_t *link_to(struct chrome_lanes *lanes, uint64_t group)
{
    uint16_t *link = &lanes->by_group[group % COUNT_OF(lanes->by_group)];
    while (*link && lanes->lanes[*link - 1].group != group)
        link = &lanes->lanes[*link - 1].next;
    return link;
}

size_t chrome_lanes_choose(struct chrome_lanes *lanes, struct stream *stream, const char *name,
                           uint64_t group)
{
    uint16_t *link = link_to(lanes, group);
    if (*link)
        return *link - 1U;
    size_t lane =
        lanes->idle_count ? lanes->idle[--lanes->idle_count] : add_lane(lanes, stream, name);
    if (lane < CHROME_MAX_LANES) {
        lanes->lanes[lane].group = group;
        lanes->lanes[lane].next = 0;
        *link = (uint16_t)(lane + 1);
    }
    return lane;
}

void chrome_lanes_release(struct chrome_lanes *lanes, size_t lane)
{
    uint16_t *link = link_to(lanes, lanes->lanes[lane].group);
    if (*link != lane + 1)
        return;
    *link = lanes->lanes[lane].next;
    lanes->idle[lanes->idle_count++] = (uint16_t)lane;
}

size_t chrome_lanes_finish(struct chrome_lanes *lanes, struct stream *stream)
{
    size_t room = 0;
    for (size_t i = 0; i < lanes->count; i++) {
        chrome_lanes_release(lanes, i);
        struct track *track = lanes->lanes[i].track;
        if (!track->open_count) {
            room += track->open_capacity;
            stream_end_track(stream, track);
        }
    }
    lanes->count = lanes->idle_count = 0;
    return room;
}
