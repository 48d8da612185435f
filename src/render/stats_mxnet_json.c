/* The JSON of MXNet's dumps(). The order of the keys carries the sort. */
#include <inttypes.h>
#include <stdlib.h>

#include "render/display.h"
#include "render/mxnet_layout.h"

static void put_row(struct buffer *out, const struct entry *entry, bool is_memory)
{
    struct buffer name = {0};
    mxnet_put_name(&name, entry);
    display_put_json(out, buffer_text(&name));
    out->failed |= name.failed;
    buffer_free(&name);

    buffer_printf(out, ": {\"Count\": %" PRId64, entry_count_of(entry));
    if (!is_memory)
        buffer_printf_c(out, ", \"Total\": %.4Lf", mxnet_value(entry, SORT_TOTAL));
    buffer_printf_c(out, ", \"Min\": %.4Lf, \"Max\": %.4Lf, \"Avg\": %.4Lf}",
                    mxnet_value(entry, SORT_MIN), mxnet_value(entry, SORT_MAX),
                    mxnet_value(entry, SORT_AVG));
}

static void put_sections(struct buffer *out, const struct mxnet_layout *layout, bool is_memory)
{
    size_t written = 0;
    buffer_printf(out, "    \"%s\": {", is_memory ? "Memory" : "Time");
    for (size_t i = 0; i < layout->section_count; i++) {
        const struct mxnet_section *section = &layout->sections[i];
        if (section->is_memory != is_memory)
            continue;
        buffer_put_text(out, written++ ? ",\n        " : "\n        ");
        display_put_json(out, section->title);
        buffer_put_text(out, ": {");
        for (size_t j = 0; j < section->entry_count; j++) {
            buffer_put_text(out, j ? ",\n            " : "\n            ");
            put_row(out, &section->entries[j], is_memory);
        }
        buffer_put_text(out, section->entry_count ? "\n        }" : "}");
    }
    buffer_put_text(out, written ? "\n    },\n" : "},\n");
}

void render_stats_mxnet_json(struct stats_view *view, struct buffer *out)
{
    struct mxnet_layout layout;
    out->failed |= !mxnet_layout_build(&layout, view);
    buffer_put_text(out, "{\n");
    put_sections(out, &layout, false);
    put_sections(out, &layout, true);
    if (view->stats->dropped)
        buffer_printf(out, "    \"Dropped\": %" PRId64 ",\n", view->stats->dropped);
    if (!stats_complete(view->stats))
        buffer_put_text(out, "    \"Complete\": false,\n");
    buffer_put_text(out, "    \"Unit\": {\"Time\": \"ms\", \"Memory\": \"kB\"}\n}\n");
    free(layout.sections);
}
