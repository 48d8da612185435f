#include "analysis/diff.h"

#include <math.h>
#include <stdlib.h>

/* Reading the clock and a cache miss or two vary by this much, so a call's change below it is
 * nothing that can be measured. */
#define CALL_FLOOR_NS 100.0
#define MAX_LOG_NOISE 20.0
#define USUAL_LIMIT 0.1      /* for what is worth a mention, if the user gave none */
#define CALLS_TOLERANCE 0.02 /* in calls a step */

/* ---- A row's figures ---- */

/* With their sizes, but no sums yet. */
static struct batches step_batches(const struct diff_run *run)
{
    struct batches batches = {.count = run->step_batch_count};
    for (size_t i = 0; i < batches.count; i++)
        batches.sizes[i] = (double)(diff_run_first_step(run, i + 1) - diff_run_first_step(run, i));
    return batches;
}

/* Whether it is part of a usual step, unlike setting up or an evaluation now and then. */
static bool is_in_every_step(const struct diff_run *run, const struct diff_series *series)
{
    if (!series->by_step || series->in_steps.calls < series->whole.calls / 2)
        return false;
    size_t empty = 0;
    for (size_t i = 0; i < run->step_batch_count; i++)
        empty += !series->by_step[i].calls;
    return empty <= run->step_batch_count / 10;
}

/* Trimmed as times are, so that the extra calls of a warm-up do not count. */
static double calls_a_step(const struct diff_run *run, const struct diff_series *series)
{
    if (!is_in_every_step(run, series))
        return (double)series->whole.calls / (double)run->steps->count;
    struct batches calls = step_batches(run);
    for (size_t i = 0; i < calls.count; i++)
        calls.sums[i] = (double)series->by_step[i].calls;
    return estimate_of(&calls, &calls, LONG_BATCHES).mean;
}

static struct batches time_by_step(const struct diff_run *run, const struct diff_series *series,
                                   enum diff_measure measure)
{
    struct batches time = step_batches(run);
    for (size_t i = 0; i < time.count; i++)
        time.sums[i] = (double)series->by_step[i].ns[measure];
    return time;
}

/* A last batch that is not full joins the one before. */
static struct batches time_by_call(const struct diff_series *series, enum diff_measure measure)
{
    size_t count = series->by_call_count;
    struct batches time = {.count =
                               count - (series->by_call[count - 1].calls < series->calls_a_batch)};
    for (size_t i = 0; i < count; i++) {
        time.sums[MIN(i, time.count - 1)] += (double)series->by_call[i].ns[measure];
        time.sizes[MIN(i, time.count - 1)] += (double)series->by_call[i].calls;
    }
    return time;
}

static struct diff_figures figures_of(const struct diff *diff, const struct diff_run *run,
                                      const struct diff_series *series, bool is_per_step)
{
    return (struct diff_figures){
        .whole = series->whole,
        .plain_mean_ns = is_per_step
                             ? (double)series->in_steps.ns[DIFF_TOTAL] / (double)run->steps->count
                             : (double)series->whole.ns[DIFF_TOTAL] / (double)series->whole.calls,
        .calls_a_step = diff->has_steps ? calls_a_step(run, series) : 0,
    };
}

static void estimate_times(const struct diff *diff, struct diff_row *row,
                           const struct diff_series *const series[DIFF_SIDES],
                           enum diff_measure measure)
{
    struct batches times[DIFF_SIDES];
    for (size_t i = 0; i < DIFF_SIDES; i++)
        if (series[i])
            times[i] = row->is_per_step ? time_by_step(diff->runs[i], series[i], measure)
                                        : time_by_call(series[i], measure);
    for (size_t i = 0; i < DIFF_SIDES; i++) {
        if (!series[i])
            continue;
        const struct batches *other = series[!i] ? &times[!i] : &times[i];
        row->runs[i].time[measure] = estimate_of(&times[i], other, LONG_BATCHES);
        row->runs[i].usual_time[measure] = estimate_of(&times[i], other, SHORT_BATCHES);
    }
}

/* ---- Pairing rows ---- */

/* Either place may be NO_NAME. */
static void add_row(struct diff *diff, uint32_t in_a, uint32_t in_b)
{
    const uint32_t places[DIFF_SIDES] = {in_a, in_b};
    struct diff_row *row = &diff->rows[diff->row_count++];
    row->verdict = in_a == NO_NAME ? DIFF_NEW : in_b == NO_NAME ? DIFF_GONE : DIFF_SAME;
    row->is_per_step = diff->has_steps;
    const struct diff_series *series[DIFF_SIDES] = {0};
    for (size_t i = 0; i < DIFF_SIDES; i++) {
        const struct diff_run *run = diff->runs[i];
        if (places[i] == NO_NAME)
            continue;
        series[i] = &run->series[places[i]];
        row->category = run->names.names[places[i]].category;
        row->name = run->names.names[places[i]].name;
        row->is_per_step = row->is_per_step && is_in_every_step(run, series[i]);
    }
    for (size_t i = 0; i < DIFF_SIDES; i++)
        if (series[i])
            row->runs[i] = figures_of(diff, diff->runs[i], series[i], row->is_per_step);
    estimate_times(diff, row, series, DIFF_TOTAL);
    estimate_times(diff, row, series, DIFF_SELF);
    row->is_judged =
        row->runs[RUN_A].time[DIFF_TOTAL].freedom && row->runs[RUN_B].time[DIFF_TOTAL].freedom;
    diff->judged_count += row->is_judged;
}

