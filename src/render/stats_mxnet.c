/* The table of MXNet's dumps(). Programs parse it: no column may be added or moved. */
#include <inttypes.h>
#include <stdlib.h>

#include "render/display.h"
#include "render/mxnet_layout.h"

enum { NAME_WIDTH = 25 };

static const char time_heading[] =
    "Name                          Total Count        Time (ms)    Min Time (ms)    Max Time (ms)"
    "    Avg Time (ms)\n"
    "----                          -----------        ---------    -------------    -------------"
    "    -------------\n";

static const char memory_heading[] =
    "Name                          Total Count    Min Use  (kB)    Max Use  (kB)    Avg Use  (kB)\n"
    "----                          -----------    -------------    -------------    "
    "-------------\n";

static void put_row(struct buffer *out, const struct entry *entry, bool is_memory)
{
    struct buffer name = {0};
    mxnet_put_name(&name, entry);
    size_t width = display_put(out, buffer_text(&name), DISPLAY_UNLIMITED);
    out->failed |= name.failed;
    buffer_free(&name);

    buffer_repeat(out, ' ', NAME_WIDTH - MIN(width, NAME_WIDTH));
    buffer_printf(out, " %15" PRId64, entry_count_of(entry));
    if (!is_memory)
        buffer_printf_c(out, " %16.4Lf", mxnet_value(entry, SORT_TOTAL));
    buffer_printf_c(out, " %16.4Lf %16.4Lf %16.4Lf\n", mxnet_value(entry, SORT_MIN),
                    mxnet_value(entry, SORT_MAX), mxnet_value(entry, SORT_AVG));
}

void render_stats_mxnet(struct stats_view *view, struct buffer *out)
{
    struct mxnet_layout layout;
    out->failed |= !mxnet_layout_build(&layout, view);
    buffer_put_text(out, "\nProfile Statistics:\n"
                         "\tNote the difference in units for different entries.\n");
    /* Above the first title, where no parser looks for rows. */
    if (view->stats->dropped)
        buffer_printf(out, "\tWarning: events dropped: %" PRId64 ".\n", view->stats->dropped);
    if (!stats_complete(view->stats))
        buffer_put_text(out, "\tWarning: an unknown number of events is missing.\n");

    for (size_t i = 0; i < layout.section_count; i++) {
        const struct mxnet_section *section = &layout.sections[i];
        display_put(out, section->title, DISPLAY_UNLIMITED);
        buffer_put_text(out, "\n=================\n");
        buffer_put_text(out, section->is_memory ? memory_heading : time_heading);
        for (size_t j = 0; j < section->entry_count; j++)
            put_row(out, &section->entries[j], section->is_memory);
        buffer_put_char(out, '\n');
    }
    free(layout.sections);
}
