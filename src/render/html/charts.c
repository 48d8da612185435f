/* The data of the flame graph, and of the charts of steps and memory. */
#include <stdlib.h>

#include "render/html/writer.h"

/* ---- The flame graph ---- */

static bool has_flame(const struct page_writer *page)
{
    const struct flame_node *roots = page->content->flame->nodes;
    return roots[FLAME_HOST].total_ns || roots[FLAME_DEVICE].total_ns;
}

static void note_flame_omissions(struct page_writer *page, size_t shown)
{
    const struct flame *flame = page->content->flame;
    size_t all = 0;
    for (size_t i = 0; i < flame->count; i++)
        all += flame->nodes[i].total_ns > 0;
    if (shown < all)
        page_note(page, "This page holds the widest %s of %s frames.",
                  format_count((int64_t)shown).text, format_count((int64_t)all).text);
    if (flame->folded_spans)
        page_note(page,
                  "The time of %s went to the frame above, as the graph has room for %d levels "
                  "and %s frames.",
                  html_counted(flame->folded_spans, "span").text, FLAME_MAX_DEPTH,
                  format_count(FLAME_MAX_NODES).text);
}

/* A node is its parent's place in the list, its name, and three figures. A root has -1 for the
 * first, and a title for the second. */
static void put_flame(struct page_writer *page)
{
    const struct flame *flame = page->content->flame;
    size_t count = PAGE_MAX_FLAME_NODES;
    uint32_t *widest = flame_widest(flame, &count);
    uint32_t *listed_at = calloc(flame->count, sizeof *listed_at);
    page->data.failed |= !widest || !listed_at;
    data_open(page, "nodes", '[');
    for (uint32_t i = 0; widest && listed_at && i < count; i++) {
        const struct flame_node *node = &flame->nodes[widest[i]];
        listed_at[widest[i]] = i;
        data_open(page, NULL, '[');
        data_integer(page, NULL, node->row ? (int64_t)listed_at[node->parent] : -1);
        if (node->row)
            data_name(page, node->row);
        else
            data_text(page, NULL, widest[i] == FLAME_HOST ? "All threads" : "All GPU streams");
        data_integer(page, NULL, node->total_ns);
        data_integer(page, NULL, node->self_ns);
        data_integer(page, NULL, node->count);
        data_close(page, ']');
    }
    data_close(page, ']');
    note_flame_omissions(page, count);
    free(widest);
    free(listed_at);
}

const struct page_section flame_section = {
    .id = "flame",
    .title = "Flame graph",
    .view = "flame",
    .caption = "Each span is under the one that it ran within, as wide as its share of the time. "
               "Click one to zoom in.",
    .has_data = has_flame,
    .put = put_flame};

/* ---- Steps ---- */

static bool has_steps(const struct page_writer *page)
{
    return page->content->steps->count > 0;
}

static void put_steps(struct page_writer *page)
{
    const struct step_times *steps = page->content->steps;
    bool is_grouped = false;
    data_integer(page, "median", steps->median_ns);
    data_integer(page, "slowAbove", steps->outlier_above_ns);
    data_open(page, "points", '[');
    for (size_t i = 0; i < steps->point_count; i++) {
        const struct step_point *point = &steps->points[i];
        if (!point->count)
            continue;
        const int64_t values[] = {point->first,
                                  point->last,
                                  point->total_ns / point->count,
                                  point->min_ns,
                                  point->max_ns,
                                  point->forward_ns / point->count,
                                  point->backward_ns / point->count};
        data_open(page, NULL, '[');
        for (size_t at = 0; at < COUNT_OF(values); at++)
            data_integer(page, NULL, values[at]);
        data_close(page, ']');
        is_grouped |= point->count > 1;
    }
    data_close(page, ']');
    if (is_grouped)
        page_note(page,
                  "A bar is the mean of several steps%s, and its line reaches the slowest. "
                  "<code>opscope stats --by step</code> lists each.",
                  steps->process_count > 1 ? ", from every process" : "");
}

