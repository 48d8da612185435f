/* The answer in words, then a line for each rank. */
#include <inttypes.h>
#include <stdlib.h>

#include "render/clocks_render.h"
#include "render/display.h"
#include "render/grid.h"
#include "render/ranks_render.h"

enum { PROSE_WIDTH = 100, MAX_EXPLAINED = 3, MAX_ABSENTEES = 4, MAX_DELAYS = 5, NAME_WIDTH = 40 };

static size_t width_of(const struct ranks_view *view)
{
    return view->width ? view->width : DISPLAY_UNLIMITED;
}

/* Empties the words. */
static void take_paragraph(const struct ranks_view *view, struct buffer *words, struct buffer *out)
{
    display_take_paragraph(out, words, MIN(width_of(view), PROSE_WIDTH));
}

static void take_grid(const struct ranks_view *view, struct grid *grid, struct buffer *out)
{
    grids_render(grid, 1, width_of(view), out);
    grid_free(grid);
}

static void put_heading(const struct ranks_view *view, struct buffer *out)
{
    const struct ranks_report *report = view->report;
    struct buffer words = {0};
    buffer_put_text(&words, format_count((int64_t)report->row_count).text);
    if (report->missing_count)
        buffer_printf(&words, " of %s", format_count(report->world_size).text);
    buffer_put_text(&words, report->world_size == 1 ? " rank" : " ranks");
    if (report->host_count > 1)
        buffer_printf(&words, " on %s hosts", format_count((int64_t)report->host_count).text);
    buffer_printf(&words, ", %s collective%s matched", format_count(report->matched_count).text,
                  report->matched_count == 1 ? "" : "s");
    take_paragraph(view, &words, out);
}

static void put_stuck(const struct ranks_view *view, struct buffer *out)
{
    const struct ranks_report *report = view->report;
    struct buffer words = {0};
    for (size_t i = 0; i < MIN(report->stuck_count, MAX_EXPLAINED); i++) {
        const struct rank_stuck *stuck = &report->stuck[i];
        buffer_put_char(out, '\n');
        ranks_put_stuck(&words, stuck);
        take_paragraph(view, &words, out);
        ranks_put_stay(&words, stuck);
        take_paragraph(view, &words, out);
        for (size_t at = 0; at < MIN(stuck->absent_count, MAX_ABSENTEES); at++) {
            ranks_put_absentee(&words, &stuck->absent[at]);
            take_paragraph(view, &words, out);
        }
    }
    if (report->stuck_count > MAX_EXPLAINED) {
        buffer_put_text(&words, "More were never completed: --format json lists them.");
        buffer_put_char(out, '\n');
        take_paragraph(view, &words, out);
    }
}

static void put_causes(const struct ranks_view *view, const struct rank_row *row,
                       struct buffer *out)
{
    const struct rank_causes *causes = &row->causes;
    struct grid grid = {.columns = {{"Its time", 2}, {"A typical rank's", 1}, {"Extra", 3}},
                        .column_count = 3};
    struct buffer name = {0};
    if (!causes->count)
        return;
    buffer_printf(&name, "Before %s late arrival%s, rank %" PRIu32 " was in",
                  format_count(causes->stretch_count).text, causes->stretch_count == 1 ? "" : "s",
                  row->rank);
    grid_take_heading(&grid, &name);
    for (const struct rank_cause *cause = causes->items; cause < causes->items + causes->count;
         cause++)
        grid_add_line(&grid, cause->name->name,
                      (struct figure[GRID_MAX_COLUMNS]){
                          format_duration(cause->own_ns), format_duration(cause->others_ns),
                          format_duration(cause->own_ns - cause->others_ns)});
    take_grid(view, &grid, out);
}

static void add_row(const struct ranks_report *report, const struct rank_row *row,
                    struct grid *grid)
{
    const struct time_shares *shares = &row->shares;
    struct buffer name = {0};
    buffer_printf(&name, "%" PRIu32 "%s", row->rank, row->is_straggler ? " (straggler)" : "");
    if (report->host_count > 1)
        buffer_printf(&name, " on %s", row->host);
    grid_take_line(grid, &name,
                   (struct figure[GRID_MAX_COLUMNS]){
                       format_duration(row->waited_ns), format_duration(row->caused_ns),
                       format_duration(row->late_ns), format_count(row->last_count),
                       format_share(shares->compute_ns, shares->total_ns),
                       format_share(shares->communication_ns, shares->total_ns),
                       format_share(shares->overlap_ns, shares->total_ns)});
}

