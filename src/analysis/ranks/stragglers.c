/* Tells a pattern from noise. Some rank is last every time, and on a busy machine by a lot; a
 * straggler is late by enough to matter, many times over, and far more than the other ranks are. */
#include <math.h>
#include <stdlib.h>

#include "analysis/ranks/study.h"

enum {
    REPEATS = 3,       /* a delay counts for no more than the third greatest of one rank */
    LEAST_PERCENT = 5, /* of the rank's time */

    /* It must be later than the others' mean by a factor of LEAST_FACTOR + DOUBT / times late. */
    LEAST_FACTOR = 4,
    DOUBT = 36,
};

static const double greatest_chance = 0.01; /* that all its delays would fall to one rank */
static const double alike = 0.8;

struct greatest {
    int64_t values[REPEATS]; /* the greatest first */
};

struct suspect {
    uint32_t row;
    double late_ns;
    double times; /* of lateness, where small ones count for little */
    double elapsed_ns;
    bool is_regular; /* its greatest delays are alike, as noise seldom is */
};

static void offer(struct greatest *greatest, int64_t value)
{
    for (size_t i = 0; i < REPEATS; i++) {
        int64_t held = greatest->values[i];
        greatest->values[i] = MAX(held, value);
        value = MIN(held, value);
    }
}

/* Calls `visit` with each of the rank's latenesses, and the time since its entry before. */
static void visit_arrivals(const struct study *study, uint32_t row,
                           void (*visit)(void *context, int64_t late_ns, int64_t gap_ns),
                           void *context)
{
    for (size_t i = study->ranks[row].first_process; i < study->ranks[row].end_process; i++) {
        const struct rank_process *process = &study->set->processes[i];
        for (size_t at = 1; at < process->collective_count; at++)
            visit(context, study->processes[i].arrivals[at].late_ns,
                  process->collectives[at].enter_ns - process->collectives[at - 1].enter_ns);
    }
}

struct measure {
    struct greatest lates;
    struct greatest gaps;
    int64_t late_limit_ns; /* the same for all ranks */
    double late_ns;
    double squares;
    double elapsed_ns;
};

static void find_limits(void *context, int64_t late_ns, int64_t gap_ns)
{
    struct measure *measure = context;
    offer(&measure->lates, late_ns);
    offer(&measure->gaps, gap_ns);
}

static void sum_within_limits(void *context, int64_t late_ns, int64_t gap_ns)
{
    struct measure *measure = context;
    double counted_ns = (double)MIN(late_ns, measure->late_limit_ns);
    measure->late_ns += counted_ns;
    measure->squares += counted_ns * counted_ns;
    measure->elapsed_ns += (double)MIN(gap_ns, measure->gaps.values[REPEATS - 1]);
}

static struct suspect weigh(const struct study *study, uint32_t row, struct measure measure)
{
    visit_arrivals(study, row, sum_within_limits, &measure);
    const int64_t *lates = measure.lates.values;
    return (struct suspect){
        row, measure.late_ns, measure.late_ns * measure.late_ns / MAX(measure.squares, 1),
        measure.elapsed_ns, (double)lates[REPEATS - 1] > alike * (double)lates[0]};
}

static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    int order = COMPARE(b->late_ns, a->late_ns);
    return order ? order : COMPARE(a->row, b->row);
}

/* `place` is how many are later still. */
static bool stands_out(const struct suspect *suspect, size_t place, size_t count, double rest_ns)
{
    if (suspect->times < REPEATS - 0.5 ||
        suspect->late_ns * 100 < suspect->elapsed_ns * LEAST_PERCENT)
        return false;
    double chance = pow((double)(place + 1) / (double)count, suspect->times - 1);
    double factor = LEAST_FACTOR + DOUBT / suspect->times;
    /* Ranks that share cores take turns, which can make the same half of them late for long. */
    if (place && 4 * place >= count)
        factor *= LEAST_FACTOR;
    return (chance <= greatest_chance || suspect->is_regular) &&
           suspect->late_ns >= factor * rest_ns / (double)(count - place - 1);
}

static void judge(struct ranks_report *report, struct suspect *suspects, size_t count)
{
    qsort(suspects, count, sizeof *suspects, compare_suspects);
    double rest_ns = 0;
    for (size_t place = count; place--;) {
        if (!report->straggler_count && place < count / 2 &&
            stands_out(&suspects[place], place, count, rest_ns))
            report->straggler_count = place + 1;
        report->rows[suspects[place].row].is_straggler = report->straggler_count > 0;
        rest_ns += suspects[place].late_ns;
    }
}

bool find_stragglers(struct study *study)
{
    struct ranks_report *report = study->report;
    struct measure *measures = calloc(report->row_count + 1, sizeof *measures);
    struct suspect *suspects = calloc(report->row_count + 1, sizeof *suspects);
    bool ok = measures && suspects;
    int64_t limit_ns = 0;
    size_t count = 0;
    for (uint32_t row = 0; ok && row < report->row_count; row++) {
        visit_arrivals(study, row, find_limits, &measures[row]);
        study->ranks[row].usual_limit_ns = measures[row].lates.values[REPEATS - 1];
        limit_ns = MAX(limit_ns, study->ranks[row].usual_limit_ns);
    }
    for (uint32_t row = 0; ok && row < report->row_count; row++) {
        measures[row].late_limit_ns = limit_ns;
        if (report->rows[row].collective_count)
            suspects[count++] = weigh(study, row, measures[row]);
    }
    if (ok)
        judge(report, suspects, count);
    free(measures);
    free(suspects);
    return ok;
}
