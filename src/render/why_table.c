/* The answer in words: each blocking call, and under it a line for each cause. */
#include <inttypes.h>

#include "analysis/saturate.h"
#include "base/text.h"
#include "render/display.h"
#include "render/units.h"
#include "render/why_render.h"

enum {
    TIME_WIDTH = 10,
    FIGURES_WIDTH = TIME_WIDTH + 7,
    MIN_NAME_WIDTH = 10,
    MAX_NAME_WIDTH = 48, /* a kernel's name can take a thousand columns */
    MIN_WORDS_WIDTH = 12,
    NOTE_WIDTH = 100,
};

/* The lines under one heading. */
struct section {
    const struct why_view *view;
    const struct why_cause *causes;
    size_t count;
    int64_t total_ns;
    bool is_path;
    const char *idle_meaning; /* may be NULL */
};

static size_t width_of(const struct why_view *view)
{
    return view->width ? view->width : DISPLAY_UNLIMITED;
}

static size_t room_after(const struct why_view *view, size_t used, size_t least)
{
    return width_of(view) > used + least ? width_of(view) - used : least;
}

static void put_figures(struct buffer *out, int64_t ns, int64_t total_ns)
{
    double percent = total_ns ? 100 * (double)ns / (double)total_ns : 0;
    buffer_printf(out, "%*s ", TIME_WIDTH, format_duration(ns).text);
    if (percent < 0.5)
        buffer_put_text(out, " <1%  ");
    else
        buffer_printf(out, "%3d%%  ", (int)(percent + 0.5));
}

