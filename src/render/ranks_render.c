#include "render/ranks_render.h"

#include <inttypes.h>

#include "analysis/saturate.h"
#include "render/display.h"
#include "render/units.h"

enum { NAME_WIDTH = 60, MAX_RUNS = 8, FEW_COLLECTIVES = 10 };

/* ---- Lists of ranks ---- */

/* Rising ranks, on their way to being "ranks 0-3, 8". All zero is empty. */
struct rank_list {
    uint32_t runs[MAX_RUNS][2];
    size_t run_count;
    size_t count;
    size_t unlisted;
};

static void list_add(struct rank_list *list, uint32_t rank)
{
    list->count++;
    if (list->run_count && list->runs[list->run_count - 1][1] + 1 == rank) {
        list->runs[list->run_count - 1][1] = rank;
    } else if (list->run_count < MAX_RUNS) {
        list->runs[list->run_count][0] = list->runs[list->run_count][1] = rank;
        list->run_count++;
    } else {
        list->unlisted++;
    }
}

static struct rank_list list_of(const uint32_t *ranks, size_t count)
{
    struct rank_list list = {0};
    for (size_t i = 0; i < count; i++)
        list_add(&list, ranks[i]);
    return list;
}

/* `noun` is "rank" or "Rank". */
static void put_list(struct buffer *out, const char *noun, const struct rank_list *list)
{
    buffer_printf(out, "%s%s", noun, list->count == 1 ? "" : "s");
    for (size_t i = 0; i < list->run_count; i++) {
        const uint32_t *run = list->runs[i];
        buffer_printf(out, "%s %" PRIu32, i ? "," : "", run[0]);
        if (run[1] > run[0])
            buffer_printf(out, "%s%" PRIu32, run[1] == run[0] + 1 ? ", " : "-", run[1]);
    }
    if (list->unlisted)
        buffer_printf(out, " and %s more", format_count((int64_t)list->unlisted).text);
}

/* ---- Findings ---- */

void ranks_put_meeting(struct buffer *out, const struct meeting_label *label)
{
    display_put(out, label->name, NAME_WIDTH);
    if (label->sequence != NO_SEQUENCE)
        buffer_printf(out, " #%" PRId64, label->sequence);
    if (label->tag)
        buffer_printf(out, " with tag %" PRId32, label->tag);
    if (*label->group) {
        buffer_put_text(out, " of group ");
        display_put(out, label->group, NAME_WIDTH);
    }
    if (label->step != NO_STEP)
        buffer_printf(out, ", in step %" PRId64, label->step);
}

void ranks_put_verdict(struct buffer *out, const struct ranks_report *report)
{
    struct rank_list stragglers = {0};
    for (size_t i = 0; i < report->row_count; i++)
        if (report->rows[i].is_straggler)
            list_add(&stragglers, report->rows[i].rank);
    if (!report->matched_count) {
        buffer_put_text(out,
                        "No collective is in the traces of two ranks, so none can be compared.");
    } else if (!stragglers.count) {
        buffer_printf(out, "No straggler%s.",
                      report->missing_count ? " among the ranks that have a trace" : "");
    } else {
        put_list(out, "Rank", &stragglers);
        buffer_put_text(out, stragglers.count == 1 ? " is a straggler." : " are stragglers.");
    }
}

void ranks_put_cost(struct buffer *out, const struct ranks_report *report)
{
    const struct rank_row *worst = ranks_worst(report);
    if (!worst) {
        buffer_put_text(out, report->matched_count ? "No rank waited for another." : "");
        return;
    }
    if (!report->straggler_count) {
        buffer_printf(
            out, "The ranks waited %s in all, but %s.", format_duration(report->waited_ns).text,
            report->matched_count < FEW_COLLECTIVES ? "so few collectives seldom show a pattern"
                                                    : "no rank is regularly later than the rest");
        return;
    }
    int64_t caused_ns = 0;
    for (size_t i = 0; i < report->row_count; i++)
        saturating_add(&caused_ns, report->rows[i].is_straggler ? report->rows[i].caused_ns : 0);
    buffer_printf(out,
                  "%s kept the others waiting for %s between them, which is %s of all waiting.",
                  report->straggler_count == 1 ? "It" : "They", format_duration(caused_ns).text,
                  format_share(caused_ns, report->waited_ns).text);
}

void ranks_put_stuck(struct buffer *out, const struct rank_stuck *stuck)
{
    struct rank_list sure = {0}, unsure = {0};
    for (size_t i = 0; i < stuck->absent_count; i++) {
        const struct absentee *absentee = &stuck->absent[i];
        if (absentee->has_trace && !absentee->is_damaged)
            list_add(&sure, absentee->rank);
        else
            list_add(&unsure, absentee->rank);
    }
    if (stuck->absent_count) {
        put_list(out, "Rank", sure.count ? &sure : &unsure);
        buffer_put_text(out, sure.count ? " never entered " : " may never have entered ");
        buffer_put_text(out, stuck->is_message ? "the other side of " : "");
    } else {
        buffer_put_text(out, "No rank completed ");
    }
    ranks_put_meeting(out, &stuck->at);
    buffer_put_char(out, '.');
}

