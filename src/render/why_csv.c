/* The answer as one CSV table. */
#include <inttypes.h>

#include "render/csv.h"
#include "render/why_render.h"

static const char heading[] = "section,wait,kind,category,name,count,ns,total_ns,explanation\n";

static void open_row(struct buffer *out, const char *section, const char *wait, const char *kind,
                     const char *category, const char *name)
{
    buffer_put_text(out, section);
    csv_put_text(out, wait);
    buffer_printf(out, ",%s", kind);
    csv_put_text(out, category);
    csv_put_text(out, name);
}

static void close_row(struct buffer *out, struct buffer *words)
{
    csv_put_text(out, buffer_text(words));
    buffer_put_char(out, '\n');
    out->failed |= words->failed;
    buffer_clear(words);
}

static void put_figures(struct buffer *out, int64_t count, int64_t ns, int64_t total_ns)
{
    buffer_printf(out, ",%" PRId64 ",%" PRId64 ",%" PRId64, count, ns, total_ns);
}

void render_why_csv(const struct why_view *view, struct buffer *out)
{
    const struct why_report *report = view->report;
    const struct why_path *path = report->path;
    struct buffer words = {0};
    buffer_put_text(out, heading);
    for (size_t i = 0; i < report->wait_count; i++) {
        const struct why_wait *wait = &report->waits[i];
        for (size_t at = 0; at < wait->cause_count + wait->meanwhile_count; at++) {
            bool is_cause = at < wait->cause_count;
            const struct why_cause *cause =
                is_cause ? &wait->causes[at] : &wait->meanwhile[at - wait->cause_count];
            open_row(out, is_cause ? "wait" : "meanwhile", wait->name, why_kind_name(cause->kind),
                     cause->category, cause->name);
            put_figures(out, wait->count, cause->ns, wait->total_ns);
            why_put_explanation(&words, cause, false);
            close_row(out, &words);
        }
    }
    for (size_t i = 0; path && i < path->part_count; i++) {
        const struct why_cause *part = &path->parts[i];
        open_row(out, "critical_path", "", why_kind_name(part->kind), part->category, part->name);
        put_figures(out, part->count, part->ns, path->window.to_ns - path->window.from_ns);
        why_put_explanation(&words, part, false);
        close_row(out, &words);
    }
    for (size_t i = 0; i < report->busy_count; i++) {
        const struct why_busy *row = &report->busy[i];
        open_row(out, "busy", "", why_resource_name(row->resource), "", row->name);
        put_figures(out, row->job_count, row->busy_ns,
                    report->interval.to_ns - report->interval.from_ns);
        buffer_printf(&words, "process %" PRId64, row->pid);
        if (row->resource == RESOURCE_WORKER)
            buffer_printf(&words, ", thread %" PRId64, row->tid);
        close_row(out, &words);
    }
    for (size_t note = 0; note < WHY_NOTES; note++) {
        const char *key = why_put_note(&words, report, note);
        if (!key)
            continue;
        open_row(out, "partial", "", key, "", "");
        buffer_put_text(out, ",,,");
        close_row(out, &words);
    }
    buffer_free(&words);
}
