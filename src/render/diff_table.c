/* A diff for people: the answer in a sentence, what to distrust, and a section for each verdict. */
#include <math.h>
#include <stdio.h>

#include "render/diff_render.h"
#include "render/display.h"
#include "render/grid.h"

#define NOTABLE_SHIFT 0.05

enum { SENTENCE_NAME_WIDTH = 60 };

enum column { MEAN_A, MEAN_B, UNIT, CHANGE, NOISE, COST, GATE, COLUMNS };

static const char *const titles[DIFF_VERDICTS] = {
    [DIFF_SLOWER] = "Slower",
    [DIFF_SLOWER_WITHIN] = "Slower in what they call",
    [DIFF_NEW] = "New in B",
    [DIFF_GONE] = "Gone from B",
    [DIFF_FASTER] = "Faster",
    [DIFF_FASTER_WITHIN] = "Faster in what they call",
    [DIFF_UNSURE] = "Longer, perhaps by chance",
};

/* ---- Figures ---- */

struct figure format_change(double change)
{
    struct figure figure;
    if (change >= 999)
        snprintf(figure.text, sizeof figure.text, ">x1000");
    else if (change >= 2)
        snprintf(figure.text, sizeof figure.text, "x%.*f", change < 9 ? 2 : 0, 1 + change);
    else
        snprintf(figure.text, sizeof figure.text, "%+.1f%%", 100 * change);
    return figure;
}

static struct figure format_time(double ns)
{
    return format_duration(llround(fmin(ns, (double)EVENT_TIME_LIMIT_NS)));
}

static struct figure format_cost(double ns)
{
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%c%.30s", ns < 0 ? '-' : '+',
             format_time(fabs(ns)).text);
    return figure;
}

static struct figure format_calls(double calls)
{
    return format_number(
        calls == round(calls) && calls < 1e18
            ? (struct number){.integer = llround(calls)}
            : (struct number){.is_double = true, .real = round(calls * 1000) / 1000});
}

/* The category is given only where it tells two rows apart. */
static void put_name(const struct diff *diff, const struct diff_row *row, struct buffer *out)
{
    buffer_put_text(out, row->name);
    if (!diff->runs[RUN_A]->is_by_layer && row->has_namesake)
        buffer_printf(out, " (%s)", row->category);
    else if (strcmp(row->category, CATEGORY_LAYER_BACKWARD) == 0)
        buffer_put_text(out, " (backward)");
}

/* ---- Sections ---- */

static void add_row(const struct diff *diff, const struct diff_row *row, struct grid *grid)
{
    struct figure cells[COLUMNS] = {{"-"}, {"-"}, {"call"}, {""}, {""}, {""}, {""}};
    double means[DIFF_SIDES];
    for (size_t i = 0; i < DIFF_SIDES; i++) {
        const struct diff_figures *run = &row->runs[i];
        means[i] = row->verdict == DIFF_UNSURE ? run->plain_mean_ns : run->time[DIFF_TOTAL].mean;
        if (run->whole.calls)
            cells[MEAN_A + i] = format_time(means[i]);
    }
    if (row->is_per_step)
        cells[UNIT] = (struct figure){"step"};
    if (diff_row_is_shared(row)) {
        cells[CHANGE] = format_change((means[RUN_B] - means[RUN_A]) / fmax(means[RUN_A], 1));
        cells[NOISE] = row->is_judged ? format_change(row->noise) : (struct figure){"?"};
    }
    cells[COST] = format_cost(diff_row_cost_ns(row));
    if (row->fails)
        cells[GATE] = (struct figure){"FAIL"};
    struct buffer name = {0};
    put_name(diff, row, &name);
    grid_take_line(grid, &name, cells);
}

static void add_section(const struct diff_view *view, enum diff_verdict verdict, struct grid *grid)
{
    const struct diff *diff = view->diff;
    size_t seen = 0, hidden = 0;
    for (const struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++) {
        if (row->verdict != verdict)
            continue;
        if (!seen++)
            grid_add_heading(grid, titles[verdict]);
        if (!view->top || seen <= view->top || row->fails)
            add_row(diff, row, grid);
        else
            hidden++;
    }
    if (hidden)
        grid_take_rest(grid, &(struct buffer){0}, hidden, NULL);
}

