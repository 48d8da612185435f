/* The memory table. For each device: a few lines on its peak, then who held it, then what was left.
 * Apart from names it is ASCII. */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/name_roles.h"
#include "render/display.h"
#include "render/grid.h"
#include "render/memory_render.h"

enum { NARROWEST_TABLE = 20 };

struct page {
    const struct memory_report *report;
    size_t top;
    size_t width;
    struct buffer line;
    struct buffer *out;
};

/* Both empty the line. This one is for our own words, and the next for any with names. */
static void end_paragraph(struct page *page)
{
    display_take_paragraph(page->out, &page->line, page->width);
}

static void end_line(struct page *page)
{
    display_take_line(page->out, &page->line, page->width);
}

static struct figure bytes_figure(int64_t bytes)
{
    return format_bytes((struct number){.integer = bytes});
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* ---- Lists of holders ---- */

static void add_row(struct page *page, struct grid *grid, int64_t bytes, int64_t blocks,
                    int64_t whole_bytes)
{
    struct figure cells[] = {bytes_figure(bytes), format_share(bytes, whole_bytes),
                             blocks ? format_count(blocks) : (struct figure){"-"}};
    grid_add_line(grid, buffer_text(&page->line), cells);
    grid->failed |= page->line.failed;
    buffer_clear(&page->line);
}

static void put_process(struct buffer *line, int64_t pid, const char *name)
{
    buffer_printf(line, "%" PRId64, pid);
    if (*name)
        buffer_printf(line, " (%s)", name);
}

static void put_holder(struct buffer *line, const struct memory_holder *holder,
                       enum memory_grouping grouping)
{
    if (grouping == BY_PROCESS) {
        put_process(line, holder->pid, holder->name);
        return;
    }
    buffer_put_text(line, *holder->name ? holder->name : "\"\"");
    if (holder->pass)
        buffer_printf(line, " (%s)", holder->pass);
    else if (*holder->category && name_role(&(struct name){.category = holder->category,
                                                           .name = holder->name}) != ROLE_OPERATOR)
        buffer_printf(line, "  [%s]", holder->category);
}

static void add_section(struct page *page, struct grid *grid, const struct memory_device *device,
                        enum memory_moment moment, enum memory_grouping grouping)
{
    const struct memory_holders *holders = &device->holders[moment][grouping];
    char title[48];
    snprintf(title, sizeof title, "%s, by %s", moment == AT_PEAK ? "At the peak" : "At the end",
             memory_grouping_name(grouping));
    grid_add_heading(grid, title);
    int64_t rest_bytes = 0, rest_blocks = 0;
    for (size_t i = 0; i < holders->count; i++) {
        const struct memory_holder *holder = &holders->items[i];
        if (i < page->top) {
            put_holder(&page->line, holder, grouping);
            add_row(page, grid, holder->bytes, holder->blocks, device->bytes[moment]);
        } else {
            rest_bytes += holder->bytes;
            rest_blocks += holder->blocks;
        }
    }
    if (holders->count > page->top) {
        buffer_printf(&page->line, "... %s more",
                      format_count((int64_t)(holders->count - page->top)).text);
        add_row(page, grid, rest_bytes, rest_blocks, device->bytes[moment]);
    }
}

static bool has_names(const struct memory_holders *holders)
{
    for (size_t i = 0; i < holders->count; i++)
        if (holders->items[i].is_named)
            return true;
    return false;
}

static bool says_something(const struct memory_device *device, enum memory_moment moment,
                           enum memory_grouping grouping)
{
    const struct memory_holders *holders = device->holders[moment];
    if (has_names(&holders[grouping]))
        return grouping != BY_PROCESS || device->process_count > 1;
    /* With no names at all, one list must still say how much is older than the trace. */
    return grouping == BY_SCOPE && holders[BY_SCOPE].count && device->allocation_count &&
           !has_names(&holders[BY_LAYER]) && !has_names(&holders[BY_OPERATOR]);
}

static void put_sections(struct page *page, const struct memory_device *device)
{
    struct grid grid = {.columns = {{"size", 3}, {"share", 2}, {"blocks", 1}}, .column_count = 3};
    for (enum memory_moment moment = 0; moment < MEMORY_MOMENTS; moment++)
        for (enum memory_grouping grouping = 0; grouping < MEMORY_GROUPINGS; grouping++)
            if (says_something(device, moment, grouping))
                add_section(page, &grid, device, moment, grouping);
    grids_render(&grid, 1, page->width, page->out);
    grid_free(&grid);
}

/* ---- The lines above them ---- */

/* Starts a line of what the peak came in, unless it came in no such thing. */
static bool open_activity(struct page *page, const char *what, const char *name)
{
    if (name)
        buffer_printf(&page->line, "  in %-9s%s", what, name);
    return name != NULL;
}

static void put_activity(struct page *page, const struct memory_device *device)
{
    const struct memory_activity *activity = &device->at_peak;
    if (device->process_count > 1 && open_activity(page, "process", "")) {
        put_process(&page->line, activity->pid, activity->process_name);
        end_line(page);
    }
    if (open_activity(page, "frame", activity->frame)) {
        if (activity->frame_number >= 0)
            buffer_printf(&page->line, " %" PRId64, activity->frame_number);
        end_line(page);
    }
    if (open_activity(page, "span", activity->span))
        end_line(page);
    if (open_activity(page, "layer", activity->layer)) {
        buffer_printf(&page->line, " (%s)", activity->pass);
        end_line(page);
    }
    if (open_activity(page, "operator", activity->operator_name))
        end_line(page);
}

static void put_counts(struct page *page, const struct memory_device *device)
{
    struct buffer *line = &page->line;
    if (device->allocation_count || device->free_count)
        buffer_printf(line, "%s allocation%s and %s free%s. ",
                      format_count(device->allocation_count).text, plural(device->allocation_count),
                      format_count(device->free_count).text, plural(device->free_count));
    else
        buffer_put_text(line, "The trace has totals only, so it cannot say who held them. ");
    buffer_printf(line, "%s was still live at the end.",
                  device->bytes[AT_END] ? bytes_figure(device->bytes[AT_END]).text : "Nothing");
    end_paragraph(page);
    if (device->process_count > 1) {
        buffer_printf(line, "The peak is that of %s processes together. The end is each one's own.",
                      format_count((int64_t)device->process_count).text);
        end_paragraph(page);
    }
}

static void put_device(struct page *page, const struct memory_device *device)
{
    const struct memory_report *report = page->report;
    buffer_put_text(&page->line, device->name);
    if (*device->host &&
        strcmp(report->devices[0].host, report->devices[report->device_count - 1].host) != 0)
        buffer_printf(&page->line, " on %s", device->host);
    buffer_printf(&page->line, ": peak %s, at %s of %s", bytes_figure(device->bytes[AT_PEAK]).text,
                  format_duration(device->peak_ns - report->from_ns).text,
                  format_duration(report->to_ns - report->from_ns).text);
    end_line(page);
    put_activity(page, device);
    put_counts(page, device);
    put_sections(page, device);
}

static void put_warnings(struct page *page)
{
    const struct memory_report *report = page->report;
    if (report->dropped)
        buffer_printf(&page->line,
                      "Warning: %s event%s dropped in %s gap%s, so counts are too low, and the "
                      "peak may be.",
                      format_count(report->dropped).text, plural(report->dropped),
                      format_count(report->gap_count).text, plural(report->gap_count));
    end_paragraph(page);
    if (report->damaged)
        buffer_put_text(&page->line, "Warning: the trace is damaged, cut short or not yet whole, "
                                     "so events are missing.");
    end_paragraph(page);
    if (report->folded_names)
        buffer_printf(&page->line,
                      "Warning: %s name%s past max_names folded into \"" NAME_FOLDED "\".",
                      format_count(report->folded_names).text, plural(report->folded_names));
    end_paragraph(page);
}

void render_memory_table(const struct memory_view *view, struct buffer *out)
{
    struct page page = {
        .report = view->report,
        .top = view->top ? view->top : SIZE_MAX,
        .width = view->width ? MAX(view->width, NARROWEST_TABLE) : DISPLAY_UNLIMITED,
        .out = out,
    };
    size_t size_before = out->size;
    put_warnings(&page);
    for (size_t i = 0; i < view->report->device_count; i++) {
        buffer_repeat(out, '\n', i ? 2 : out->size > size_before);
        put_device(&page, &view->report->devices[i]);
    }
    buffer_free(&page.line);
}
