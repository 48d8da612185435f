/* Where each series stopped, if it did, and who never came.
 *
 * In a hang the others are still inside the collective. After a kill they may have left it with an
 * error, which not every trace tells from success; but they then go no further. A rank that is
 * absent while the others carry on has only stopped being recorded. */
#include <stdlib.h>

#include "analysis/ranks/study.h"

enum { MAX_LAST_GASPS = 2 }; /* collectives that a rank may still try on its way out */

/* One series' meetings. */
struct course {
    struct study *study;
    const struct series *series;
    const struct meeting *first;
    const struct meeting *end;
    struct attendance {
        const struct meeting *last; /* the rank's last meeting in any series so far */
        uint32_t process;
    } * attendances; /* by row */
};

static bool is_of_messages(const struct course *course)
{
    return collective_is_message(part_collective(course->study->set, course->first->parts[0]));
}

static bool is_member(const struct course *course, uint32_t rank)
{
    const struct rank_set *set = course->study->set;
    if (is_of_messages(course))
        return (int32_t)rank == course->series->sender || (int32_t)rank == course->series->receiver;
    uint32_t world_size = set->processes[course->first->parts->process].rank.world_size;
    return (!world_size || rank < world_size) &&
           members_include(set->names.names[course->series->group].category, rank);
}

static size_t count_flagged(const struct course *course, const struct meeting *meeting, int flags)
{
    size_t count = 0;
    for (size_t i = 0; i < meeting->part_count; i++)
        count += (part_collective(course->study->set, meeting->parts[i])->flags & flags) != 0;
    return count;
}

/* Whether the series ends with it, but for what was already under way. */
static bool is_at_end(const struct course *course, const struct meeting *meeting)
{
    const struct rank_set *set = course->study->set;
    if (course->end - meeting <= MAX_LAST_GASPS + 1)
        return true;
    const struct part *later = course->end[-MAX_LAST_GASPS - 1].parts;
    const struct part *own = meeting_part_of(set, meeting, part_rank(set, *later));
    return own && part_collective(set, *later)->enter_ns < part_collective(set, *own)->exit_ns;
}

static bool has_attended(const struct course *course, size_t row)
{
    return course->attendances[row].last && course->attendances[row].last >= course->first;
}

static const struct rank_process *process_of(const struct course *course, size_t row)
{
    const struct study *study = course->study;
    return &study->set->processes[has_attended(course, row) ? course->attendances[row].process
                                                            : study->ranks[row].chief_process];
}

/* The first meeting that the others left, and stopped, without a rank whose trace is whole. */
static const struct meeting *find_desertion(const struct course *course, size_t *member_count)
{
    const struct study *study = course->study;
    const struct meeting *found = course->end;
    for (size_t row = 0; row < study->report->row_count; row++) {
        if (!has_attended(course, row) && !is_member(course, study->report->rows[row].rank))
            continue;
        ++*member_count;
        /* Its part may have been just before the selection, and the others' just inside. */
        if (study->options.lacks_ends || (study->options.is_excerpt && !has_attended(course, row)))
            continue;
        const struct meeting *next =
            has_attended(course, row) ? course->attendances[row].last + 1 : course->first;
        const struct rank_process *process = process_of(course, row);
        if (next < found && !process->is_damaged && !process->dropped && is_at_end(course, next) &&
            collective_needs_all(part_collective(study->set, next->parts[0])))
            found = next;
    }
    return found;
}

static const struct meeting *find_stop(const struct course *course, size_t member_count,
                                       const struct meeting *desertion)
{
    for (const struct meeting *meeting = course->first; meeting < desertion; meeting++) {
        size_t open = count_flagged(course, meeting, COLLECTIVE_UNFINISHED | COLLECTIVE_FAILED);
        /* One that died inside it, or whose file is cut there, is missed at a later one. */
        bool went_on = open < meeting->part_count && meeting->part_count >= member_count;
        if (open && !went_on &&
            (count_flagged(course, meeting, COLLECTIVE_UNFINISHED) || is_at_end(course, meeting)))
            return meeting;
    }
    return desertion;
}

static struct absentee absentee_of(const struct course *course, size_t row, int64_t entered_ns)
{
    const struct study *study = course->study;
    const struct rank_process *process = process_of(course, row);
    return (struct absentee){.rank = process->rank.number,
                             .has_trace = true,
                             .is_damaged = process->is_damaged,
                             .is_in_last_span = process->is_in_last_span,
                             .last_span = process->last_span == NO_NAME
                                              ? NULL
                                              : &study->set->names.names[process->last_span],
                             .outlasted_ns = process->recorded.to_ns - entered_ns};
}

/* Ranks that have got out of turn give one number to different collectives. Returns a part of the
 * commonest kind. */
