#include "render/stats_render.h"

#include "render/breakdown.h"
#include "render/display.h"
#include "render/stats_view.h"

enum { NARROWEST_TABLE = 20 };

static const struct format {
    const char *name;
    void (*render)(struct stats_view *view, struct buffer *out);
    bool is_by_name_only;
    bool has_sections; /* to each of which it applies `top` itself */
} formats[] = {
    {"table", render_stats_table, false, true},
    {"json", render_stats_json, false, false},
    {"csv", render_stats_csv, false, false},
    {"mxnet", render_stats_mxnet, true, true},
    {"mxnet-json", render_stats_mxnet_json, true, true},
};

static const char *const sort_keys[SORT_KEYS] = {
    [SORT_TOTAL] = "total", [SORT_SELF] = "self", [SORT_AVG] = "avg",
    [SORT_MIN] = "min",     [SORT_MAX] = "max",   [SORT_COUNT] = "count",
    [SORT_P50] = "p50",     [SORT_P99] = "p99",   [SORT_NAME] = "name",
};

/* NULL picks the first. */
static bool choose(const char *what, const char *given, const char *const *choices, size_t count,
                   size_t *chosen, struct error *error)
{
    for (*chosen = 0; *chosen < count; ++*chosen)
        if (!given || strcmp(given, choices[*chosen]) == 0)
            return true;
    struct buffer message = {0};
    buffer_printf(&message, "unknown %s '", what);
    display_put(&message, given, 60);
    buffer_put_text(&message, "': choose ");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&message, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", choices[i]);
    error_set(error, "%s", message.failed ? "out of memory" : buffer_text(&message));
    buffer_free(&message);
    return false;
}

static bool parse_options(const struct render_options *options, size_t *format, size_t *sort_key,
                          struct error *error)
{
    const char *format_names[COUNT_OF(formats)];
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        format_names[i] = formats[i].name;
    const char *sort_by = options->sort_by;
    bool is_table = !options->format || strcmp(options->format, "table") == 0;
    /* By total, a table would open with the wrappers of one operator. */
    if (!sort_by && is_table && (!options->breakdown || options->breakdown->has_table_by_self))
        sort_by = "self";
    if (!sort_by && options->breakdown)
        sort_by = options->breakdown->usual_order;
    /* The table heads that column "mean", and MXNet calls it "avg". */
    if (sort_by && strcmp(sort_by, "mean") == 0)
        sort_by = "avg";
    if (!choose("format", options->format, format_names, COUNT_OF(formats), format, error) ||
        !choose("sort key", sort_by, sort_keys, SORT_KEYS, sort_key, error))
        return false;
    return !options->breakdown || !formats[*format].is_by_name_only ||
           error_set(error, "the format %s has rows by name only: choose table, json or csv",
                     formats[*format].name);
}

bool render_options_check(const struct render_options *options, struct error *error)
{
    size_t format, sort_key;
    return parse_options(options, &format, &sort_key, error);
}

bool stats_render(const struct stats *stats, const struct render_options *options,
                  struct buffer *out, struct error *error)
{
    size_t format, sort_key;
    if (!parse_options(options, &format, &sort_key, error))
        return false;
    struct stats_view view = {
        .stats = stats,
        .breakdown = options->breakdown,
        .analysis = options->analysis,
        .sort_key = (enum sort_key)sort_key,
        .has_sort_key = options->sort_by != NULL,
        .ascending = options->ascending,
        .is_live = options->is_live,
        .is_selection = options->is_selection,
        .is_brief = options->is_brief,
        .top = options->top ? options->top : SIZE_MAX,
        .width = options->width ? MAX(options->width, NARROWEST_TABLE) : DISPLAY_UNLIMITED,
    };
    bool built = stats_view_build(&view) && (!view.breakdown || breakdown_build(&view));
    if (built && !formats[format].has_sections)
        stats_view_keep_top(&view);
    if (built)
        formats[format].render(&view, out);
    stats_view_free(&view);
    return (built && !out->failed) || error_no_memory(error);
}