static void add_calls(const struct diff_view *view, struct grid *grid)
{
    const struct diff *diff = view->diff;
    size_t seen = 0;
    for (const struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++) {
        if (!row->calls_changed)
            continue;
        if (!seen++)
            grid_add_heading(grid, diff->has_steps ? "Calls a step changed" : "Calls changed");
        if (view->top && seen > view->top)
            continue;
        double calls[DIFF_SIDES];
        for (size_t i = 0; i < DIFF_SIDES; i++)
            calls[i] =
                diff->has_steps ? row->runs[i].calls_a_step : (double)row->runs[i].whole.calls;
        struct buffer name = {0};
        put_name(diff, row, &name);
        grid_take_line(grid, &name,
                       (struct figure[]){format_calls(calls[RUN_A]), format_calls(calls[RUN_B]),
                                         format_change(calls[RUN_B] / calls[RUN_A] - 1)});
    }
    if (view->top && seen > view->top)
        grid_take_rest(grid, &(struct buffer){0}, seen - view->top, NULL);
}

static void put_sections(const struct diff_view *view, size_t width, struct buffer *out)
{
    struct grid grids[] = {
        {.columns = {{"A", 3},
                     {"B", 4},
                     {"per", 2},
                     {"change", 7},
                     {"noise", 1},
                     {view->diff->has_steps ? "cost/step" : "cost", 6},
                     {"", 5}},
         .column_count = view->diff->failed_count ? COLUMNS : GATE},
        {.columns = {{"A", 2}, {"B", 3}, {"change", 1}}, .column_count = 3},
    };
    for (enum diff_verdict verdict = 0; verdict < DIFF_SAME; verdict++)
        add_section(view, verdict, &grids[0]);
    add_calls(view, &grids[1]);
    grids_render(grids, COUNT_OF(grids), width, out);
    for (size_t i = 0; i < COUNT_OF(grids); i++)
        grid_free(&grids[i]);
}

/* ---- The sentences above them ---- */

void diff_put_subject(const struct diff *diff, const struct diff_row *row, struct buffer *text)
{
    struct buffer name = {0};
    if (role_is_layer(name_role(&(struct name){.category = row->category, .name = row->name})))
        buffer_put_text(text, "layer ");
    put_name(diff, row, &name);
    display_put(text, buffer_text(&name), SENTENCE_NAME_WIDTH);
    text->failed |= name.failed;
    buffer_free(&name);
}

/* A new row is never slower, but it may well be the culprit. */
static void put_costly_newcomer(const struct diff *diff, const struct diff_row *row,
                                struct buffer *text)
{
    if (row->cost_ns[DIFF_SELF] <= fabs(diff->rows[0].cost_ns[DIFF_SELF]))
        return;
    buffer_put_char(text, '\n');
    diff_put_subject(diff, row, text);
    buffer_printf(text, " is new, and takes %s%s.", format_time(row->cost_ns[DIFF_SELF]).text,
                  diff->has_steps ? " a step" : "");
}

/* A tiny row may well double, and matter to nobody. */
static bool is_slight(const struct diff *diff, size_t slower_count)
{
    const struct stats *whole = diff->runs[RUN_B]->losses;
    double cost_ns = 0;
    for (size_t i = 0; i < slower_count; i++)
        cost_ns += diff->rows[i].cost_ns[DIFF_TOTAL];
    return 100 * cost_ns <
           (diff->has_steps ? diff->step_ns[RUN_B] : (double)(whole->to_ns - whole->from_ns));
}