static int compare_blame(const void *left, const void *right)
{
    const struct rank_row *a = left, *b = right;
    int order = COMPARE(b->is_straggler, a->is_straggler);
    order = order ? order : COMPARE(b->caused_ns, a->caused_ns);
    order = order ? order : COMPARE(b->late_ns, a->late_ns);
    return order ? order : COMPARE(a->rank, b->rank);
}

/* A small job is in the order of its ranks, and a large one has the worst first. */
static void put_rows(const struct ranks_view *view, struct buffer *out)
{
    const struct ranks_report *report = view->report;
    struct rank_row *by_blame = calloc(report->row_count, sizeof *by_blame);
    if (!by_blame) {
        out->failed = true;
        return;
    }
    memcpy(by_blame, report->rows, report->row_count * sizeof *by_blame);
    qsort(by_blame, report->row_count, sizeof *by_blame, compare_blame);
    for (size_t i = 0; i < MIN(report->straggler_count, MAX_EXPLAINED); i++)
        put_causes(view, &by_blame[i], out);

    struct grid grid = {.columns = {{"Waited", 6},
                                    {"Caused", 7},
                                    {"Late by", 5},
                                    {"Last", 1},
                                    {"Compute", 4},
                                    {"Comm.", 3},
                                    {"Overlap", 2}},
                        .column_count = 7};
    size_t shown = view->top ? MIN(view->top, report->row_count) : report->row_count;
    grid_add_heading(&grid, "Rank");
    for (size_t i = 0; i < shown; i++)
        add_row(report, shown < report->row_count ? &by_blame[i] : &report->rows[i], &grid);
    if (shown < report->row_count)
        grid_take_rest(&grid, &(struct buffer){0}, report->row_count - shown, NULL);
    take_grid(view, &grid, out);
    free(by_blame);
}

static void put_delays(const struct ranks_view *view, struct buffer *out)
{
    const struct ranks_report *report = view->report;
    struct buffer words = {0};
    if (report->delay_count)
        buffer_put_text(out, "\nMost waiting caused by one arrival\n");
    for (size_t i = 0; i < MIN(report->delay_count, MAX_DELAYS); i++) {
        const struct rank_delay *delay = &report->delays[i];
        const struct rank_cause *cause = delay->causes.items;
        buffer_printf(&words, "%9s  rank %" PRIu32 " at ", format_duration(delay->caused_ns).text,
                      delay->rank);
        ranks_put_meeting(&words, &delay->at);
        if (delay->causes.count) {
            buffer_printf(&words, ": %s more in ",
                          format_duration(cause->own_ns - cause->others_ns).text);
            display_put(&words, cause->name->name, NAME_WIDTH);
        }
        display_take_line(out, &words, width_of(view));
    }
}

static void put_clocks(const struct ranks_view *view, struct buffer *out)
{
    const struct clocks *clocks = &view->report->clocks;
    struct buffer words = {0};
    struct grid grid;
    if (clocks->count < 2)
        return;
    buffer_put_char(out, '\n');
    clocks_put_summary(&words, clocks);
    take_paragraph(view, &words, out);
    if (clocks_make_grid(&grid, clocks, view->top))
        take_grid(view, &grid, out);
}

void render_ranks_table(const struct ranks_view *view, struct buffer *out)
{
    struct buffer words = {0};
    if (!view->report->row_count)
        return;
    put_heading(view, out);
    put_stuck(view, out);
    buffer_put_char(out, '\n');
    ranks_put_verdict(&words, view->report);
    buffer_put_text(&words, view->report->matched_count ? " " : "");
    ranks_put_cost(&words, view->report);
    take_paragraph(view, &words, out);
    put_rows(view, out);
    put_delays(view, out);
    put_clocks(view, out);
    for (size_t note = 0, count = 0; note < RANKS_NOTES; note++) {
        if (!ranks_put_note(&words, view->report, note))
            continue;
        if (!count++)
            buffer_put_text(out, ranks_are_complete(view->report) ? "\n"
                                                                  : "\nThis answer is partial.\n");
        take_paragraph(view, &words, out);
    }
}
