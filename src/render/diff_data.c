/* A diff for programs. JSON and CSV give every row, with the same fields. */
#include <math.h>

#include "render/csv.h"
#include "render/diff_render.h"
#include "render/display.h"

static const char *const verdict_names[DIFF_VERDICTS] = {
    [DIFF_SLOWER] = "slower", [DIFF_SLOWER_WITHIN] = "slower_within",
    [DIFF_NEW] = "new",       [DIFF_GONE] = "gone",
    [DIFF_FASTER] = "faster", [DIFF_FASTER_WITHIN] = "faster_within",
    [DIFF_UNSURE] = "unsure", [DIFF_SAME] = "same",
};

enum layout { AS_JSON, AS_CSV, AS_CSV_HEADING };

struct line {
    struct buffer *out;
    enum layout layout;
    const char *prefix; /* of the keys that follow */
};

/* Returns whether the value is to follow. */
static bool put_key(struct line *line, const char *key, bool has_value)
{
    if (line->layout == AS_JSON)
        buffer_printf(line->out, ", \"%s%s\": %s", line->prefix, key, has_value ? "" : "null");
    else if (line->layout == AS_CSV_HEADING)
        buffer_printf(line->out, ",%s%s", line->prefix, key);
    else
        buffer_put_char(line->out, ',');
    return has_value && line->layout != AS_CSV_HEADING;
}

static void put_text(struct line *line, const char *key, const char *text)
{
    if (line->layout == AS_CSV)
        csv_put_text(line->out, text);
    else if (put_key(line, key, true))
        display_put_json(line->out, text);
}

static void put_flag(struct line *line, const char *key, bool value)
{
    if (put_key(line, key, true))
        buffer_put_text(line->out, value ? "true" : "false");
}

static void put_integer(struct line *line, const char *key, int64_t value)
{
    if (put_key(line, key, true))
        buffer_put_decimal(line->out, value);
}

static void put_ns(struct line *line, const char *key, bool has_value, double ns)
{
    if (put_key(line, key, has_value))
        buffer_printf(line->out, "%.0f", round(ns) + 0.0); /* the sum has no negative zero */
}

static void put_real(struct line *line, const char *key, bool has_value, double value)
{
    if (put_key(line, key, has_value))
        buffer_put_json_double(line->out, round(value * 1e6) / 1e6 + 0.0);
}

/* All but the verdict, which opens the line. */
static void put_fields(struct line line, const struct diff *diff, const struct diff_row *row)
{
    put_text(&line, "category", row->category);
    put_text(&line, "name", row->name);
    put_flag(&line, "fails", row->fails);
    put_flag(&line, "per_step", row->is_per_step);
    put_real(&line, "change", diff_row_is_shared(row), row->change);
    put_real(&line, "noise", row->is_judged, row->noise);
    put_ns(&line, "cost_ns", true, row->cost_ns[DIFF_TOTAL]);
    put_ns(&line, "self_cost_ns", true, row->cost_ns[DIFF_SELF]);
    put_flag(&line, "calls_changed", row->calls_changed);
    for (size_t i = 0; i < DIFF_SIDES; i++) {
        const struct diff_figures *run = &row->runs[i];
        line.prefix = i == RUN_A ? "a_" : "b_";
        put_ns(&line, "mean_ns", run->whole.calls, run->time[DIFF_TOTAL].mean);
        put_ns(&line, "mean_self_ns", run->whole.calls, run->time[DIFF_SELF].mean);
        put_real(&line, "calls_per_step", diff->has_steps, run->calls_a_step);
        put_integer(&line, "count", run->whole.calls);
        put_integer(&line, "total_ns", run->whole.ns[DIFF_TOTAL]);
        put_integer(&line, "self_ns", run->whole.ns[DIFF_SELF]);
    }
}

static void put_run(const struct diff_view *view, enum diff_side side, struct buffer *out)
{
    const struct diff_run *run = view->diff->runs[side];
    struct line line = {out, AS_JSON, ""};
    buffer_printf(out, "  \"%s\": {\"path\": ", side == RUN_A ? "a" : "b");
    display_put_json(out, view->paths[side]);
    put_integer(&line, "steps", (int64_t)run->steps->count);
    put_ns(&line, "step_ns", view->diff->has_steps, view->diff->step_ns[side]);
    put_integer(&line, "dropped", run->losses->dropped);
    put_flag(&line, "complete", stats_complete(run->losses));
    buffer_put_text(out, "},\n");
}

void render_diff_json(const struct diff_view *view, struct buffer *out)
{
    const struct diff *diff = view->diff;
    struct line line = {out, AS_JSON, ""};
    buffer_printf(out, "{\n  \"failed\": %s", diff->failed_count ? "true" : "false");
    put_real(&line, "limit", diff->has_limit, diff->limit);
    if (put_key(&line, "problem", diff->problem))
        display_put_json(out, diff->problem);
    buffer_put_text(out, ",\n");
    put_run(view, RUN_A, out);
    put_run(view, RUN_B, out);
    buffer_put_text(out, "  \"rows\": [");
    for (size_t i = 0; i < diff->row_count; i++) {
        buffer_printf(out, "%s\n    {\"verdict\": \"%s\"", i ? "," : "",
                      verdict_names[diff->rows[i].verdict]);
        put_fields(line, diff, &diff->rows[i]);
        buffer_put_char(out, '}');
    }
    buffer_put_text(out, diff->row_count ? "\n  ]\n}\n" : "]\n}\n");
}

void render_diff_csv(const struct diff_view *view, struct buffer *out)
{
    const struct diff *diff = view->diff;
    buffer_put_text(out, "verdict");
    put_fields((struct line){out, AS_CSV_HEADING, ""}, diff, &(struct diff_row){0});
    buffer_put_char(out, '\n');
    for (size_t i = 0; i < diff->row_count; i++) {
        buffer_put_text(out, verdict_names[diff->rows[i].verdict]);
        put_fields((struct line){out, AS_CSV, ""}, diff, &diff->rows[i]);
        buffer_put_char(out, '\n');
    }
}
