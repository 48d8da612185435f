#include "render/mxnet_layout.h"

#include <math.h>
#include <stdlib.h>

static bool is_memory(const struct entry *entry)
{
    const char *category = entry->row->category;
    return entry->kind == ENTRY_COUNTER &&
           (strcmp(category, CATEGORY_MEMORY) == 0 || strcmp(category, "Pool Memory") == 0);
}

long double mxnet_value(const struct entry *entry, enum sort_key key)
{
    long double value = entry_value(entry, key);
    if (key == SORT_COUNT)
        return value;
    long double unit = entry->kind == ENTRY_SPANS ? 1e6L : is_memory(entry) ? 1e3L : 1;
    if (fabsl(value) >= 1e14L) /* scaling up would cost digits */
        return value / unit;
    long double rounded = roundl(value * 1e4L / unit) / 1e4L;
    return rounded == 0 ? 0 : rounded; /* never -0.0000 */
}

void mxnet_put_name(struct buffer *out, const struct entry *entry)
{
    buffer_put_text(out, entry->row->name);
    if (entry->kind == ENTRY_COUNTER && entry->row->spans.count && !is_memory(entry))
        buffer_put_text(out, " (counter)");
}

/* Spans in a memory category have no sizes, so they get a time section after the memory one. */
static int compare_sections(const struct entry *a, const struct entry *b)
{
    int order = strcmp(a->row->category, b->row->category);
    return order ? order : COMPARE(is_memory(b), is_memory(a));
}

static int compare_entries(const void *left, const void *right, void *view)
{
    const struct entry *a = left, *b = right;
    int order = compare_sections(a, b);
    order = order ? order : COMPARE(a->kind == ENTRY_MARKERS, b->kind == ENTRY_MARKERS);
    order = order ? order : stats_view_compare(view, a, b);
    order = order ? order : strcmp(b->row->name, a->row->name);
    return order ? order : COMPARE(a->kind, b->kind);
}

/* MXNet's opperf benchmark reads memory rows until it meets the API's title, and without one it
 * silently loses every operator. */
static void ensure_api_follows_memory(struct mxnet_layout *layout)
{
    bool has_memory = false;
    size_t at = 0;
    for (; at < layout->section_count && strcmp(layout->sections[at].title, CATEGORY_API) < 0; at++)
        has_memory |= strcmp(layout->sections[at].title, CATEGORY_MEMORY) == 0;
    struct mxnet_section *section = &layout->sections[at];
    if (!has_memory || (at < layout->section_count && strcmp(section->title, CATEGORY_API) == 0))
        return;
    memmove(section + 1, section, (layout->section_count++ - at) * sizeof *section);
    *section = (struct mxnet_section){.title = CATEGORY_API};
}

bool mxnet_layout_build(struct mxnet_layout *layout, struct stats_view *view)
{
    *layout = (struct mxnet_layout){calloc(view->entry_count + 1, sizeof *layout->sections), 0};
    if (!layout->sections)
        return false;
    for (size_t i = 0; i < view->entry_count; i++)
        view->entries[i].sort_value = mxnet_value(&view->entries[i], view->sort_key);
    stats_view_sort(view, compare_entries);

    for (size_t i = 0; i < view->entry_count; i++) {
        const struct entry *entry = &view->entries[i];
        if (i == 0 || compare_sections(entry - 1, entry) != 0)
            layout->sections[layout->section_count++] =
                (struct mxnet_section){entry->row->category, is_memory(entry), entry, 0};
        size_t *count = &layout->sections[layout->section_count - 1].entry_count;
        *count += entry->kind != ENTRY_MARKERS && *count < view->top;
    }
    ensure_api_follows_memory(layout);
    return true;
}
