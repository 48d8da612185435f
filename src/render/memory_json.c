/* The memory analysis as JSON, a holder to a line. */
#include <inttypes.h>

#include "render/json.h"
#include "render/memory_render.h"

static void put_field(struct buffer *out, const char *key, int64_t value)
{
    buffer_printf(out, ",\n      \"%s\": %" PRId64, key, value);
}

static void put_holder(const struct memory_holder *holder, enum memory_grouping grouping,
                       struct buffer *out)
{
    buffer_put_text(out, "\n        {");
    json_put_string(out, memory_grouping_name(grouping), holder->name);
    if (grouping == BY_LAYER)
        json_put_string(out, "pass", holder->pass);
    else if (grouping == BY_OPERATOR)
        json_put_string(out, "category", holder->is_named ? holder->category : NULL);
    else if (grouping == BY_PROCESS)
        buffer_printf(out, ", \"pid\": %" PRId64, holder->pid);
    buffer_printf(out, ", \"bytes\": %" PRId64 ", \"blocks\": %" PRId64 "}", holder->bytes,
                  holder->blocks);
}

static void put_lists(const struct memory_device *device, enum memory_moment moment,
                      struct buffer *out)
{
    static const char *const prefixes[MEMORY_GROUPINGS] = {[BY_SCOPE] = "",
                                                           [BY_LAYER] = "layers_",
                                                           [BY_OPERATOR] = "operators_",
                                                           [BY_PROCESS] = "processes_"};
    for (enum memory_grouping grouping = 0; grouping < MEMORY_GROUPINGS; grouping++) {
        const struct memory_holders *holders = &device->holders[moment][grouping];
        buffer_printf(out, ",\n      \"%sat_%s\": [", prefixes[grouping],
                      moment == AT_PEAK ? "peak" : "end");
        for (size_t i = 0; i < holders->count; i++) {
            buffer_put_text(out, i ? "," : "");
            put_holder(&holders->items[i], grouping, out);
        }
        buffer_put_text(out, holders->count ? "\n      ]" : "]");
    }
}

static void put_activity(const struct memory_activity *activity, struct buffer *out)
{
    buffer_printf(out, ",\n      \"peak_in\": {\"pid\": %" PRId64 ", \"tid\": %" PRId64,
                  activity->pid, activity->tid);
    json_put_string(out, "frame", activity->frame);
    json_put_count(out, "frame_number", activity->frame_number);
    json_put_string(out, "span", activity->span);
    json_put_string(out, "layer", activity->layer);
    json_put_string(out, "pass", activity->pass);
    json_put_string(out, "operator", activity->operator_name);
    buffer_put_char(out, '}');
}

static void put_device(const struct memory_report *report, const struct memory_device *device,
                       struct buffer *out)
{
    buffer_put_text(out, "\n    {\n      ");
    json_put_string(out, "device", device->name);
    buffer_put_text(out, ",\n      ");
    json_put_string(out, "host", device->host);
    put_field(out, "processes", (int64_t)device->process_count);
    put_field(out, "allocations", device->allocation_count);
    put_field(out, "frees", device->free_count);
    put_field(out, "peak_bytes", device->bytes[AT_PEAK]);
    put_field(out, "peak_after_ns", device->peak_ns - report->from_ns);
    put_activity(&device->at_peak, out);
    put_lists(device, AT_PEAK, out);
    put_field(out, "end_bytes", device->bytes[AT_END]);
    put_lists(device, AT_END, out);
    buffer_put_text(out, "\n    }");
}

void render_memory_json(const struct memory_view *view, struct buffer *out)
{
    const struct memory_report *report = view->report;
    buffer_put_text(out, "{\n  \"devices\": [");
    for (size_t i = 0; i < report->device_count; i++) {
        buffer_put_text(out, i ? "," : "");
        put_device(report, &report->devices[i], out);
    }
    buffer_printf(
        out,
        "%s],\n  \"from_ns\": %" PRId64 ",\n  \"to_ns\": %" PRId64 ",\n  \"dropped\": %" PRId64
        ",\n  \"gaps\": %" PRId64 ",\n  \"folded_names\": %" PRId64 ",\n  \"complete\": %s\n}\n",
        report->device_count ? "\n  " : "", report->from_ns, report->to_ns, report->dropped,
        report->gap_count, report->folded_names, report->damaged ? "false" : "true");
}
