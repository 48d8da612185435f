/* The answer of `opscope ranks` as text. */
#pragma once

#include "analysis/ranks/ranks.h"
#include "base/buffer.h"

struct ranks_view {
    const struct ranks_report *report;
    size_t top;   /* ranks in the table; 0 for all */
    size_t width; /* of the table, in columns; 0 for no limit */
};

/* Each sets `out->failed` if there is no memory. */
typedef void ranks_renderer(const struct ranks_view *view, struct buffer *out);
ranks_renderer render_ranks_table, render_ranks_json, render_ranks_csv;

/* ---- Words that every format shares. Names in them are shortened, and safe for a terminal. ----
 */

/* "all_reduce #12 of group 0, in step 3" */
void ranks_put_meeting(struct buffer *out, const struct meeting_label *label);

/* Each of these is a sentence or two. */
void ranks_put_verdict(struct buffer *out, const struct ranks_report *report);
void ranks_put_cost(struct buffer *out, const struct ranks_report *report);
void ranks_put_stuck(struct buffer *out, const struct rank_stuck *stuck);
void ranks_put_stay(struct buffer *out, const struct rank_stuck *stuck);
void ranks_put_absentee(struct buffer *out, const struct absentee *absentee);

/* The reasons why the answer is partial. Appends one, and returns its key; or returns NULL if it
 * does not apply. */
enum { RANKS_NOTES = 7 };
const char *ranks_put_note(struct buffer *out, const struct ranks_report *report, size_t note);

bool ranks_are_complete(const struct ranks_report *report);
