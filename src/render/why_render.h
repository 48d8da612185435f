/* The answer of `opscope why` as text. */
#pragma once

#include "analysis/why/why.h"
#include "base/buffer.h"

struct why_view {
    const struct why_report *report;
    size_t top;       /* rows in each section of the table; 0 for all */
    size_t width;     /* of the table, in columns; 0 for no limit */
    bool lacks_start; /* keep_last has deleted it. Only a finding says so */
};

/* Each sets `out->failed` if there is no memory. */
typedef void why_renderer(const struct why_view *view, struct buffer *out);
why_renderer render_why_table, render_why_json, render_why_csv;

/* The call that was blocked longest and its first `top` causes, as the table has them, and a line
 * if that is from a part of the trace. Nothing if there are no waits. */
why_renderer render_why_finding;

/* ---- Words that every format shares. Names in them are not yet made safe to show. ---- */

const char *why_kind_name(enum why_kind kind);
const char *why_how_name(enum why_how how);
const char *why_resource_name(enum why_resource resource);

/* Such as "ran on gpu/0, queued by forward". Nothing for idle time. A call's chief cause says who
 * queued it even if it is only a dependency, since that is the code to look at. */
void why_put_explanation(struct buffer *out, const struct why_cause *cause, bool is_chief);

/* What the idle time of that call is, where its runtime leaves only one answer. Otherwise NULL. */
const char *why_idle_meaning(const struct why_wait *wait);

/* The reasons why the answer is partial, a sentence each. */
enum { WHY_NOTES = DOUBTS + 5 };

/* Appends one, and returns its key; or returns NULL if it does not apply. */
const char *why_put_note(struct buffer *out, const struct why_report *report, size_t note);
