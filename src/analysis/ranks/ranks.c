#include "analysis/ranks/ranks.h"

#include <stdlib.h>

#include "analysis/ranks/progress.h"
#include "analysis/ranks/study.h"
#include "analysis/saturate.h"

static void add_to_row(struct rank_row *row, const struct rank_process *process)
{
    row->collective_count += (int64_t)process->collective_count;
    for (size_t i = 0; i < process->collective_count; i++)
        saturating_add(&row->bytes, MAX(process->collectives[i].bytes, 0));
    saturating_add(&row->shares.total_ns, process->shares.total_ns);
    saturating_add(&row->shares.compute_ns, process->shares.compute_ns);
    saturating_add(&row->shares.communication_ns, process->shares.communication_ns);
    saturating_add(&row->shares.overlap_ns, process->shares.overlap_ns);
}

static bool make_rows(struct study *study)
{
    const struct rank_set *set = study->set;
    struct ranks_report *report = study->report;
    report->is_damaged = set->has_unplaced_damage;
    for (uint32_t i = 0; i < set->process_count; i++) {
        const struct rank_process *process = &set->processes[i];
        if (!i || process->rank.number != process[-1].rank.number)
            study->ranks[report->row_count++] =
                (struct studied_rank){.first_process = i, .chief_process = i};
        struct rank_row *row = &report->rows[report->row_count - 1];
        struct studied_rank *rank = &study->ranks[report->row_count - 1];
        if (process->collective_count > set->processes[rank->chief_process].collective_count)
            rank->chief_process = i;
        rank->end_process = i + 1;
        row->rank = process->rank.number;
        row->host = rank_set_text(set, set->processes[rank->chief_process].host);
        row->is_damaged |= process->is_damaged;
        add_to_row(row, process);
        report->is_damaged |= process->is_damaged;
        report->world_size = MAX(report->world_size, MAX(process->rank.world_size, row->rank + 1));
        saturating_add(&report->dropped, process->dropped);

        struct arrival *arrivals = calloc(process->collective_count + 1, sizeof *arrivals);
        study->processes[i] =
            (struct studied_process){.arrivals = arrivals, .row = (uint32_t)report->row_count - 1};
        if (!arrivals)
            return false;
    }
    return true;
}

static void find_reruns(struct study *study)
{
    for (size_t row = 0; row < study->report->row_count; row++) {
        int64_t first_end_ns = INT64_MAX, last_start_ns = 0;
        for (size_t i = study->ranks[row].first_process; i < study->ranks[row].end_process; i++) {
            const struct rank_process *process = &study->set->processes[i];
            if (!process->collective_count)
                continue;
            first_end_ns = MIN(first_end_ns, process->recorded.to_ns);
            last_start_ns = MAX(last_start_ns, process->collectives[0].enter_ns);
        }
        study->report->rows[row].ran_again = last_start_ns > first_end_ns;
    }
}

static bool count_hosts(struct study *study)
{
    const struct rank_set *set = study->set;
    bool *is_seen = calloc(set->names.count + 1, sizeof *is_seen);
    if (!is_seen)
        return false;
    for (size_t i = 0; i < set->process_count; i++) {
        uint32_t host = set->processes[i].host;
        study->report->host_count += !is_seen[host] && *rank_set_text(set, host);
        is_seen[host] = true;
    }
    free(is_seen);
    return true;
}

static bool list_missing(struct ranks_report *report)
{
    size_t count = MIN(report->world_size - report->row_count, RANKS_MAX_LISTED);
    if (!(report->missing = calloc(count + 1, sizeof *report->missing)))
        return false;
    for (uint32_t rank = 0, row = 0; report->missing_count < count; rank++) {
        if (row < report->row_count && report->rows[row].rank == rank)
            row++;
        else
            report->missing[report->missing_count++] = rank;
    }
    return true;
}

static void index_meetings(struct study *study)
{
    const struct matching *matching = &study->matching;
    for (size_t i = 0; i < study->set->process_count; i++)
        for (size_t at = 0; at < study->set->processes[i].collective_count; at++)
            study->processes[i].arrivals[at].meeting = NO_MEETING;
    for (uint32_t i = 0; i < matching->meeting_count; i++) {
        const struct meeting *meeting = &matching->meetings[i];
        for (size_t at = 0; at < meeting->part_count; at++)
            arrival_of(study, meeting->parts[at])->meeting = i;
        if (!meeting_joins_ranks(matching, meeting))
            continue;
        study->report->matched_count++;
        study->report->guessed_count += !series_is_numbered(&matching->series[meeting->series]);
    }
    study->report->repeated_count = (int64_t)matching->repeated_count;
}

static bool analyse(struct study *study, struct rank_set *set)
{
    size_t room = set->process_count + 1;
    if (!matching_make(&study->matching, set))
        return false;

    struct clocks *clocks = &study->report->clocks;
    clocks_init(clocks);
    if (study->options.aligns_clocks &&
        !clocks_fit(clocks, &study->matching, study->options.is_excerpt))
        return false;
    clocks_apply(clocks, set);
    find_absences(&study->matching, set);

    study->report->rows = calloc(room, sizeof *study->report->rows);
    study->processes = calloc(room, sizeof *study->processes);
    study->ranks = calloc(room, sizeof *study->ranks);
    study->lead_ups = calloc(study->matching.meeting_count + 1, sizeof *study->lead_ups);
    if (!study->report->rows || !study->processes || !study->ranks || !study->lead_ups ||
        !make_rows(study) || !count_hosts(study) || !list_missing(study->report))
        return false;
    find_reruns(study);
    index_meetings(study);
    if (!find_waits(study))
        return false;
    find_heat(study);
    return find_stragglers(study) && acquit_workers(study) && find_causes(study) &&
           find_stuck(study);
}

struct ranks_report *ranks_analyse(struct rank_set *set, struct ranks_options options,
                                   struct error *error)
{
    struct study study = {.set = set, .options = options};
    study.report = calloc(1, sizeof *study.report);
    bool ok = study.report && !set->out_of_memory && analyse(&study, set);
    for (size_t i = 0; study.processes && i < set->process_count; i++)
        free(study.processes[i].arrivals);
    free(study.processes);
    free(study.ranks);
    free(study.lead_ups);
    matching_free(&study.matching);
    if (ok)
        return study.report;
    ranks_report_destroy(study.report);
    error_no_memory(error);
    return NULL;
}

void ranks_report_destroy(struct ranks_report *report)
{
    if (!report)
        return;
    for (size_t i = 0; i < report->stuck_count; i++) {
        free(report->stuck[i].entered);
        free(report->stuck[i].absent);
    }
    clocks_free(&report->clocks);
    free(report->rows);
    free(report->missing);
    free(report);
}

const struct rank_row *ranks_worst(const struct ranks_report *report)
{
    const struct rank_row *worst = NULL;
    for (const struct rank_row *row = report->rows; row < report->rows + report->row_count; row++)
        if (report->straggler_count ? row->is_straggler : row->caused_ns > 0)
            worst = !worst || row->caused_ns > worst->caused_ns ? row : worst;
    return worst;
}
