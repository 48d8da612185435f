#include "analysis/ranks/clock_line.h"

#include <math.h>

#include "base/compiler.h"

#define MAX_DRIFT 0.01
#define UNSEEN_DRIFT 0.0005 /* assumed where the evidence allows more: the most that NTP slews */
#define ROUNDING_NS 256.0   /* of a double that holds a time since the epoch */

enum { MAX_NEWTON_STEPS = 64, BISECTIONS = 28, SAMPLES_A_SIDE = 512, EARLINESS_HALVINGS = 3 };

/* The offsets that a drift allows, and the limits that say so. Empty if low > high. */
struct slit {
    struct limit low;
    struct limit high;
};

static struct slit slit_for(const struct evidence *evidence, double drift)
{
    struct slit slit = {{.ns = -INFINITY}, {.ns = INFINITY}};
    double raise = MAX(-evidence->earliness, 0), lower = MAX(evidence->earliness, 0);
    for (size_t i = 0; i < evidence->floors.count; i++) {
        struct limit each = evidence->floors.items[i];
        if ((each.ns -= drift * each.at - each.is_mutual * raise) > slit.low.ns)
            slit.low = each;
    }
    for (size_t i = 0; i < evidence->ceilings.count; i++) {
        struct limit each = evidence->ceilings.items[i];
        if ((each.ns -= drift * each.at + each.is_mutual * lower) < slit.high.ns)
            slit.high = each;
    }
    return slit;
}

/* The first drift from `from` towards `to` that allows an offset, or NAN. The slit's width is
 * concave in the drift, so Newton's method never overshoots. */
static double first_drift(const struct evidence *evidence, double from, double to)
{
    double drift = from;
    for (int i = 0; i < MAX_NEWTON_STEPS; i++) {
        struct slit slit = slit_for(evidence, drift);
        double width = slit.high.ns - slit.low.ns, lever = slit.high.at - slit.low.at;
        if (width >= -ROUNDING_NS)
            return drift;
        if (lever * (to - from) >= 0)
            break;
        drift += width / lever;
        if ((to - drift) * (to - from) < 0)
            break;
    }
    return NAN;
}

/* ---- Contradictions ---- */

/* `side` is 1 for a floor, and -1 for a ceiling. */
static double excess(struct clock_line line, struct limit limit, int side)
{
    return side * (limit.ns - line_at(line, limit.at));
}

static void count_violations(struct clock_line line, const struct limits *limits, int side,
                             struct violations *found)
{
    for (size_t i = 0; i < limits->count; i++) {
        double ns = excess(line, limits->items[i], side);
        if (ns > ROUNDING_NS)
            *found = (struct violations){found->count + 1, found->sum + ns, MAX(found->worst, ns)};
    }
}

struct violations line_violations(struct clock_line line, const struct evidence *evidence)
{
    struct violations found = {0};
    count_violations(line, &evidence->floors, 1, &found);
    count_violations(line, &evidence->ceilings, -1, &found);
    return found;
}

/* Moves them to the front. */
static struct limits those_kept_by(struct clock_line line, struct limits limits, int side)
{
    struct limits kept = {limits.items, 0};
    for (size_t i = 0; i < limits.count; i++) {
        struct limit each = limits.items[i];
        if (excess(line, each, side) > ROUNDING_NS)
            continue;
        limits.items[i] = kept.items[kept.count];
        kept.items[kept.count++] = each;
    }
    return kept;
}

static void ease(struct clock_line line, struct limits limits, int side)
{
    for (size_t i = 0; i < limits.count; i++)
        if (excess(line, limits.items[i], side) > 0)
            limits.items[i].ns = line_at(line, limits.items[i].at);
}

static double height(struct limit limit, double drift)
{
    return limit.ns - drift * limit.at;
}

/* Puts at `place` what sorting by height would, with none higher before it. */
static void partition_at(struct limit *items, int count, int place, double drift)
{
    for (int first = 0, last = count - 1; first < last;) {
        double pivot = height(items[place], drift);
        int low = first, high = last;
        while (low <= high) {
            while (low < last && height(items[low], drift) < pivot)
                low++;
            while (high > first && height(items[high], drift) > pivot)
                high--;
            if (low > high)
                break;
            struct limit swapped = items[low];
            items[low++] = items[high];
            items[high--] = swapped;
        }
        first = high < place ? low : first;
        last = place < low ? high : last;
    }
}

static int take_samples(const struct limits *limits, struct limit *samples)
{
    size_t count = MIN(limits->count, SAMPLES_A_SIDE);
    for (size_t i = 0; i < count; i++)
        samples[i] = limits->items[i * limits->count / count];
    return (int)count;
}

static double sum_of_moments(const struct limit *items, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += items[i].at;
    return sum;
}

/* The least sum of violations, which a few false matches cannot sway however wrong they are. That
 * line has as many limits below it as there are floors. Both sides must have some. */