static void put_answer(const struct diff *diff, struct buffer *text)
{
    size_t slower = diff->verdict_counts[DIFF_SLOWER] + diff->verdict_counts[DIFF_SLOWER_WITHIN];
    if (!slower && diff->problem) {
        buffer_printf(text, "No answer: %s.", diff->problem);
        return;
    }
    if (!slower) {
        buffer_put_text(text, "Nothing got slower past the noise, of ");
        put_counted(text, (int64_t)diff->judged_count, "row");
        buffer_put_text(text, " that could be judged.");
        return;
    }
    const struct diff_row *worst = diff->rows;
    diff_put_subject(diff, worst, text);
    buffer_printf(text, " got slower: from %s to %s a %s (%s).",
                  format_time(worst->runs[RUN_A].time[DIFF_TOTAL].mean).text,
                  format_time(worst->runs[RUN_B].time[DIFF_TOTAL].mean).text,
                  worst->is_per_step ? "step" : "call", format_change(worst->change).text);
    if (slower > 1) {
        buffer_put_text(text, "\nSo did ");
        put_counted(text, (int64_t)slower - 1, "other row");
        buffer_put_char(text, '.');
    }
    if (is_slight(diff, slower))
        buffer_printf(text, "\nThat adds under 1%% to %s.", diff->has_steps ? "a step" : "the run");
    if (diff->verdict_counts[DIFF_NEW])
        put_costly_newcomer(diff, &diff->rows[slower], text);
    if (diff->problem)
        buffer_printf(text, "\nBut %s.", diff->problem);
}

static void put_run(const struct diff_view *view, enum diff_side side, struct buffer *out)
{
    const struct diff_run *run = view->diff->runs[side];
    buffer_put_text(out, side == RUN_A ? "A  " : "B  ");
    display_put(out, view->paths[side], SENTENCE_NAME_WIDTH);
    if (run->losses->from_ns <= run->losses->to_ns)
        buffer_printf(out, ": %s", format_duration(run->losses->to_ns - run->losses->from_ns).text);
    if (run->steps->count) {
        buffer_put_text(out, ", ");
        put_counted(out, (int64_t)run->steps->count, "step");
    }
    if (view->diff->has_steps)
        buffer_printf(out, " of %s", format_time(view->diff->step_ns[side]).text);
    buffer_put_char(out, '\n');
}

static void put_losses(const struct stats *losses, const char *run, struct buffer *text)
{
    if (losses->dropped) {
        buffer_printf(text, "Warning: %s dropped ", run);
        put_counted(text, losses->dropped, "event");
        buffer_put_text(text, ". ");
    }
    if (losses->damaged)
        buffer_printf(text, "Warning: %s is damaged, cut short or not yet whole. ", run);
    if (losses->unfinished_count)
        buffer_printf(text, "Warning: %s has unfinished spans, which are in no figure. ", run);
    if (losses->kept_from_ns)
        buffer_printf(text, "Only the part of %s that keep_last kept is compared. ", run);
    text->size -= text->size > 0;
}

static void put_caveats(const struct diff *diff, size_t width, struct buffer *text,
                        struct buffer *out)
{
    for (size_t i = 0; i < DIFF_SIDES; i++) {
        put_losses(diff->runs[i]->losses, i == RUN_A ? "A" : "B", text);
        display_take_paragraph(out, text, width);
    }
    if (!diff->has_steps && (diff->runs[RUN_A]->steps->count || diff->runs[RUN_B]->steps->count))
        buffer_printf(text, "Means are per call: per step needs %d steps of one kind in each run.",
                      DIFF_LEAST_BATCHES);
    display_take_paragraph(out, text, width);
    if (fabs(diff->shift) > NOTABLE_SHIFT)
        buffer_printf(text, "The middle row moved by %s, so the machine may have differed too.",
                      format_change(diff->shift).text);
    display_take_paragraph(out, text, width);
}

void render_diff_table(const struct diff_view *view, struct buffer *out)
{
    size_t width = view->width ? view->width : DISPLAY_UNLIMITED;
    struct buffer text = {0};
    put_answer(view->diff, out);
    buffer_put_text(out, "\n\n");
    put_run(view, RUN_A, out);
    put_run(view, RUN_B, out);
    put_caveats(view->diff, width, &text, out);
    buffer_free(&text);
    put_sections(view, width, out);
}
