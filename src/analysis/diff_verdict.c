#include "analysis/diff_verdict.h"

#include <math.h>
#include <stdlib.h>

/* Reading the clock and a cache miss or two vary by this much, so a call's change below it is
 * nothing that can be measured. */
#define CALL_FLOOR_NS 100.0
#define CONTENDED_STRETCH 1.5 /* of a run over its fastest batches */
#define TIME_SLICE_NS 3000000
#define MAX_LOG_NOISE 20.0
#define USUAL_LIMIT 0.1      /* for what is worth a mention, if the user gave none */
#define CALLS_TOLERANCE 0.02 /* in calls a step */

static double floor_ns(const struct diff_row *row)
{
    return CALL_FLOOR_NS * (row->is_per_step ? row->runs[RUN_A].calls_a_step : 1);
}

static double growth_ns(const struct diff_row *row, enum diff_measure measure)
{
    return row->runs[RUN_B].time[measure].mean - row->runs[RUN_A].time[measure].mean;
}

/* From a row's own unit to the diff's. */
static double cost_factor(const struct diff *diff, const struct diff_row *row, enum diff_side side)
{
    double steps = diff->has_steps ? (double)diff->runs[side]->steps->count : 1;
    return row->is_per_step ? 1 : (double)row->runs[side].whole.calls / steps;
}

static bool fit_noise(const struct diff *diff, struct noise_model *model)
{
    double *ratios = calloc(diff->judged_count + 1, sizeof *ratios);
    double spreads[DIFF_SIDES] = {0}, weights[DIFF_SIDES] = {1, 1};
    size_t count = 0;
    if (!ratios)
        return false;
    for (const struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++) {
        if (!row->is_judged || row->runs[RUN_A].usual_time[DIFF_SELF].mean <= floor_ns(row))
            continue;
        ratios[count++] = log_ratio(row->runs[RUN_A].usual_time[DIFF_SELF],
                                    row->runs[RUN_B].usual_time[DIFF_SELF], floor_ns(row));
        for (size_t i = 0; i < DIFF_SIDES; i++) {
            double weight = (double)row->runs[i].whole.ns[DIFF_SELF];
            spreads[i] += weight * row->runs[i].time[DIFF_SELF].spread;
            weights[i] += weight;
            double factor = cost_factor(diff, row, i);
            model->time_ns[i] += factor * row->runs[i].time[DIFF_SELF].mean;
            model->fastest_ns[i] += factor * row->runs[i].usual_time[DIFF_SELF].fastest;
        }
    }
    model->comparisons = diff->judged_count * DIFF_MEASURES * BATCH_LENGTHS;
    noise_model_fit(model, ratios, count,
                    fmax(spreads[RUN_A] / weights[RUN_A], spreads[RUN_B] / weights[RUN_B]));
    free(ratios);
    return true;
}

struct evidence {
    int direction; /* 1 if the mean grew past the noise, -1 if it fell so, or else 0 */
    double noise;  /* as in a row */
};

static struct evidence weigh(struct estimate a, struct estimate b, double floor,
                             struct noise_model *model)
{
    double noise = fmin(noise_of(model, a, b, floor), MAX_LOG_NOISE);
    double rise_ns = fmax(expm1(noise + fmax(model->machine, 0)) * (a.mean + floor), floor);
    double fall_ns = fmax(expm1(noise - fmin(model->machine, 0)) * (b.mean + floor), floor);
    return (struct evidence){(b.mean - a.mean > rise_ns) - (a.mean - b.mean > fall_ns),
                             rise_ns / fmax(a.mean, 1)};
}

/* How many times as long a run's other rows took as they would have at their fastest. */
static double stretch_of_others(const struct diff *diff, const struct diff_row *row,
                                enum diff_side side, const struct noise_model *model)
{
    const struct diff_figures *own = &row->runs[side];
    double factor = cost_factor(diff, row, side);
    double time_ns = model->time_ns[side] - factor * own->time[DIFF_SELF].mean;
    double fastest_ns = model->fastest_ns[side] - factor * own->usual_time[DIFF_SELF].fastest;
    return fmax(time_ns / fmax(fastest_ns, CALL_FLOOR_NS), 1);
}

/* Sharing a processor stretches long spans and spares short ones, so the middle row does not show
 * it. But it spares a row's fastest batch too, unless no call is short enough to escape. */
static bool may_be_contention(const struct diff *diff, const struct diff_row *row,
                              enum diff_measure measure, int direction,
                              const struct noise_model *model)
{
    enum diff_side side = direction > 0 ? RUN_B : RUN_A;
    double stretch = stretch_of_others(diff, row, side, model);
    if (stretch < CONTENDED_STRETCH)
        return false;
    const struct diff_figures *slow = &row->runs[side], *fast = &row->runs[!side];
    double machine = fmax(direction * model->machine, 0), floor = floor_ns(row);
    if (fast->whole.ns[measure] / fast->whole.calls > TIME_SLICE_NS)
        machine += fmax(log(stretch / stretch_of_others(diff, row, !side, model)), 0);
    double of_mean = log_ratio(fast->time[measure], slow->time[measure], floor) - machine;
    double of_fastest = log((slow->usual_time[measure].fastest + floor) /
                            (fast->usual_time[measure].fastest + floor));
    return of_mean <= 0 || of_fastest - machine < fmin(of_mean / 2, log(CONTENDED_STRETCH));
}

