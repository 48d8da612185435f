/* What a late rank was doing: its spans' self times on the way to a meeting, against those of the
 * meeting's typical rank between the same two meetings. */
#include <stdlib.h>

#include "analysis/ranks/study.h"
#include "analysis/saturate.h"

enum {
    LEAST_PART = 20, /* a difference under this part of the greatest is not worth a line */
    MAX_AHEAD = 256,
};

struct tally {
    int64_t ns[2]; /* the late rank's, and the typical one's */
    bool is_listed;
};

struct comparison {
    const struct study *study;
    struct tally *tallies; /* by name */
    uint32_t *listed;
    size_t listed_count;
    int64_t stretch_count;
    int64_t *late_by_series; /* all zero between uses */
};

/* Stretches end at entries, so a part that arrived after its own has one or more of the next. */
static uint32_t last_stretch(const struct rank_process *process, uint32_t collective)
{
    int64_t arrived_ns = collective_arrival_ns(&process->collectives[collective]);
    uint32_t limit = (uint32_t)MIN(process->collective_count - 1, (size_t)collective + MAX_AHEAD);
    while (collective < limit && process->collectives[collective].enter_ns < arrived_ns)
        collective++;
    return collective;
}

static void add_activities(struct comparison *comparison, struct part part, uint32_t since,
                           size_t side)
{
    const struct rank_process *process = &comparison->study->set->processes[part.process];
    const struct part *earlier = study_earlier_part(comparison->study, part, since);
    uint32_t first = earlier ? last_stretch(process, earlier->collective) + 1 : 0;
    uint32_t last = last_stretch(process, part.collective);
    if (!process->activities.size || first > last)
        return;
    uint32_t at = process->collectives[first].activities_at;
    struct cursor in = cursor_over(process->activities.data + at, process->activities.size - at);
    for (uint32_t stretch = first; stretch <= last; stretch++) {
        for (uint64_t name; (name = cursor_varint(&in));) {
            struct tally *tally = &comparison->tallies[name - 1];
            if (!tally->is_listed)
                comparison->listed[comparison->listed_count++] = (uint32_t)(name - 1);
            tally->is_listed = true;
            saturating_add(&tally->ns[side], saturated(cursor_varint(&in)));
        }
    }
}

static void compare_stretch(struct comparison *comparison, struct part part, uint32_t since)
{
    const struct study *study = comparison->study;
    add_activities(comparison, part, since, 0);
    add_activities(comparison, study->lead_ups[arrival_of(study, part)->meeting].typical, since, 1);
    comparison->stretch_count++;
}

static int64_t excess_of(const struct comparison *comparison, uint32_t name)
{
    return comparison->tallies[name].ns[0] - comparison->tallies[name].ns[1];
}

static int compare_excesses(const void *left, const void *right, void *context)
{
    const struct comparison *comparison = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = COMPARE(excess_of(comparison, b), excess_of(comparison, a));
    return order ? order : rank_set_compare_names(comparison->study->set, a, b);
}

/* Leaves the comparison ready for another. */
static struct rank_causes conclude(struct comparison *comparison)
{
    struct rank_causes causes = {.stretch_count = comparison->stretch_count};
    const uint32_t *listed = comparison->listed;
    qsort_r(comparison->listed, comparison->listed_count, sizeof *listed, compare_excesses,
            comparison);
    for (size_t i = 0; i < MIN(comparison->listed_count, RANKS_MAX_CAUSES); i++) {
        const struct tally *tally = &comparison->tallies[listed[i]];
        if (excess_of(comparison, listed[i]) >
            MAX(excess_of(comparison, listed[0]), 0) / LEAST_PART)
            causes.items[causes.count++] = (struct rank_cause){
                &comparison->study->set->names.names[listed[i]], tally->ns[0], tally->ns[1]};
    }
    for (size_t i = 0; i < comparison->listed_count; i++)
        comparison->tallies[listed[i]] = (struct tally){0};
    comparison->listed_count = 0;
    comparison->stretch_count = 0;
    return causes;
}

/* ---- A rank's lateness as a whole ---- */