static uint32_t find_in(const struct diff_run *run, const struct name *name)
{
    return name_table_find(&run->names, (struct name_key){text_of(name->category),
                                                          text_of(name->name), text_of(""), false});
}

/* A row that the other run lacks. */
struct stray {
    const char *name;
    enum diff_side side;
    uint32_t place;
};

static int compare_strays(const void *left, const void *right)
{
    const struct stray *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : COMPARE(a->side, b->side);
}

/* Two tools give one operator different categories, so a name that has one stray in each run is
 * one row. A layer's category is its direction, which must agree. */
static void add_strays(struct diff *diff, struct stray *strays, size_t count)
{
    qsort(strays, count, sizeof *strays, compare_strays);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && strcmp(strays[end].name, strays[first].name) == 0;)
            end++;
        if (end - first == 2 && strays[first].side != strays[first + 1].side &&
            !diff->runs[RUN_A]->is_by_layer) {
            add_row(diff, strays[first].place, strays[first + 1].place);
            continue;
        }
        for (const struct stray *stray = strays + first; stray < strays + end; stray++)
            add_row(diff, stray->side == RUN_A ? stray->place : NO_NAME,
                    stray->side == RUN_B ? stray->place : NO_NAME);
    }
}

static bool add_rows(struct diff *diff)
{
    size_t most = diff->runs[RUN_A]->names.count + diff->runs[RUN_B]->names.count, stray_count = 0;
    struct stray *strays = calloc(most + 1, sizeof *strays);
    diff->rows = calloc(most + 1, sizeof *diff->rows);
    if (!strays || !diff->rows) {
        free(strays);
        return false;
    }
    for (enum diff_side side = RUN_A; side < DIFF_SIDES; side++) {
        const struct name_table *names = &diff->runs[side]->names;
        for (uint32_t place = 0; place < names->count; place++) {
            uint32_t other = find_in(diff->runs[!side], &names->names[place]);
            if (other == NO_NAME)
                strays[stray_count++] = (struct stray){names->names[place].name, side, place};
            else if (side == RUN_A)
                add_row(diff, place, other);
        }
    }
    add_strays(diff, strays, stray_count);
    free(strays);
    return true;
}

/* ---- Verdicts ---- */

static double floor_ns(const struct diff_row *row)
{
    return CALL_FLOOR_NS * (row->is_per_step ? row->runs[RUN_A].calls_a_step : 1);
}

