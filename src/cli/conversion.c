#include "cli/conversion.h"

#include <stdlib.h>

#include "analysis/saturate.h"
#include "analysis/stats.h"
#include "base/os.h"
#include "cli/selected.h"
#include "event/fork.h"
#include "format/convert.h"
#include "format/ops/ops_clocks.h"
#include "format/trace_folder.h"
#include "format/writer.h"
#include "render/units.h"

/* One conversion under way. */
struct work {
    struct selected trace;
    const struct format *format;
    struct output *output;
    struct stats *kept;
};

/* JSON's times count from an origin that no event precedes. A cut's start will do; otherwise it
 * takes a look ahead, which skips a JSON file's arguments and nearly all of an .ops file. */
static bool find_origin(struct selected *trace, int64_t *origin_ns, struct error *error)
{
    *origin_ns = trace->window.from_ns;
    if (selection_has_steps(trace->selection))
        *origin_ns = MAX(*origin_ns, trace->steps.window.from_ns);
    if (*origin_ns)
        return true;
    struct survey survey;
    survey_init(&survey, false);
    bool ok = inputs_preview(&trace->inputs, &survey.sink, error);
    *origin_ns = survey.earliest_ns == INT64_MAX ? 0 : survey.earliest_ns;
    survey_free(&survey);
    return ok;
}

static bool write_events(struct work *work, struct error *error)
{
    struct writer_state state = {.stream_id = os_random_id()};
    if (work->format == &chrome_format && !find_origin(&work->trace, &state.origin_ns, error))
        return false;
    struct writer *writer = writer_create(work->format, work->output, "", state);
    if (!writer)
        return error_no_memory(error);
    struct fork fork;
    fork_init(&fork, &writer->sink, stats_sink(work->kept));
    bool ok = selected_read(&work->trace, &fork.sink, error);
    if (ok)
        work->format->finish(writer);
    work->format->destroy(writer);
    return ok;
}

/* Blocks are copied without being decoded, so it is the result that says what they hold. */
static bool copy_blocks(struct work *work, const char *name, struct error *error)
{
    const struct inputs *inputs = &work->trace.inputs;
    struct read_options named = {.stand_ins = inputs->copies,
                                 .stand_in_count = inputs->copies ? inputs->count : 0};
    if (!trace_convert(inputs->paths, inputs->count, named, name, work->output, error))
        return false;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", work->output->file.fd);
    if (inputs->corrections && !ops_append_clocks(work->output, path, inputs->corrections, error))
        return false;
    struct read_options options = {.skips_parts = true, .is_fresh = true, .is_quiet = true};
    warnings_mute(true);
    trace_read((const char *[]){path}, 1, options, stats_sink(work->kept), NULL);
    warnings_mute(false);
    return true;
}

static void add_up(const struct stats *kept, struct conversion *result)
{
    for (size_t i = 0; i < kept->row_count; i++) {
        const struct stats_row *row = kept->rows[i];
        saturating_add(&result->spans, row->spans.count);
        saturating_add(&result->samples, row->counter ? row->counter->count : 0);
        saturating_add(&result->markers, row->marker_count);
    }
    for (size_t i = 0; i < kept->unfinished_count; i++)
        saturating_add(&result->spans, (int64_t)kept->unfinished[i].span_count);
    result->length_ns = MAX(kept->to_ns - kept->from_ns, 0);
}

static bool write_selected(struct work *work, const char *name, bool is_gzip, struct error *error)
{
    if (work->format == &ops_format && selection_is_all(work->trace.selection))
        return copy_blocks(work, name, error);
    if ((is_gzip && !output_start_gzip(work->output, error)) || !write_events(work, error))
        return false;
    if (work->output->failed)
        return error_set(error, "%s", work->output->error.text);
    return !work->trace.is_empty || error_set(error, "nothing was written");
}

bool convert_selected(const struct selection *selection, const char *const *paths, size_t count,
                      const char *name, struct output *output, struct conversion *result,
                      struct error *error)
{
    bool is_gzip;
    struct path_list files = {0};
    struct work work = {
        .format = format_for_path(name, &is_gzip, error), .output = output, .kept = stats_create()};
    *result = (struct conversion){0};
    bool ok = work.format && trace_paths_expand(paths, count, &files, error);
    const char **inputs = calloc(files.count + 1, sizeof *inputs); /* a pipe's entry is replaced */
    ok = ok && ((work.kept && inputs) || error_no_memory(error));
    for (size_t i = 0; ok && i < files.count; i++)
        inputs[i] = files.paths[i];
    ok = ok && selected_open(&work.trace, selection, inputs, files.count, false, error) &&
         write_selected(&work, name, is_gzip, error);
    if (ok)
        add_up(work.kept, result);
    result->spans_read = work.trace.spans_read;
    selected_free(&work.trace);
    stats_destroy(work.kept);
    free(inputs);
    path_list_free(&files);
    return ok;
}

void conversion_describe(const struct conversion *result, struct buffer *out)
{
    if (result->spans_read)
        buffer_printf(out, "%s of ", format_count(result->spans).text);
    put_counted(out, result->spans_read ? result->spans_read : result->spans, "span");
    if (result->samples) {
        buffer_put_text(out, result->markers ? ", " : " and ");
        put_counted(out, result->samples, "counter sample");
    }
    if (result->markers) {
        buffer_put_text(out, " and ");
        put_counted(out, result->markers, "marker");
    }
    buffer_printf(out, " in %s", format_duration(result->length_ns).text);
}
