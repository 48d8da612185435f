/* Each rank's lateness by step, or with no steps by time, in a grid of bounded size. */
#include "analysis/ranks/study.h"
#include "analysis/saturate.h"

static void find_extent(const struct study *study, struct rank_heat *heat)
{
    int64_t first_step = INT64_MAX, last_step = 0, first_ns = INT64_MAX, last_ns = 0;
    for (size_t i = 0; i < study->set->process_count; i++) {
        const struct rank_process *process = &study->set->processes[i];
        if (!process->collective_count)
            continue;
        first_ns = MIN(first_ns, process->collectives[0].enter_ns);
        last_ns = MAX(last_ns, process->collectives[process->collective_count - 1].enter_ns);
        for (size_t at = 0; at < process->step_count; at++) {
            first_step = MIN(first_step, process->steps[at].number);
            last_step = MAX(last_step, process->steps[at].number);
        }
        if (process->step_count)
            heat->period_ns =
                MAX(heat->period_ns, process->shares.total_ns / (int64_t)process->step_count);
    }
    heat->has_steps = first_step <= last_step;
    heat->first = heat->has_steps ? first_step : first_ns;
    heat->last = heat->has_steps ? last_step : last_ns;

    /* Slices of time that are finer than the collectives would show stripes. */
    int64_t columns = RANKS_HEAT_COLUMNS;
    if (!heat->has_steps)
        columns = MIN(columns, MAX(study->report->rows[0].collective_count / 2, 1));
    heat->column_width = (heat->last - heat->first) / columns + 1;
    heat->column_count = (size_t)((heat->last - heat->first) / heat->column_width) + 1;
    if (!heat->has_steps)
        heat->period_ns = heat->column_width;
}

/* Over the time that it took to build up. In its last column alone, it would leave gaps in the row
 * of a rank that is always late, as soon as a step is longer than a column. */
static void spread(const struct rank_heat *heat, int64_t entry_ns, int64_t late_ns, int64_t *sums)
{
    int64_t to_ns = entry_ns - heat->first, from_ns = MAX(to_ns - late_ns, 0);
    while (from_ns < to_ns) {
        int64_t column = from_ns / heat->column_width;
        int64_t part_ns = MIN(to_ns - from_ns, heat->column_width - from_ns % heat->column_width);
        saturating_add(&sums[column], part_ns);
        from_ns += part_ns;
    }
}

static void add_rank(const struct study *study, size_t row, struct rank_heat *heat)
{
    int64_t sums[RANKS_HEAT_COLUMNS] = {0};
    for (size_t i = study->ranks[row].first_process; i < study->ranks[row].end_process; i++) {
        const struct rank_process *process = &study->set->processes[i];
        for (size_t at = 0; at < process->collective_count; at++) {
            int64_t time_ns = process->collectives[at].enter_ns;
            int64_t late_ns = study->processes[i].arrivals[at].late_ns;
            int64_t step = step_at(process, time_ns);
            if (!heat->has_steps)
                spread(heat, time_ns, late_ns, sums);
            else if (step != NO_STEP)
                saturating_add(&sums[(step - heat->first) / heat->column_width], late_ns);
        }
    }
    int64_t *cells = heat->late_ns[row / heat->ranks_a_row];
    for (size_t i = 0; i < heat->column_count; i++) {
        int64_t beyond = heat->last - heat->first - (int64_t)i * heat->column_width;
        int64_t steps = heat->has_steps ? MIN(heat->column_width - 1, beyond) + 1 : 1;
        cells[i] = MAX(cells[i], sums[i] / steps);
    }
}

void find_heat(struct study *study)
{
    struct ranks_report *report = study->report;
    struct rank_heat *heat = &report->heat;
    if (!report->matched_count)
        return;
    find_extent(study, heat);
    heat->ranks_a_row = (report->row_count - 1) / RANKS_HEAT_ROWS + 1;
    heat->row_count = (report->row_count - 1) / heat->ranks_a_row + 1;
    for (size_t row = 0; row < report->row_count; row++)
        add_rank(study, row, heat);
}
