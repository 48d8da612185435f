/* The answer as JSON, a cause to a line. */
#include <inttypes.h>

#include "render/json.h"
#include "render/why_render.h"

static void put_cause(struct buffer *out, const struct why_cause *cause,
                      const struct why_path *path)
{
    struct buffer words = {0};
    buffer_put_text(out, "\n      {");
    json_put_string(out, "kind", why_kind_name(cause->kind));
    json_put_string(out, "category", cause->category);
    json_put_string(out, "name", cause->name);
    json_put_integer(out, "ns", cause->ns);
    if (path) {
        json_put_integer(out, "count", cause->count);
        json_put_integer(out, "after_ns", cause->first_ns - path->window.from_ns);
    }
    why_put_explanation(&words, cause, false);
    json_take_string(out, "explanation", &words);
    buffer_printf(out, ", \"unfinished\": %s, \"ways\": [", cause->never_ended ? "true" : "false");
    for (size_t i = 0; i < cause->way_count; i++) {
        const struct why_way *way = &cause->ways[i];
        buffer_put_text(out, i ? ", {" : "{");
        json_put_string(out, "how", why_how_name(way->how));
        json_put_string(out, "other", way->other);
        json_put_string(out, "place", way->place);
        json_put_string(out, "queued_by", way->queued_by);
        json_put_integer(out, "ns", way->ns);
        buffer_put_char(out, '}');
    }
    buffer_put_text(out, "]}");
}

static void put_causes(struct buffer *out, const char *key, const struct why_cause *causes,
                       size_t count, const struct why_path *path)
{
    buffer_printf(out, ", \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        buffer_put_text(out, i ? "," : "");
        put_cause(out, &causes[i], path);
    }
    buffer_put_text(out, count ? "\n    ]" : "]");
}

static void put_path(struct buffer *out, const struct why_path *path)
{
    if (path->step_name)
        buffer_printf(out, "{\"step\": %" PRId64, path->step_number);
    else
        buffer_put_text(out, "{\"step\": null");
    json_put_string(out, "thread", path->thread);
    json_put_integer(out, "pid", path->pid);
    json_put_integer(out, "tid", path->tid);
    json_put_integer(out, "start_ns", path->window.from_ns);
    json_put_integer(out, "total_ns", path->window.to_ns - path->window.from_ns);
    put_causes(out, "causes", path->parts, path->part_count, path);
    buffer_put_char(out, '}');
}

static void put_busy(struct buffer *out, const struct why_report *report)
{
    buffer_put_text(out, ",\n  \"busy\": [");
    for (size_t i = 0; i < report->busy_count; i++) {
        const struct why_busy *row = &report->busy[i];
        buffer_put_text(out, i ? ",\n    {" : "\n    {");
        json_put_string(out, "kind", why_resource_name(row->resource));
        json_put_string(out, "name", row->name);
        json_put_integer(out, "pid", row->pid);
        if (row->resource == RESOURCE_WORKER)
            json_put_integer(out, "tid", row->tid);
        json_put_integer(out, "jobs", row->job_count);
        json_put_integer(out, "busy_ns", row->busy_ns);
        buffer_put_char(out, '}');
    }
    buffer_put_text(out, report->busy_count ? "\n  ]" : "]");
}

static void put_notes(struct buffer *out, const struct why_report *report)
{
    size_t count = 0;
    buffer_put_text(out, ",\n  \"partial\": [");
    for (size_t note = 0; note < WHY_NOTES; note++) {
        struct buffer text = {0};
        const char *key = why_put_note(&text, report, note);
        if (!key)
            continue;
        buffer_put_text(out, count++ ? ",\n    {" : "\n    {");
        json_put_string(out, "reason", key);
        json_take_string(out, "explanation", &text);
        buffer_put_char(out, '}');
    }
    buffer_put_text(out, count ? "\n  ]" : "]");
}

void render_why_json(const struct why_view *view, struct buffer *out)
{
    const struct why_report *report = view->report;
    buffer_put_text(out, "{\n  \"waits\": [");
    for (size_t i = 0; i < report->wait_count; i++) {
        const struct why_wait *wait = &report->waits[i];
        buffer_put_text(out, i ? ",\n    {" : "\n    {");
        json_put_string(out, "category", wait->category);
        json_put_string(out, "name", wait->name);
        json_put_integer(out, "count", wait->count);
        json_put_integer(out, "unfinished", wait->unfinished_count);
        json_put_integer(out, "total_ns", wait->total_ns);
        put_causes(out, "causes", wait->causes, wait->cause_count, NULL);
        put_causes(out, "meanwhile", wait->meanwhile, wait->meanwhile_count, NULL);
        buffer_put_char(out, '}');
    }
    buffer_printf(out, "%s],\n  \"critical_path\":\n    ", report->wait_count ? "\n  " : "");
    if (report->path)
        put_path(out, report->path);
    else
        buffer_put_text(out, "null");
    put_busy(out, report);
    put_notes(out, report);
    buffer_printf(out,
                  ",\n  \"jobs\": %" PRId64 ",\n  \"from_ns\": %" PRId64 ",\n  \"to_ns\": %" PRId64
                  ",\n  \"dropped\": %" PRId64 ",\n  \"complete\": %s\n}\n",
                  report->job_count, report->interval.from_ns, report->interval.to_ns,
                  report->dropped, report->damaged ? "false" : "true");
}
