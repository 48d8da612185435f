/* The answer as JSON, a cause to a line. */
#include <inttypes.h>

#include "render/display.h"
#include "render/why_render.h"

/* `opening` is all that comes before the key. */
static void put_text(struct buffer *out, const char *opening, const char *key, const char *value)
{
    buffer_printf(out, "%s\"%s\": ", opening, key);
    display_put_json(out, value);
}

static void take_text(struct buffer *out, const char *key, struct buffer *value)
{
    put_text(out, ", ", key, buffer_text(value));
    out->failed |= value->failed;
    buffer_free(value);
}

static void put_number(struct buffer *out, const char *key, int64_t value)
{
    buffer_printf(out, ", \"%s\": %" PRId64, key, value);
}

static void put_cause(struct buffer *out, const struct why_cause *cause,
                      const struct why_path *path)
{
    struct buffer words = {0};
    put_text(out, "\n      {", "kind", why_kind_name(cause->kind));
    put_text(out, ", ", "category", cause->category);
    put_text(out, ", ", "name", cause->name);
    put_number(out, "ns", cause->ns);
    if (path) {
        put_number(out, "count", cause->count);
        put_number(out, "after_ns", cause->first_ns - path->window.from_ns);
    }
    why_put_explanation(&words, cause, false);
    take_text(out, "explanation", &words);
    buffer_printf(out, ", \"unfinished\": %s, \"ways\": [", cause->never_ended ? "true" : "false");
    for (size_t i = 0; i < cause->way_count; i++) {
        const struct why_way *way = &cause->ways[i];
        put_text(out, i ? ", {" : "{", "how", why_how_name(way->how));
        put_text(out, ", ", "other", way->other);
        put_text(out, ", ", "place", way->place);
        put_text(out, ", ", "queued_by", way->queued_by);
        put_number(out, "ns", way->ns);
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
    put_text(out, ", ", "thread", path->thread);
    put_number(out, "pid", path->pid);
    put_number(out, "tid", path->tid);
    put_number(out, "start_ns", path->window.from_ns);
    put_number(out, "total_ns", path->window.to_ns - path->window.from_ns);
    put_causes(out, "causes", path->parts, path->part_count, path);
    buffer_put_char(out, '}');
}

static void put_busy(struct buffer *out, const struct why_report *report)
{
    buffer_put_text(out, ",\n  \"busy\": [");
    for (size_t i = 0; i < report->busy_count; i++) {
        const struct why_busy *row = &report->busy[i];
        put_text(out, i ? ",\n    {" : "\n    {", "kind", why_resource_name(row->resource));
        put_text(out, ", ", "name", row->name);
        put_number(out, "pid", row->pid);
        if (row->resource == RESOURCE_WORKER)
            put_number(out, "tid", row->tid);
        put_number(out, "jobs", row->job_count);
        put_number(out, "busy_ns", row->busy_ns);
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
        put_text(out, count++ ? ",\n    {" : "\n    {", "reason", key);
        take_text(out, "explanation", &text);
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
        put_text(out, i ? ",\n    {" : "\n    {", "category", wait->category);
        put_text(out, ", ", "name", wait->name);
        put_number(out, "count", wait->count);
        put_number(out, "unfinished", wait->unfinished_count);
        put_number(out, "total_ns", wait->total_ns);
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
