#include "analysis/activity.h"

#include <string.h>

#include "base/compiler.h"

static bool reaches(unsigned shift, int64_t from_ns, int64_t to_ns)
{
    return (to_ns >> shift) - (from_ns >> shift) < ACTIVITY_SLICES;
}

static unsigned shift_for(int64_t from_ns, int64_t to_ns)
{
    unsigned shift = 0;
    while (!reaches(shift, from_ns, to_ns))
        shift++;
    return shift;
}

static void coarsen(struct activity *activity, unsigned shift)
{

    double merged[ACTIVITY_SLICES] = {0};
    int64_t first = activity->from_ns >> activity->shift;
    for (int64_t i = 0; i <= (activity->to_ns >> activity->shift) - first; i++)
        merged[((first + i) >> (shift - activity->shift)) % ACTIVITY_SLICES] +=
            activity_busy_ns(activity, first + i);
    memcpy(activity->busy_ns, merged, sizeof merged);
    activity->shift = shift;
}

void activity_add(struct activity *activity, int64_t from_ns, int64_t to_ns)
{
    if (from_ns >= to_ns)
        return;
    int64_t lowest_ns = activity->is_used ? MIN(activity->from_ns, from_ns) : from_ns;
    int64_t highest_ns = MAX(activity->to_ns, to_ns);
    if (!reaches(activity->shift, lowest_ns, highest_ns))
        coarsen(activity, shift_for(lowest_ns, highest_ns));
    activity->is_used = true;
    activity->from_ns = lowest_ns;
    activity->to_ns = highest_ns;

    int64_t slice_ns = (int64_t)1 << activity->shift;
    while (from_ns < to_ns) {
        int64_t part_ns = MIN(to_ns - from_ns, slice_ns - (from_ns & (slice_ns - 1)));
        activity->busy_ns[(from_ns >> activity->shift) % ACTIVITY_SLICES] += (double)part_ns;
        from_ns += part_ns;
    }
}
