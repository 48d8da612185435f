/* Reading the part of some traces that a selection leaves.
 *
 *     struct selection selection = {0};
 *     while ((option = verb_next_option(...)) != -1)       with SELECTION_OPTIONS in the table
 *         if (!take_selection_option(verb, option, &selection)) ...
 *     struct selected trace;
 *     ok = selected_open(&trace, &selection, paths, count, needs_steps, &error) &&
 *          selected_read(&trace, sink, &error);
 *     selected_free(&trace);
 *     selection_free(&selection);
 */
#pragma once

#include "cli/inputs.h"
#include "cli/selection.h"
#include "cli/survey.h"

/* Traces, as a selection leaves them. It must not move once it is open. */
struct selected {
    const struct selection *selection;
    struct inputs inputs;

    /* Those that are wholly selected, if the verb or the selection needs them. */
    struct steps steps;

    /* Set it to get spans of every name, category and length, and apply selected_keeps_name() to
     * results: for an analysis that must see what is within a span. */
    bool passes_all_spans;

    /* After a reading, unless all is selected. */
    bool is_empty; /* it left no event, which the user has been told */
    int64_t spans_read;

    struct survey survey;
    struct window window;
    bool *has_matched; /* by pattern */
};

/* Reads ahead, if the selection or `needs_steps` calls for it, and fails if the times or the steps
 * are not in the trace. The selection and `paths` must outlive it; entries of `paths` may be
 * replaced. Call selected_free() even after a failure. */
bool selected_open(struct selected *trace, const struct selection *selection, const char **paths,
                   size_t count, bool needs_steps, struct error *error);

/* With nothing selected this is trace_read(), summaries and all. Warns of each pattern that
 * matched nothing, and if nothing is left. */
bool selected_read(struct selected *trace, struct sink *sink, struct error *error);

/* The same in silence, for a reading ahead of the last: see inputs_preview(). */
bool selected_preview(struct selected *trace, struct sink *sink, struct error *error);

bool selected_keeps_name(struct selected *trace, const char *category, const char *name);
bool selected_keeps_thread(struct selected *trace, const char *name, int64_t tid);

void selected_free(struct selected *trace);
