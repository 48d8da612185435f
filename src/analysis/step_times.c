#include "analysis/step_times.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/saturate.h"

enum { FEWEST_FOR_OUTLIERS = 3, FEWEST_FOR_DRIFT = 20, OUTLIER_DEVIATIONS = 6 };

static const struct stepping_process *longest_stepping(const struct steps *steps)
{
    const struct stepping_process *best = NULL;
    int64_t best_ns = -1;
    for (size_t i = 0; i < steps->process_count; i++) {
        const struct stepping_process *process = &steps->processes[i];
        int64_t total_ns = 0;
        for (size_t at = 0; at < process->count; at++)
            saturating_add(&total_ns, step_duration_ns(&steps->items[process->first + at]));
        if (process->count && total_ns > best_ns) {
            best = process;
            best_ns = total_ns;
        }
    }
    return best;
}

static bool steps_alike(const struct stepping_process *process, const struct stepping_process *lead)
{
    return process->count && strcmp(process->name, lead->name) == 0 &&
           strcmp(process->category, lead->category) == 0;
}

/* Each of a process's ONNX Runtime sessions is a stream. */
static bool repeats_a_process(const struct steps *steps, const struct stepping_process *guest,
                              const struct stepping_process *lead)
{
    for (const struct stepping_process *each = steps->processes; guest->is_guest && each < guest;
         each++)
        if (each->pid == guest->pid && strcmp(each->host, guest->host) == 0 &&
            steps_alike(each, lead))
            return true;
    return false;
}

static int compare_durations(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* By nearest rank, as in the table. */
static int64_t sort_for_median(int64_t *durations, size_t count)
{
    qsort(durations, count, sizeof *durations, compare_durations);
    return durations[(count - 1) / 2];
}

static int64_t median_of(const struct step *steps, size_t count, int64_t *scratch)
{
    for (size_t i = 0; i < count; i++)
        scratch[i] = step_duration_ns(&steps[i]);
    return sort_for_median(scratch, count);
}

/* Half as long again as the median, and far beyond the median deviation from it, so that steps
 * which always vary widely have no outliers. It overwrites the durations. */
static int64_t outlier_limit_ns(int64_t *durations, size_t count, int64_t median_ns)
{
    if (count < FEWEST_FOR_OUTLIERS)
        return INT64_MAX;
    for (size_t i = 0; i < count; i++)
        durations[i] = imaxabs(durations[i] - median_ns);
    int64_t deviation_ns = MIN(sort_for_median(durations, count), INT64_MAX / OUTLIER_DEVIATIONS);
    saturating_add(&median_ns, MAX(median_ns / 2, deviation_ns * OUTLIER_DEVIATIONS));
    return median_ns;
}

static void keep_slower(const struct step **slowest, const struct step *step)
{
    if (!*slowest || step_duration_ns(step) > step_duration_ns(*slowest))
        *slowest = step;
}

/* Returns how many of a process's steps are warm-up. */
static size_t judge(struct step_times *times, const struct step *steps, size_t count)
{
    size_t warm_up = 0;
    while (warm_up < count && step_duration_ns(&steps[warm_up]) > times->outlier_above_ns)
        warm_up++;
    if (warm_up * 2 >= count) /* it never got quicker */
        warm_up = 0;
    times->warm_up_count = MAX(times->warm_up_count, warm_up);
    times->later_count += count - warm_up;
    for (size_t i = 0; i < warm_up; i++)
        keep_slower(&times->slowest_warm_up, &steps[i]);
    for (size_t i = warm_up; i < count; i++) {
        int64_t duration_ns = step_duration_ns(&steps[i]);
        times->min_ns = MIN(times->min_ns, duration_ns);
        times->max_ns = MAX(times->max_ns, duration_ns);
        if (duration_ns > times->outlier_above_ns) {
            times->outlier_count++;
            saturating_add(&times->outlier_excess_ns, duration_ns - times->median_ns);
            keep_slower(&times->slowest_outlier, &steps[i]);
        }
    }
    return warm_up;
}

static void add_to_point(struct step_point *point, const struct step *step,
                         const struct step_figures *figures)
{
    int64_t duration_ns = step_duration_ns(step);
    if (!point->count++)
        *point = (struct step_point){step->number, step->number, .count = 1, .min_ns = INT64_MAX};
    point->first = MIN(point->first, step->number);
    point->last = MAX(point->last, step->number);
    point->min_ns = MIN(point->min_ns, duration_ns);
    point->max_ns = MAX(point->max_ns, duration_ns);
    saturating_add(&point->total_ns, duration_ns);
    if (figures) {
        saturating_add(&point->forward_ns, figures->forward_ns);
        saturating_add(&point->backward_ns, figures->backward_ns);
    }
}

bool step_times_find(struct step_times *times, const struct steps *steps,
                     const struct step_figures *figures)
{
    *times = (struct step_times){.min_ns = INT64_MAX};
    const struct stepping_process *lead = longest_stepping(steps);
    if (!lead)
        return true;
    int64_t *durations = calloc(steps->count, sizeof *durations);
    if (!durations)
        return false;
    const struct stepping_process *processes_end = steps->processes + steps->process_count;
    int64_t lowest = INT64_MAX, highest = 0;
    for (const struct stepping_process *each = steps->processes; each < processes_end; each++) {
        if (!steps_alike(each, lead))
            continue;
        times->process_count += !repeats_a_process(steps, each, lead);
        for (size_t i = each->first; i < each->first + each->count; i++) {
            durations[times->count++] = step_duration_ns(&steps->items[i]);
            saturating_add(&times->total_ns, step_duration_ns(&steps->items[i]));
            lowest = MIN(lowest, steps->items[i].number);
            highest = MAX(highest, steps->items[i].number);
        }
    }
    times->median_ns = sort_for_median(durations, times->count);
    times->outlier_above_ns = outlier_limit_ns(durations, times->count, times->median_ns);

    int64_t numbers_a_point = (highest - lowest) / STEP_TIMES_MAX_POINTS + 1;
    times->point_count = (size_t)((highest - lowest) / numbers_a_point) + 1;
    for (const struct stepping_process *each = steps->processes; each < processes_end; each++) {
        if (!steps_alike(each, lead))
            continue;
        const struct step *own = steps->items + each->first;
        for (size_t i = 0; i < each->count; i++)
            add_to_point(&times->points[(own[i].number - lowest) / numbers_a_point], &own[i],
                         figures ? &figures[each->first + i] : NULL);
        size_t warm_up = judge(times, own, each->count), quarter = (each->count - warm_up) / 4;
        if (each == lead && each->count - warm_up >= FEWEST_FOR_DRIFT) {
            times->early_median_ns = median_of(own + warm_up, quarter, durations);
            times->late_median_ns = median_of(own + each->count - quarter, quarter, durations);
        }
    }
    free(durations);
    return true;
}