static struct clock_line least_violating(const struct evidence *evidence)
{
    struct limit samples[2 * SAMPLES_A_SIDE] = {0};
    int floors = take_samples(&evidence->floors, samples);
    int count = floors + take_samples(&evidence->ceilings, samples + floors);
    double balance = sum_of_moments(samples, (size_t)floors);
    double low = -MAX_DRIFT, high = MAX_DRIFT, drift = 0;
    for (int i = 0; i < BISECTIONS; i++) {
        drift = (low + high) / 2;
        partition_at(samples, count, floors, drift);
        *(sum_of_moments(samples, (size_t)floors) > balance ? &high : &low) = drift;
    }
    return (struct clock_line){height(samples[floors], drift), drift};
}

/* ---- Fitting ---- */

/* False if no line passes. Sparse evidence allows wild drifts, so the least one bounds the choice.
 */
static bool find_middle(const struct evidence *evidence, struct clock_line *line)
{
    double least = first_drift(evidence, -MAX_DRIFT, MAX_DRIFT);
    double most = first_drift(evidence, MAX_DRIFT, -MAX_DRIFT);
    if (isnan(least) || isnan(most))
        return false;
    double middle = (least + most) / 2;
    line->drift = least > 0 ? MIN(middle, 2 * least) : most < 0 ? MAX(middle, 2 * most) : 0;
    struct slit slit = slit_for(evidence, line->drift);
    line->offset = isinf(slit.low.ns)    ? slit.high.ns
                   : isinf(slit.high.ns) ? slit.low.ns
                                         : (slit.low.ns + slit.high.ns) / 2;
    return true;
}

/* Earliness is only a hint as to where in the slit the truth is, so it gives way. */
static bool find_likeliest(struct evidence evidence, struct clock_line *line)
{
    for (int i = 0; i < EARLINESS_HALVINGS && evidence.earliness != 0; i++) {
        if (find_middle(&evidence, line))
            return true;
        evidence.earliness /= 2;
    }
    evidence.earliness = 0;
    return find_middle(&evidence, line);
}

struct clock_line line_fit(const struct evidence *evidence)
{
    struct clock_line none = {0, 0}, line;
    struct violations unmoved = line_violations(none, evidence);
    if (!unmoved.count)
        return none;
    if (find_likeliest(*evidence, &line))
        return line;
    line = least_violating(evidence);
    if (!violations_are_far_fewer(line_violations(line, evidence), unmoved))
        return none;
    struct evidence rest = {those_kept_by(line, evidence->floors, 1),
                            those_kept_by(line, evidence->ceilings, -1), evidence->earliness};
    if (2 * rest.floors.count > evidence->floors.count &&
        2 * rest.ceilings.count > evidence->ceilings.count)
        find_likeliest(rest, &line);
    return line;
}

struct clock_line line_along(const struct evidence *evidence)
{
    bool has_floors = evidence->floors.count > evidence->ceilings.count;
    const struct limits *limits = has_floors ? &evidence->floors : &evidence->ceilings;
    double middle = sum_of_moments(limits->items, limits->count) / (double)limits->count;
    double low = -UNSEEN_DRIFT, high = UNSEEN_DRIFT;
    struct evidence plain = {evidence->floors, evidence->ceilings, 0};
    struct clock_line line = {0, 0};
    for (int i = 0; i < BISECTIONS; i++) {
        line.drift = (low + high) / 2;
        struct slit slit = slit_for(&plain, line.drift);
        struct limit touched = has_floors ? slit.low : slit.high;
        line.offset = touched.ns;
        if (touched.at == middle)
            break;
        *((touched.at > middle) == has_floors ? &low : &high) = line.drift;
    }
    return line;
}

static struct clock_line line_through(double from, double from_ns, double to, double to_ns)
{
    double drift = isinf(from_ns) ? 0 : (to_ns - from_ns) / MAX(to - from, 1);
    return (struct clock_line){from_ns - drift * from, drift};
}

/* Past the evidence, the steepest and the flattest lines are the outermost. Within it, the edge of
 * all lines curves inwards from the chord. */
struct clock_band line_band(struct clock_line line, const struct evidence *evidence, double from,
                            double to)
{
    ease(line, evidence->floors, 1);
    ease(line, evidence->ceilings, -1);
    struct evidence plain = {evidence->floors, evidence->ceilings, 0};
    /* Sparse evidence may have led to a wild drift, so those around none count too. */
    double lowest = MIN(line.drift, 0) - UNSEEN_DRIFT, highest = MAX(line.drift, 0) + UNSEEN_DRIFT;
    double least = fmin(first_drift(&plain, lowest, line.drift), line.drift);
    double most = fmax(first_drift(&plain, highest, line.drift), line.drift);
    struct slit flat = slit_for(&plain, least), steep = slit_for(&plain, most);
    return (struct clock_band){
        line_through(from, steep.low.ns + most * from, to, flat.low.ns + least * to),
        line_through(from, flat.high.ns + least * from, to, steep.high.ns + most * to)};
}