/* A straggler's pattern must not be hidden by one great stall, which is among the delays. */
static int64_t usual_lateness(const struct study *study, struct part part)
{
    uint32_t row = study->processes[part.process].row;
    int64_t late_ns = arrival_of(study, part)->late_ns;
    bool is_unusual = late_ns / 2 > study->ranks[row].usual_limit_ns;
    return study->report->rows[row].is_straggler && is_unusual ? 0 : late_ns;
}

static uint32_t series_of(const struct study *study, struct part part)
{
    return study->matching.meetings[arrival_of(study, part)->meeting].series;
}

static uint32_t latest_series(struct comparison *comparison, uint32_t process)
{
    const struct study *study = comparison->study;
    size_t count = study->set->processes[process].collective_count;
    int64_t *sums = comparison->late_by_series;
    uint32_t latest = 0;
    for (struct part part = {process, 0}; part.collective < count; part.collective++) {
        if (!usual_lateness(study, part))
            continue;
        saturating_add(&sums[series_of(study, part)], usual_lateness(study, part));
        latest = sums[series_of(study, part)] > sums[latest] ? series_of(study, part) : latest;
    }
    for (struct part part = {process, 0}; part.collective < count; part.collective++)
        if (usual_lateness(study, part))
            sums[series_of(study, part)] = 0;
    return latest;
}

/* The stretches of different series overlap, so only one series is compared. */
static void compare_process(struct comparison *comparison, uint32_t process)
{
    const struct study *study = comparison->study;
    uint32_t series = latest_series(comparison, process), compared_until = 0;
    for (struct part part = {process, 0};
         part.collective < study->set->processes[process].collective_count; part.collective++) {
        uint32_t meeting = arrival_of(study, part)->meeting;
        if (!usual_lateness(study, part) || series_of(study, part) != series ||
            meeting < compared_until)
            continue;
        uint32_t since = MAX(study->lead_ups[meeting].since, compared_until);
        if (study_earlier_part(study, study->lead_ups[meeting].typical, since)) {
            compare_stretch(comparison, part, since);
            compared_until = meeting;
        }
    }
}

/* ---- The worst single delays ---- */

static void find_delays(struct comparison *comparison)
{
    const struct study *study = comparison->study;
    struct part worst[RANKS_MAX_DELAYS + 1];
    size_t count = 0;
    for (uint32_t i = 0; i < study->set->process_count; i++) {
        for (struct part part = {i, 0}; part.collective < study->set->processes[i].collective_count;
             part.collective++) {
            int64_t caused_ns = arrival_of(study, part)->caused_ns;
            size_t at = count;
            for (; at && arrival_of(study, worst[at - 1])->caused_ns < caused_ns; at--)
                worst[at] = worst[at - 1];
            worst[at] = part;
            count += caused_ns && count < RANKS_MAX_DELAYS;
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct arrival *arrival = arrival_of(study, worst[i]);
        struct lead_up lead_up = study->lead_ups[arrival->meeting];
        /* With no meeting before it, the stretch is from the start, if both started alike. */
        if (lead_up.since == NO_MEETING
                ? worst[i].collective == lead_up.typical.collective
                : study_earlier_part(study, worst[i], lead_up.since) &&
                      study_earlier_part(study, lead_up.typical, lead_up.since))
            compare_stretch(comparison, worst[i], lead_up.since);
        study->report->delays[study->report->delay_count++] =
            (struct rank_delay){part_rank(study->set, worst[i]), study_label(study, worst[i]),
                                arrival->caused_ns, conclude(comparison)};
    }
}

bool find_causes(struct study *study)
{
    size_t room = study->set->names.count + 1;
    struct comparison comparison = {.study = study,
                                    .tallies = calloc(room, sizeof *comparison.tallies),
                                    .listed = calloc(room, sizeof *comparison.listed),
                                    .late_by_series =
                                        calloc(study->matching.series_count + 1, sizeof(int64_t))};
    bool ok = comparison.tallies && comparison.listed && comparison.late_by_series;
    for (size_t row = 0; ok && row < study->report->row_count; row++) {
        for (uint32_t i = study->ranks[row].first_process; i < study->ranks[row].end_process; i++)
            compare_process(&comparison, i);
        study->report->rows[row].causes = conclude(&comparison);
    }
    if (ok)
        find_delays(&comparison);
    free(comparison.tallies);
    free(comparison.listed);
    free(comparison.late_by_series);
    return ok;
}