static struct part usual_part(const struct rank_set *set, const struct meeting *meeting)
{
    size_t counts[COLLECTIVE_KINDS] = {0};
    struct part usual = meeting->parts[0];
    for (size_t i = 0; i < meeting->part_count; i++)
        if (++counts[part_collective(set, meeting->parts[i])->kind] >
            counts[part_collective(set, usual)->kind])
            usual = meeting->parts[i];
    return usual;
}

static bool is_alike(const struct rank_set *set, const struct part *part, struct part usual)
{
    const struct collective *expected = part_collective(set, usual);
    return part &&
           (part_collective(set, *part)->kind == expected->kind || collective_is_message(expected));
}

static bool describe(const struct course *course, const struct meeting *meeting,
                     struct rank_stuck *stuck)
{
    const struct rank_set *set = course->study->set;
    const struct ranks_report *report = course->study->report;
    struct part usual = usual_part(set, meeting);
    *stuck = (struct rank_stuck){
        .at = study_label(course->study, usual),
        .entered_ns = INT64_MAX,
        .is_unfinished = count_flagged(course, meeting, COLLECTIVE_UNFINISHED) > 0,
        .is_message = is_of_messages(course),
        .entered = calloc(meeting->part_count, sizeof *stuck->entered),
        .absent = calloc(report->row_count + report->missing_count, sizeof *stuck->absent)};
    if (!stuck->entered || !stuck->absent)
        return false;
    for (size_t i = 0; i < meeting->part_count; i++) {
        const struct collective *own = part_collective(set, meeting->parts[i]);
        if (!is_alike(set, &meeting->parts[i], usual))
            continue;
        stuck->entered[stuck->entered_count++] = part_rank(set, meeting->parts[i]);
        stuck->entered_ns = MIN(stuck->entered_ns, own->enter_ns);
        stuck->waited_ns = MAX(stuck->waited_ns, own->exit_ns - own->enter_ns);
    }
    for (size_t row = 0; row < report->row_count; row++)
        if (is_member(course, report->rows[row].rank) &&
            !is_alike(set, meeting_part_of(set, meeting, report->rows[row].rank), usual))
            stuck->absent[stuck->absent_count++] = absentee_of(course, row, stuck->entered_ns);
    for (size_t i = 0; i < report->missing_count; i++)
        if (is_member(course, report->missing[i]))
            stuck->absent[stuck->absent_count++] = (struct absentee){.rank = report->missing[i]};
    return true;
}

/* The earliest is the likeliest to be the cause of the rest. */
static bool comes_before(const struct rank_stuck *a, const struct rank_stuck *b)
{
    return !a->absent_count != !b->absent_count ? a->absent_count > 0
                                                : a->entered_ns < b->entered_ns;
}

static bool add_stuck(const struct course *course, const struct meeting *meeting)
{
    struct ranks_report *report = course->study->report;
    struct rank_stuck stuck;
    bool ok = describe(course, meeting, &stuck);
    for (size_t i = 0; ok && i < report->stuck_count; i++) {
        if (comes_before(&stuck, &report->stuck[i])) {
            struct rank_stuck displaced = report->stuck[i];
            report->stuck[i] = stuck;
            stuck = displaced;
        }
    }
    if (ok && report->stuck_count < RANKS_MAX_STUCK) {
        report->stuck[report->stuck_count++] = stuck;
        return true;
    }
    free(stuck.entered);
    free(stuck.absent);
    return ok;
}

static bool follow(const struct course *course)
{
    struct study *study = course->study;
    size_t member_count = 0;
    for (const struct meeting *meeting = course->first; meeting < course->end; meeting++) {
        for (size_t i = 0; i < meeting->part_count; i++) {
            uint32_t process = meeting->parts[i].process;
            member_count += !has_attended(course, study->processes[process].row);
            course->attendances[study->processes[process].row] =
                (struct attendance){meeting, process};
        }
    }
    const struct meeting *desertion = course->end;
    if (is_of_messages(course)) {
        member_count = course->series->sender == course->series->receiver ? 1 : 2;
    } else if (series_is_numbered(course->series)) {
        member_count = 0;
        desertion = find_desertion(course, &member_count);
    }
    const struct meeting *stop = find_stop(course, member_count, desertion);
    for (const struct meeting *meeting = course->first; meeting < stop; meeting++)
        study->report->unmatched_count += meeting->part_count < member_count;
    return stop == course->end || add_stuck(course, stop);
}

bool find_stuck(struct study *study)
{
    const struct matching *matching = &study->matching;
    const struct meeting *end = matching->meetings + matching->meeting_count;
    struct course course = {.study = study, .end = matching->meetings};
    course.attendances = calloc(study->report->row_count + 1, sizeof *course.attendances);
    bool ok = course.attendances != NULL;
    while (ok && course.end < end) {
        course.first = course.end;
        course.series = &matching->series[course.first->series];
        while (course.end < end && course.end->series == course.first->series)
            course.end++;
        ok = follow(&course);
    }
    free(course.attendances);
    return ok;
}