static double growth_ns(const struct diff_row *row, enum diff_measure measure)
{
    return row->runs[RUN_B].time[measure].mean - row->runs[RUN_A].time[measure].mean;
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

/* Short batches count only where they agree with the mean. */
static struct evidence evidence_of(const struct diff_row *row, enum diff_measure measure,
                                   struct noise_model *model)
{
    const struct diff_figures *a = &row->runs[RUN_A], *b = &row->runs[RUN_B];
    struct evidence mean = weigh(a->time[measure], b->time[measure], floor_ns(row), model);
    struct evidence usual =
        weigh(a->usual_time[measure], b->usual_time[measure], floor_ns(row), model);
    return !mean.direction && usual.direction * growth_ns(row, measure) > 0 ? usual : mean;
}

static void judge(const struct diff *diff, struct diff_row *row, struct noise_model *model)
{
    struct evidence of_total = evidence_of(row, DIFF_TOTAL, model);
    int total = of_total.direction, self = evidence_of(row, DIFF_SELF, model).direction;
    double total_ns = growth_ns(row, DIFF_TOTAL), self_ns = growth_ns(row, DIFF_SELF);
    /* Its own work's change may be lost in the noise of what it calls. But time that only moved
     * between it and them, as inlining moves it, is no change. */
    int direction = total ? total : self * total_ns >= fabs(self_ns) / 2 ? self : 0;
    bool is_own = self == direction || direction * self_ns >= fabs(total_ns) / 2;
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

/* From a row's own unit to the diff's. */
static double cost_factor(const struct diff *diff, const struct diff_row *row, enum diff_side side)
{
    double steps = diff->has_steps ? (double)diff->runs[side]->steps->count : 1;
    return row->is_per_step ? 1 : (double)row->runs[side].whole.calls / steps;
}

static void settle(struct diff *diff, struct diff_row *row, struct noise_model *model)
{
    const struct diff_figures *a = &row->runs[RUN_A], *b = &row->runs[RUN_B];
    double factor = cost_factor(diff, row, row->verdict == DIFF_GONE ? RUN_A : RUN_B);
    for (enum diff_measure i = 0; i < DIFF_MEASURES; i++)
        row->cost_ns[i] = growth_ns(row, i) * factor;
    if (diff_row_is_shared(row)) {
        row->change = growth_ns(row, DIFF_TOTAL) / fmax(a->time[DIFF_TOTAL].mean, 1);
        row->calls_changed = have_calls_changed(diff, row);
    }
    if (row->is_judged)
        judge(diff, row, model);
    double plain_ns = b->plain_mean_ns - a->plain_mean_ns;
    double limit = diff->has_limit ? diff->limit : USUAL_LIMIT;
    if (row->verdict == DIFF_SAME && plain_ns > fmax(limit * a->plain_mean_ns, floor_ns(row))) {
        row->verdict = DIFF_UNSURE;
        row->cost_ns[DIFF_TOTAL] = plain_ns * factor;
    }
    diff->verdict_counts[row->verdict]++;
    diff->failed_count += row->fails;
}

double diff_row_cost_ns(const struct diff_row *row)
{
    bool is_by_total = row->verdict == DIFF_SLOWER_WITHIN || row->verdict == DIFF_FASTER_WITHIN ||
                       row->verdict == DIFF_UNSURE;
    return row->cost_ns[is_by_total ? DIFF_TOTAL : DIFF_SELF];
}

static int compare_names(const void *left, const void *right)
{
    const struct diff_row *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->category, b->category);
}

static int compare_rows(const void *left, const void *right)
{
    const struct diff_row *a = left, *b = right;
    int order = COMPARE(a->verdict, b->verdict);
    order = order ? order : COMPARE(fabs(diff_row_cost_ns(b)), fabs(diff_row_cost_ns(a)));
    return order ? order : compare_names(a, b);
}

static void order_rows(struct diff_row *rows, size_t count)
{
    qsort(rows, count, sizeof *rows, compare_names);
    for (size_t i = 1; i < count; i++)
        if (strcmp(rows[i - 1].name, rows[i].name) == 0)
            rows[i - 1].has_namesake = rows[i].has_namesake = true;
    qsort(rows, count, sizeof *rows, compare_rows);
}

/* ---- The whole ---- */

/* NULL if there are too few. An epoch of one run must not be compared with a batch of the other. */
static const char *step_name(const struct diff_run *run)
{
    const struct steps *steps = run->steps;
    if (steps->count < DIFF_LEAST_BATCHES)
        return NULL;
    const char *name = steps->processes[steps->items[0].process].name;
    return strcmp(name, PYTORCH_STEP) == 0 ? NAME_OPTIMIZER_STEP : name;
}

static double step_time_ns(const struct diff_run *run)
{
    struct batches time = step_batches(run);
    for (size_t i = 0; i < run->steps->count; i++)
        time.sums[i * time.count / run->steps->count] +=
            (double)(run->steps->items[i].end_ns - run->steps->items[i].start_ns);
    return estimate_of(&time, &time, LONG_BATCHES).mean;
}

static bool is_mostly_shared(const struct diff *diff, enum diff_side side)
{
    double balance = 0;
    for (const struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++)
        balance += (double)row->runs[side].whole.ns[DIFF_SELF] * (diff_row_is_shared(row) ? 1 : -1);
    return balance >= 0;
}

static const char *find_problem(const struct diff *diff)
{
    static const struct {
        const char *no_spans, *no_layers, *incomplete;
    } of_run[DIFF_SIDES] = {
#define PROBLEMS(run)                                                               \
    {run " has no spans", run " has no layers: record it with profile_layers=true", \
     run " is missing events"}
        PROBLEMS("A"),
        PROBLEMS("B"),
    };
    for (size_t i = 0; i < DIFF_SIDES; i++) {
        const struct diff_run *run = diff->runs[i];
        if (!run->names.count)
            return run->is_by_layer ? of_run[i].no_layers : of_run[i].no_spans;
        if (run->losses->dropped || !stats_complete(run->losses))
            return of_run[i].incomplete;
    }
    if (diff->verdict_counts[DIFF_NEW] + diff->verdict_counts[DIFF_GONE] == diff->row_count)
        return "the runs have no name in common";
    if (!is_mostly_shared(diff, RUN_A) && !is_mostly_shared(diff, RUN_B))
        return "most of each run's time is in names that the other lacks";
    return diff->judged_count ? NULL : "nothing was called 3 times or more in both runs";
}

bool diff_compare(struct diff *diff)
{
    const char *a = step_name(diff->runs[RUN_A]), *b = step_name(diff->runs[RUN_B]);
    diff->has_steps = a && b && strcmp(a, b) == 0;
    for (size_t i = 0; diff->has_steps && i < DIFF_SIDES; i++)
        diff->step_ns[i] = step_time_ns(diff->runs[i]);
    struct noise_model model = {0};
    if (!add_rows(diff) || !fit_noise(diff, &model))
        return false;
    diff->shift = expm1(model.shift);
    for (size_t i = 0; i < diff->row_count; i++)
        settle(diff, &diff->rows[i], &model);
    order_rows(diff->rows, diff->row_count);
    diff->problem = find_problem(diff);
    return true;
}

void diff_free(struct diff *diff)
{
    free(diff->rows);
}
