/* The memory analysis as one CSV table. */
#include <inttypes.h>

#include "render/csv.h"
#include "render/memory_render.h"

static const char heading[] = "kind,host,device,by,name,category,pid,bytes,count,after_ns\n";

static void open_row(struct buffer *out, const char *kind, const struct memory_device *device)
{
    buffer_put_text(out, kind);
    csv_put_text(out, device->host);
    csv_put_text(out, device->name);
}

static void put_holders(const struct memory_device *device, enum memory_moment moment,
                        enum memory_grouping grouping, struct buffer *out)
{
    const struct memory_holders *holders = &device->holders[moment][grouping];
    for (size_t i = 0; i < holders->count; i++) {
        const struct memory_holder *holder = &holders->items[i];
        open_row(out, moment == AT_PEAK ? "at_peak" : "at_end", device);
        buffer_printf(out, ",%s", memory_grouping_name(grouping));
        csv_put_text(out, holder->name);
        csv_put_text(out, holder->category);
        buffer_put_char(out, ',');
        if (grouping == BY_PROCESS)
            buffer_printf(out, "%" PRId64, holder->pid);
        buffer_printf(out, ",%" PRId64 ",%" PRId64 ",\n", holder->bytes, holder->blocks);
    }
}

static void put_device(const struct memory_report *report, const struct memory_device *device,
                       struct buffer *out)
{
    open_row(out, "peak", device);
    buffer_printf(out, ",,,,,%" PRId64 ",,%" PRId64 "\n", device->bytes[AT_PEAK],
                  device->peak_ns - report->from_ns);
    open_row(out, "end", device);
    buffer_printf(out, ",,,,,%" PRId64 ",,\n", device->bytes[AT_END]);
    open_row(out, "allocations", device);
    buffer_printf(out, ",,,,,,%" PRId64 ",\n", device->allocation_count);
    open_row(out, "frees", device);
    buffer_printf(out, ",,,,,,%" PRId64 ",\n", device->free_count);
    for (enum memory_moment moment = 0; moment < MEMORY_MOMENTS; moment++)
        for (enum memory_grouping grouping = 0; grouping < MEMORY_GROUPINGS; grouping++)
            put_holders(device, moment, grouping, out);
}

static void put_loss(struct buffer *out, const char *kind, int64_t count)
{
    if (count)
        buffer_printf(out, "%s,,,,,,,,%" PRId64 ",\n", kind, count);
}

void render_memory_csv(const struct memory_view *view, struct buffer *out)
{
    const struct memory_report *report = view->report;
    buffer_put_text(out, heading);
    for (size_t i = 0; i < report->device_count; i++)
        put_device(report, &report->devices[i], out);
    put_loss(out, "dropped", report->dropped);
    put_loss(out, "folded_names", report->folded_names);
    put_loss(out, "incomplete", report->damaged);
}