/* The least time that earns a line. A path is in order of time, so its longest may be anywhere. */
static int64_t least_shown_ns(const struct section *section)
{
    size_t top = section->view->top;
    if (!section->is_path || !top || section->count <= top + 1)
        return 0;
    int64_t low = 0, high = section->total_ns;
    while (low < high) {
        int64_t middle = high - (high - low) / 2;
        size_t count = 0;
        for (size_t i = 0; i < section->count; i++)
            count += section->causes[i].ns >= middle;
        if (count >= top)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Idle and unknown time are shown however short the list, since they are the caveat. */
static bool is_shown(const struct section *section, size_t at, int64_t least_ns)
{
    const struct why_cause *cause = &section->causes[at];
    size_t top = section->view->top;
    if (section->is_path)
        return cause->ns >= least_ns;
    return !top || at < top || section->count == top + 1 || cause->never_ended ||
           (cause->kind != WHY_WORK && cause->ns > section->total_ns / 100);
}

/* A C++ kernel's name is mostly namespaces and types, and what tells it apart comes first. */
static size_t put_name(struct buffer *out, const char *name, size_t limit)
{
    static const char result[] = "void ", anonymous[] = "(anonymous namespace)::";
    if (!text_has_prefix(name, result) || display_width(name) <= limit)
        return display_put(out, name, limit);
    struct buffer brief = {0};
    size_t word = 0;
    for (const char *at = name + strlen(result); *at; at++) {
        if (text_has_prefix(at, anonymous)) {
            at += strlen(anonymous) - 1;
        } else if (at[0] == ':' && at[1] == ':') {
            brief.size = word;
            at++;
        } else {
            buffer_put_char(&brief, *at);
            word = strchr("<>(), *&", *at) ? brief.size : word;
        }
    }
    if (brief.size > limit) {
        brief.size = utf8_prefix((struct text){brief.data, brief.size}, limit - strlen("..."));
        buffer_put_text(&brief, "...");
    }
    size_t width = display_put(out, buffer_text(&brief), limit);
    out->failed |= brief.failed;
    buffer_free(&brief);
    return width;
}

static void put_cause(const struct section *section, const struct why_cause *cause,
                      size_t name_width, struct buffer *out)
{
    struct buffer words = {0};
    if (section->is_path && cause->kind == WHY_WORK && cause->count > 1)
        buffer_printf(&words, "%s times, ", format_count(cause->count).text);
    why_put_explanation(&words, cause, !section->is_path && cause == section->causes);
    if (cause->kind == WHY_IDLE && section->idle_meaning)
        buffer_put_text(&words, section->idle_meaning);
    put_figures(out, cause->ns, section->total_ns);
    size_t used = put_name(out, cause->name, words.size ? name_width : MAX_NAME_WIDTH);
    if (words.size) {
        size_t room = room_after(section->view, FIGURES_WIDTH + name_width + 2, MIN_WORDS_WIDTH);
        buffer_repeat(out, ' ', name_width - MIN(used, name_width) + 2);
        display_put(out, buffer_text(&words), MIN(room, 2 * (size_t)MAX_NAME_WIDTH));
    }
    buffer_put_char(out, '\n');
    out->failed |= words.failed;
    buffer_free(&words);
}

static void put_section(const struct section *section, struct buffer *out)
{
    int64_t least_ns = least_shown_ns(section), rest_ns = 0, rest_count = 0;
    size_t name_width = MIN_NAME_WIDTH;
    for (size_t i = 0; i < section->count; i++)
        if (is_shown(section, i, least_ns) &&
            (section->causes[i].kind != WHY_IDLE || section->idle_meaning))
            name_width = MAX(name_width, display_width(section->causes[i].name));
    size_t room = room_after(section->view, FIGURES_WIDTH, 2 * (size_t)MIN_NAME_WIDTH);
    name_width = MIN(name_width, MIN(room / 2, MAX_NAME_WIDTH));
    for (size_t i = 0; i < section->count; i++) {
        if (is_shown(section, i, least_ns)) {
            put_cause(section, &section->causes[i], name_width, out);
        } else {
            saturating_add(&rest_ns, section->causes[i].ns);
            rest_count++;
        }
    }
    if (rest_count) {
        put_figures(out, rest_ns, section->total_ns);
        buffer_printf(out, "... %s more\n", format_count(rest_count).text);
    }
}

static void put_meanwhile(const struct why_view *view, const struct why_wait *wait,
                          struct buffer *out)
{
    static const char words[] = "not blocked, but running ";
    if (!wait->meanwhile_count)
        return;
    int64_t total_ns = 0;
    for (size_t i = 0; i < wait->meanwhile_count; i++)
        saturating_add(&total_ns, wait->meanwhile[i].ns);
    buffer_printf(out, "%*s more  %s", TIME_WIDTH, format_duration(total_ns).text, words);
    size_t room = room_after(view, FIGURES_WIDTH + sizeof words, MIN_NAME_WIDTH);
    put_name(out, wait->meanwhile[0].name, MIN(room, MAX_NAME_WIDTH));
    buffer_put_text(out, wait->meanwhile[0].never_ended ? ", which never ended" : "");
    buffer_put_text(out, wait->meanwhile_count > 1 ? ", and others\n" : "\n");
}

static void put_wait(const struct why_view *view, const struct why_wait *wait, struct buffer *out)
{
    buffer_printf(out, "blocked %s%s in ", wait->unfinished_count ? "at least " : "",
                  format_duration(wait->total_ns).text);
    display_put(out, wait->name, MAX_NAME_WIDTH);
    buffer_printf(out, " (%s %s", format_count(wait->count).text,
                  wait->count == 1 ? "call" : "calls");
    if (wait->unfinished_count && wait->count == 1)
        buffer_put_text(out, ", which NEVER RETURNED");
    else if (wait->unfinished_count)
        buffer_printf(out, ", of which %s NEVER RETURNED",
                      format_count(wait->unfinished_count).text);
    buffer_put_text(out, ")\n");
    put_section(&(struct section){view, wait->causes, wait->cause_count, wait->total_ns, false,
                                  why_idle_meaning(wait)},
                out);
    put_meanwhile(view, wait, out);
}

static void put_waits(const struct why_view *view, struct buffer *out)
{
    const struct why_report *report = view->report;
    int64_t rest_ns = 0, rest_count = 0;
    for (size_t i = 0; i < report->wait_count; i++) {
        const struct why_wait *wait = &report->waits[i];
        if (!view->top || i < view->top || wait->unfinished_count) {
            buffer_put_text(out, i ? "\n" : "");
            put_wait(view, wait, out);
        } else {
            saturating_add(&rest_ns, wait->total_ns);
            rest_count++;
        }
    }
    if (rest_count)
        buffer_printf(out, "\nblocked %s in %s more: --top 0 shows all\n",
                      format_duration(rest_ns).text, format_count(rest_count).text);
}

static void put_path(const struct why_view *view, const struct why_path *path, struct buffer *out)
{
    int64_t total_ns = path->window.to_ns - path->window.from_ns;
    buffer_put_text(out, out->size ? "\ncritical path of " : "critical path of ");
    if (path->step_name)
        buffer_printf(out, "step %" PRId64 " (%s", path->step_number,
                      format_duration(total_ns).text);
    else
        buffer_printf(out, "the run (%s", format_duration(total_ns).text);
    if (path->is_typical && path->step_count > 1)
        buffer_put_text(out, ", the median");
    buffer_put_text(out, "), in order\n");
    put_section(&(struct section){view, path->parts, path->part_count, total_ns, true, NULL}, out);
}

static void put_busy_row(const struct why_view *view, const struct why_busy *row, bool shows_pid,
                         struct buffer *out)
{
    const struct window *interval = &view->report->interval;
    put_figures(out, row->busy_ns, interval->to_ns - interval->from_ns);
    buffer_printf(out, "%-8s", why_resource_name(row->resource));
    display_put(
        out, row->name,
        MIN(room_after(view, 2 * (size_t)FIGURES_WIDTH + 8, MIN_NAME_WIDTH), MAX_NAME_WIDTH));
    buffer_printf(out, "%s(%s %s", *row->name ? " " : "", format_count(row->job_count).text,
                  row->job_count == 1 ? "job" : "jobs");
    if (row->resource == RESOURCE_WORKER)
        buffer_printf(out, ", thread %" PRId64, row->tid);
    else if (shows_pid)
        buffer_printf(out, ", process %" PRId64, row->pid);
    buffer_put_text(out, ")\n");
}

static void put_busy(const struct why_view *view, struct buffer *out)
{
    const struct why_report *report = view->report;
    const struct why_busy *rows = report->busy;
    bool shows_pid = false;
    for (size_t i = 0; i < report->busy_count; i++)
        shows_pid |= rows[i].resource != RESOURCE_WORKER && rows[i].pid != rows[0].pid;
    buffer_printf(out, "%sbusy, out of %s\n", out->size ? "\n" : "",
                  format_duration(report->interval.to_ns - report->interval.from_ns).text);
    for (size_t first = 0, end = 0; first < report->busy_count; first = end) {
        for (; end < report->busy_count && rows[end].resource == rows[first].resource; end++)
            if (!view->top || end - first < view->top)
                put_busy_row(view, &rows[end], shows_pid, out);
        if (view->top && end - first > view->top)
            buffer_printf(out, "%*s%-8s... %s more\n", FIGURES_WIDTH, "",
                          why_resource_name(rows[first].resource),
                          format_count((int64_t)(end - first - view->top)).text);
    }
}

static void put_notes(const struct why_view *view, struct buffer *out)
{
    struct buffer text = {0};
    buffer_put_text(&text, "This answer is partial.");
    for (size_t note = 0; note < WHY_NOTES; note++) {
        size_t size = text.size;
        buffer_put_char(&text, ' ');
        if (!why_put_note(&text, view->report, note))
            text.size = size;
    }
    buffer_put_text(out, out->size ? "\n" : "");
    display_take_paragraph(out, &text, MIN(width_of(view), NOTE_WIDTH));
}

void render_why_table(const struct why_view *view, struct buffer *out)
{
    const struct why_report *report = view->report;
    put_waits(view, out);
    if (why_is_partial(report))
        put_notes(view, out);
    if (report->path && (report->wait_count || !report->path->is_typical))
        put_path(view, report->path, out);
    if (report->busy_count)
        put_busy(view, out);
}

void render_why_finding(const struct why_view *view, struct buffer *out)
{
    const struct why_report *report = view->report;
    if (!report->wait_count)
        return;
    put_wait(view, &report->waits[0], out);
    if (report->is_bounded || view->lacks_start)
        buffer_printf(out, "%*s(only in the %s%s %s)\n", FIGURES_WIDTH, "",
                      report->is_bounded ? "first " : "",
                      format_duration(report->interval.to_ns - report->interval.from_ns).text,
                      view->lacks_start ? "that keep_last has left" : "of the trace");
}