static struct evidence evidence_of(const struct diff *diff, const struct diff_row *row,
                                   enum diff_measure measure, struct noise_model *model)
{
    const struct diff_figures *a = &row->runs[RUN_A], *b = &row->runs[RUN_B];
    struct evidence best = weigh(a->time[measure], b->time[measure], floor_ns(row), model);
    struct evidence usual =
        weigh(a->usual_time[measure], b->usual_time[measure], floor_ns(row), model);
    if (!best.direction && usual.direction * growth_ns(row, measure) > 0)
        best = usual; /* short batches count only where they agree with the mean */
    if (best.direction && may_be_contention(diff, row, measure, best.direction, model))
        return (struct evidence){0, fmax(best.noise, row->change)};
    return best;
}

static void judge(const struct diff *diff, struct diff_row *row, struct noise_model *model)
{
    struct evidence of_total = evidence_of(diff, row, DIFF_TOTAL, model);
    int total = of_total.direction, self = evidence_of(diff, row, DIFF_SELF, model).direction;
    double total_ns = growth_ns(row, DIFF_TOTAL), self_ns = growth_ns(row, DIFF_SELF);
    /* Its own work's change may be lost in the noise of what it calls. But time that only moved
     * between it and them, as inlining moves it, is no change. */
    int direction = total ? total : self * total_ns >= fabs(self_ns) / 2 ? self : 0;
    double least_own_share = self == direction ? 0.1 : 0.5;
    bool is_own = direction * self_ns >= least_own_share * fabs(total_ns);
    if (direction > 0)
        row->verdict = is_own ? DIFF_SLOWER : DIFF_SLOWER_WITHIN;
    else if (direction < 0)
        row->verdict = is_own ? DIFF_FASTER : DIFF_FASTER_WITHIN;
    row->noise = of_total.noise;
    row->fails = diff->has_limit && total > 0 && row->change > diff->limit;
}

/* Counts of runs with unlike numbers of steps are no change if they agree either way. */
static bool have_calls_changed(const struct diff *diff, const struct diff_row *row)
{
    const struct diff_figures *a = &row->runs[RUN_A], *b = &row->runs[RUN_B];
    if (!row->is_per_step && a->whole.calls == b->whole.calls)
        return false;
    return !diff->has_steps ||
           fabs(b->calls_a_step - a->calls_a_step) > CALLS_TOLERANCE * a->calls_a_step;
}

static void compare_row(const struct diff *diff, struct diff_row *row, struct noise_model *model)
{
    const struct diff_figures *a = &row->runs[RUN_A];
    double factor = cost_factor(diff, row, row->verdict == DIFF_GONE ? RUN_A : RUN_B);
    for (enum diff_measure i = 0; i < DIFF_MEASURES; i++)
        row->cost_ns[i] = growth_ns(row, i) * factor;
    if (diff_row_is_shared(row)) {
        row->change = growth_ns(row, DIFF_TOTAL) / fmax(a->time[DIFF_TOTAL].mean, 1);
        row->calls_changed = have_calls_changed(diff, row);
    }
    if (row->is_judged)
        judge(diff, row, model);
}

/* `culprits_ns` is the cost of all that is new, or slower in its own work. Where the processor was
 * shared, a parent that they leave unexplained has most likely only waited for it. */
static void settle(struct diff *diff, struct diff_row *row, const struct noise_model *model,
                   double culprits_ns)
{
    const struct diff_figures *a = &row->runs[RUN_A], *b = &row->runs[RUN_B];
    if (row->verdict == DIFF_SLOWER_WITHIN && culprits_ns < row->cost_ns[DIFF_TOTAL] / 4 &&
        stretch_of_others(diff, row, RUN_B, model) >= CONTENDED_STRETCH) {
        row->verdict = DIFF_SAME;
        row->fails = false;
        row->noise = fmax(row->noise, row->change);
    }
    double plain_ns = b->plain_mean_ns - a->plain_mean_ns;
    double limit = diff->has_limit ? diff->limit : USUAL_LIMIT;
    if (row->verdict == DIFF_SAME && plain_ns > fmax(limit * a->plain_mean_ns, floor_ns(row))) {
        row->verdict = DIFF_UNSURE;
        row->cost_ns[DIFF_TOTAL] = plain_ns * cost_factor(diff, row, RUN_B);
    }
    diff->verdict_counts[row->verdict]++;
    diff->failed_count += row->fails;
}

bool diff_judge(struct diff *diff)
{
    struct noise_model model = {0};
    if (!fit_noise(diff, &model))
        return false;
    diff->shift = expm1(model.shift);
    double culprits_ns = 0;
    for (struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++) {
        compare_row(diff, row, &model);
        if (row->verdict == DIFF_SLOWER || row->verdict == DIFF_NEW)
            culprits_ns += row->cost_ns[DIFF_SELF];
    }
    for (size_t i = 0; i < diff->row_count; i++)
        settle(diff, &diff->rows[i], &model, culprits_ns);
    return true;
}
