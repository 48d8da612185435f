/* Tracks for the async spans of one category. Those of one group share a lane while any of them
 * is open, so that they nest, and unrelated ones never do. */
#pragma once

#include "event/stream.h"

enum { CHROME_MAX_LANES = 4096 };

/* All zero is none. */
struct chrome_lanes {
    size_t count;
    struct chrome_lane {
        struct track *track;
        uint64_t group;
        uint16_t next;
    } lanes[CHROME_MAX_LANES];
    size_t idle_count;
    uint16_t idle[CHROME_MAX_LANES];
    uint16_t by_group[CHROME_MAX_LANES]; /* chains of busy lanes, each as its number plus 1 */
    uint32_t made;                       /* in the whole file */
};

/* The number of the lane for a span that is about to begin. CHROME_MAX_LANES if there is none. */
size_t chrome_lanes_choose(struct chrome_lanes *lanes, struct stream *stream, const char *name,
                           uint64_t group);

/* Call when a lane's last open span has ended. */
void chrome_lanes_release(struct chrome_lanes *lanes, size_t lane);

/* Ends the idle tracks, and starts again with none. Returns the room for open spans that they had.
 */
size_t chrome_lanes_finish(struct chrome_lanes *lanes, struct stream *stream);
