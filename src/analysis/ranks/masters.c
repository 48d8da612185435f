/* A message compares two ranks, which may have different roles: every worker is late for an idle
 * master. So that lateness counts only as far as a worker worked longer than the median rank.
 * And the worker that a master hears first is no straggler if most others work as long. */
#include <stdlib.h>

#include "analysis/ranks/study.h"
#include "analysis/saturate.h"

static int64_t work_of(const struct study *study, const struct studied_rank *rank)
{
    int64_t worked_ns = 0;
    for (size_t i = rank->first_process; i < rank->end_process; i++) {
        const struct arrival *arrivals = study->processes[i].arrivals;
        size_t count = study->set->processes[i].collective_count;
        if (count)
            saturating_add(&worked_ns,
                           MAX(arrivals[count - 1].worked_ns - arrivals[0].worked_ns, 0));
    }
    return worked_ns;
}

static bool is_late_for_master(const struct study *study, struct part part, int64_t typical_ns)
{
    const struct arrival *arrival = arrival_of(study, part);
    if (!arrival->late_ns || !collective_is_message(part_collective(study->set, part)))
        return false;
    struct part other = study->lead_ups[arrival->meeting].typical;
    return study->ranks[study->processes[other.process].row].worked_ns < typical_ns / 2;
}

/* Multiplies each such lateness by `factor`, and returns their former sum. */
static int64_t scale(struct study *study, const struct studied_rank *rank, int64_t typical_ns,
                     double factor)
{
    int64_t late_ns = 0;
    for (uint32_t i = rank->first_process; i < rank->end_process; i++) {
        for (struct part part = {i, 0}; part.collective < study->set->processes[i].collective_count;
             part.collective++) {
            struct arrival *arrival = arrival_of(study, part);
            if (!is_late_for_master(study, part, typical_ns))
                continue;
            saturating_add(&late_ns, arrival->late_ns);
            arrival->late_ns = (int64_t)((double)arrival->late_ns * factor);
        }
    }
    return late_ns;
}

void excuse_workers(struct study *study, struct keyed *scratch)
{
    size_t count = 0;
    for (uint32_t row = 0; row < study->report->row_count; row++) {
        study->ranks[row].worked_ns = work_of(study, &study->ranks[row]);
        scratch[count] = (struct keyed){study->ranks[row].worked_ns, row};
        count += study->report->rows[row].collective_count > 0;
    }
    int64_t typical_ns = count ? sort_for_median(scratch, count).key : 0;
    for (size_t i = 0; i < count; i++) {
        const struct studied_rank *rank = &study->ranks[scratch[i].index];
        int64_t excess_ns = MAX(rank->worked_ns - typical_ns, 0);
        int64_t late_ns = scale(study, rank, typical_ns, 1);
        if (late_ns > excess_ns)
            scale(study, rank, typical_ns, (double)excess_ns / (double)late_ns);
    }
}

/* ---- After the verdict ---- */

struct standing {
    int64_t typical_partner_ns; /* the median work of those that it meets, stragglers aside */
    int64_t ordinary_ns;        /* of its own lateness, that which its fellows could have had too */
};

static uint32_t row_of(const struct study *study, struct part part)
{
    return study->processes[part.process].row;
}

static bool is_message_between_two(const struct study *study, const struct meeting *meeting)
{
    return meeting->part_count == 2 &&
           collective_is_message(part_collective(study->set, meeting->parts[0]));
}

static int compare_by_index(const void *left, const void *right)
{
    const struct keyed *a = left, *b = right;
    return a->index != b->index ? COMPARE(a->index, b->index) : COMPARE(a->key, b->key);
}

/* Each key is a partner's row, and becomes its work. One that sends often still counts once. */
static int64_t median_work_of(const struct study *study, struct keyed *partners, size_t count)
{
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || partners[i].key != partners[i + 1].key)
            partners[distinct++].key = study->ranks[partners[i].key].worked_ns;
    return sort_for_median(partners, distinct).key;
}

static bool find_typical_partners(const struct study *study, struct standing *standings)
{
    const struct matching *matching = &study->matching;
    struct keyed *partners = calloc(2 * matching->meeting_count + 1, sizeof *partners);
    if (!partners)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < matching->meeting_count; i++) {
        const struct meeting *meeting = &matching->meetings[i];
        for (size_t side = 0; side < 2 && is_message_between_two(study, meeting); side++) {
            uint32_t row = row_of(study, meeting->parts[side]);
            if (!study->report->rows[row].is_straggler)
                partners[count++] = (struct keyed){row, row_of(study, meeting->parts[!side])};
        }
    }
    qsort(partners, count, sizeof *partners, compare_by_index);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && partners[end].index == partners[first].index)
            end++;
        struct standing *standing = &standings[partners[first].index];
        standing->typical_partner_ns = median_work_of(study, partners + first, end - first);
    }
    free(partners);
    return true;
}

static void weigh_message(const struct study *study, const struct meeting *meeting,
                          struct standing *standings)
{
    for (size_t side = 0; side < 2; side++) {
        uint32_t row = row_of(study, meeting->parts[side]);
        const struct rank_row *own = &study->report->rows[row];
        int64_t fellow_ns = standings[row_of(study, meeting->parts[!side])].typical_partner_ns;
        if (own->is_straggler && study->ranks[row].worked_ns - fellow_ns < own->late_ns / 4)
            saturating_add(&standings[row].ordinary_ns,
                           arrival_of(study, meeting->parts[side])->late_ns);
    }
}

bool acquit_workers(struct study *study)
{
    struct ranks_report *report = study->report;
    const struct matching *matching = &study->matching;
    if (!report->straggler_count)
        return true;
    struct standing *standings = calloc(report->row_count + 1, sizeof *standings);
    if (!standings || !find_typical_partners(study, standings)) {
        free(standings);
        return false;
    }
    for (size_t i = 0; i < matching->meeting_count; i++)
        if (is_message_between_two(study, &matching->meetings[i]))
            weigh_message(study, &matching->meetings[i], standings);
    for (size_t row = 0; row < report->row_count; row++) {
        if (standings[row].ordinary_ns > report->rows[row].late_ns / 2) {
            report->rows[row].is_straggler = false;
            report->straggler_count--;
        }
    }
    free(standings);
    return true;
}