const struct page_section steps_section = {
    .id = "steps",
    .title = "Steps",
    .view = "steps",
    .caption = "How long each step took.",
    .hint = "Make each step a Frame. In PyTorch, <code>profile_layers=true</code> makes "
            "one of each optimizer step. With torch.profiler, call its <code>step()</code>.",
    .has_data = has_steps,
    .put = put_steps};

/* ---- Memory ---- */

size_t highest_peaks(const struct memory_report *memory, const struct memory_device **devices,
                     size_t limit)
{
    size_t count = 0;
    for (size_t i = 0; i < memory->device_count; i++) {
        const struct memory_device *device = &memory->devices[i];
        if (device->bytes[AT_PEAK] <= 0)
            continue;
        size_t at = count;
        for (; at && devices[at - 1]->bytes[AT_PEAK] < device->bytes[AT_PEAK]; at--)
            if (at < limit)
                devices[at] = devices[at - 1];
        if (at < limit)
            devices[at] = device;
        count += count < limit;
    }
    return count;
}

static bool has_memory(const struct page_writer *page)
{
    const struct memory_device *device;
    return highest_peaks(page->content->memory, &device, 1) > 0;
}

static void put_holders(struct page_writer *page, const char *title,
                        const struct memory_holders *holders)
{
    bool has_names = false;
    for (size_t i = 0; i < holders->count; i++)
        has_names |= holders->items[i].is_named;
    if (!has_names)
        return;
    data_open(page, title, '[');
    for (size_t i = 0; i < MIN(holders->count, PAGE_MAX_HOLDERS); i++) {
        data_open(page, NULL, '[');
        data_text(page, NULL, holders->items[i].name);
        data_text(page, NULL, holders->items[i].pass ? holders->items[i].pass : "");
        data_integer(page, NULL, holders->items[i].bytes);
        data_close(page, ']');
    }
    data_close(page, ']');
}

static void put_device(struct page_writer *page, const struct memory_device *device)
{
    data_open(page, NULL, '{');
    data_text(page, "name", device->name);
    data_text(page, "host", device->host);
    data_integer(page, "peak", device->bytes[AT_PEAK]);
    data_integer(page, "peakTime", device->peak_ns - page->from_ns);
    data_open(page, "points", '[');
    for (size_t i = 0; i < device->point_count; i++) {
        data_open(page, NULL, '[');
        data_integer(page, NULL, device->points[i].time_ns - page->from_ns);
        data_integer(page, NULL, device->points[i].most_bytes);
        data_integer(page, NULL, device->points[i].last_bytes);
        data_close(page, ']');
    }
    data_close(page, ']');
    data_open(page, "holders", '{');
    put_holders(page, "layer", &device->holders[AT_PEAK][BY_LAYER]);
    put_holders(page, "operator", &device->holders[AT_PEAK][BY_OPERATOR]);
    put_holders(page, "scope", &device->holders[AT_PEAK][BY_SCOPE]);
    data_close(page, '}');
    data_close(page, '}');
}

static void put_memory(struct page_writer *page)
{
    const struct memory_report *memory = page->content->memory;
    const struct memory_device *devices[PAGE_MAX_DEVICES];
    size_t count = highest_peaks(memory, devices, COUNT_OF(devices));
    data_integer(page, "duration", page->duration_ns);
    data_open(page, "devices", '[');
    for (size_t i = 0; i < count; i++)
        put_device(page, devices[i]);
    data_close(page, ']');
    if (count < memory->device_count)
        page_note(page,
                  "This page holds %zu of %s, those with the highest peaks. "
                  "<code>opscope memory</code> prints them all.",
                  count, html_counted((int64_t)memory->device_count, "device").text);
}

const struct page_section memory_section = {
    .id = "memory",
    .title = "Memory",
    .view = "memory",
    .caption = "What was allocated on each device, over time.",
    .hint = "Record PyTorch with <code>profile_memory</code> on, or any program with "
            "<code>opscope run --malloc</code>.",
    .has_data = has_memory,
    .put = put_memory};
