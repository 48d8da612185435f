/* The data of the heat map of ranks against steps. */
#include "render/html/writer.h"

static bool has_ranks(const struct page_writer *page)
{
    return page->content->ranks->heat.column_count > 0;
}

/* A row is its first and last ranks, whether it holds a straggler, and its cells. */
static void put_row(struct page_writer *page, size_t row)
{
    const struct ranks_report *report = page->content->ranks;
    const struct rank_heat *heat = &report->heat;
    size_t first = row * heat->ranks_a_row, end = MIN(first + heat->ranks_a_row, report->row_count);
    bool has_straggler = false;
    for (size_t i = first; i < end; i++)
        has_straggler |= report->rows[i].is_straggler;
    data_open(page, NULL, '[');
    data_integer(page, NULL, report->rows[first].rank);
    data_integer(page, NULL, report->rows[end - 1].rank);
    data_integer(page, NULL, has_straggler);
    data_open(page, NULL, '[');
    for (size_t i = 0; i < heat->column_count; i++)
        data_integer(page, NULL, heat->late_ns[row][i]);
    data_close(page, ']');
    data_close(page, ']');
}

static void put_ranks(struct page_writer *page)
{
    const struct rank_heat *heat = &page->content->ranks->heat;
    int64_t origin = heat->has_steps ? 0 : heat->first;
    data_integer(page, "hasSteps", heat->has_steps);
    data_integer(page, "first", heat->first - origin);
    data_integer(page, "last", heat->last - origin);
    data_integer(page, "columnWidth", heat->column_width);
    data_integer(page, "period", heat->period_ns);
    data_open(page, "rows", '[');
    for (size_t row = 0; row < heat->row_count; row++)
        put_row(page, row);
    data_close(page, ']');
    if (heat->ranks_a_row > 1)
        page_note(page, "A row shows the latest of %zu ranks.", heat->ranks_a_row);
    if (!heat->has_steps)
        page_note(page, "The trace has no steps, so columns are times from the first collective.");
    else if (heat->column_width > 1)
        page_note(page, "A column is the mean of %s.",
                  html_counted(heat->column_width, "step").text);
}

const struct page_section ranks_section = {
    .id = "ranks",
    .title = "Ranks",
    .view = "ranks",
    .caption = "How much later than the typical rank each came to its collectives, through work of "
               "its own, while others waited. <code>opscope ranks</code> has the figures.",
    .has_data = has_ranks,
    .put = put_ranks};