void ranks_put_stay(struct buffer *out, const struct rank_stuck *stuck)
{
    struct rank_list entered = list_of(stuck->entered, stuck->entered_count);
    put_list(out, "Rank", &entered);
    buffer_printf(out, " entered it, and waited %s%s%s.", entered.count > 1 ? "up to " : "",
                  format_duration(stuck->waited_ns).text,
                  stuck->is_unfinished ? ", until the trace ends" : " before stopping");
}

void ranks_put_absentee(struct buffer *out, const struct absentee *absentee)
{
    buffer_printf(out, "Rank %" PRIu32, absentee->rank);
    if (!absentee->has_trace) {
        buffer_put_text(out, " has no trace.");
        return;
    }
    buffer_printf(out, "'s trace %s %s %s the first entry",
                  absentee->is_damaged ? "is cut" : "ends",
                  format_duration(imaxabs(absentee->outlasted_ns)).text,
                  absentee->outlasted_ns < 0 ? "before" : "after");
    if (absentee->last_span) {
        buffer_put_text(out, absentee->is_in_last_span ? ", inside " : "; its last span was ");
        display_put(out, absentee->last_span->name, NAME_WIDTH);
    }
    buffer_put_char(out, '.');
}

/* ---- Notes ---- */

enum { MISSING, DAMAGED, DROPPED, UNMATCHED, REPEATED, RERUN, GUESSED };
_Static_assert(GUESSED + 1 == (int)RANKS_NOTES, "each has a branch");

static void put_missing(struct buffer *out, const struct ranks_report *report)
{
    struct rank_list missing = list_of(report->missing, report->missing_count);
    missing.unlisted += report->world_size - report->row_count - report->missing_count;
    buffer_put_text(out, "There is no trace of ");
    put_list(out, "rank", &missing);
    buffer_put_text(out, ". Waits for a missing rank are left out, and may be the greatest.");
}

static void put_damaged(struct buffer *out, const struct ranks_report *report)
{
    struct rank_list damaged = {0};
    for (size_t i = 0; i < report->row_count; i++)
        if (report->rows[i].is_damaged)
            list_add(&damaged, report->rows[i].rank);
    buffer_put_text(out, damaged.count ? "The trace of " : "A trace");
    if (damaged.count)
        put_list(out, "rank", &damaged);
    buffer_put_text(out, " is damaged, cut short or not yet whole, so collectives may be missing.");
}

static bool put_reruns(struct buffer *out, const struct ranks_report *report)
{
    struct rank_list again = {0};
    for (size_t i = 0; i < report->row_count; i++)
        if (report->rows[i].ran_again)
            list_add(&again, report->rows[i].rank);
    if (!again.count)
        return false;
    put_list(out, "Rank", &again);
    buffer_put_text(out,
                    " ran more than once: the job was restarted, or an earlier job's files are "
                    "among these. The answer is of all the runs together.");
    return true;
}

const char *ranks_put_note(struct buffer *out, const struct ranks_report *report, size_t note)
{
    if (note == MISSING && report->missing_count) {
        put_missing(out, report);
        return "missing_ranks";
    }
    if (note == DAMAGED && report->is_damaged) {
        put_damaged(out, report);
        return "damaged";
    }
    if (note == DROPPED && report->dropped) {
        buffer_printf(out, "Dropped events: %s. Collectives may be among them.",
                      format_count(report->dropped).text);
        return "dropped";
    }
    if (note == UNMATCHED && report->unmatched_count) {
        buffer_printf(out, "Collectives that are not in the trace of each of their ranks: %s.",
                      format_count(report->unmatched_count).text);
        return "unmatched";
    }
    if (note == REPEATED && report->repeated_count) {
        buffer_printf(out,
                      "Collectives left out because their rank had that number already: %s. Are "
                      "these the traces of one run, each given once?",
                      format_count(report->repeated_count).text);
        return "repeated";
    }
    if (note == RERUN && put_reruns(out, report))
        return "several_runs";
    if (note == GUESSED && report->guessed_count) {
        buffer_printf(out,
                      "Collectives matched by their order and times, as they have no numbers: %s.",
                      format_count(report->guessed_count).text);
        return "matched_by_time";
    }
    return NULL;
}

bool ranks_are_complete(const struct ranks_report *report)
{
    return !report->missing_count && !report->is_damaged && !report->dropped &&
           !report->unmatched_count && !report->repeated_count;
}
