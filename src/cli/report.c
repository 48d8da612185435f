#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "analysis/layer_stats.h"
#include "analysis/ranks/gather.h"
#include "cli/draft.h"
#include "cli/selected.h"
#include "event/fork.h"
#include "format/trace_read.h"
#include "render/html/page.h"
#include "render/units.h"

enum { MAX_JOBS = 500000 }; /* which bounds the memory that waits take */

struct request {
    const char *output;
    const char *const *paths;
    size_t path_count;
    struct selection selection;
    struct buffer selection_words;
};

/* Everything that the page is made from. */
struct study {
    struct selected trace;
    bool knows_steps; /* from a reading ahead */
    struct steps no_steps;
    struct stats *stats;
    struct memory *memory;
    const struct memory_report *memory_report;
    struct why *why; /* NULL with a selection, which may have left out what was waited for */
    const struct why_report *why_report;
    struct rank_set rank_set;
    struct gatherer *gatherer;
    struct ranks_report *ranks_report;
    struct span_names names;
    struct flame flame;
    struct overview overview;
    struct layer_stats layers;
    struct step_work work;
    struct step_times step_times;
};

/* ---- Reading ---- */

static bool has_pipe(const struct path_list *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        struct stat status;
        if (strcmp(inputs->paths[i], "-") == 0 ||
            (stat(inputs->paths[i], &status) == 0 && !S_ISREG(status.st_mode)))
            return true;
    }
    return false;
}

static bool read_into_all(struct study *study, struct error *error)
{
    struct sink *const sinks[] = {stats_sink(study->stats),
                                  memory_sink(study->memory),
                                  &study->flame.sink,
                                  &study->overview.sink,
                                  &study->layers.sink,
                                  gatherer_sink(study->gatherer),
                                  study->knows_steps ? &study->work.sink : &study->trace.steps.sink,
                                  study->why ? why_sink(study->why) : NULL};
    struct fork forks[COUNT_OF(sinks)];
    struct sink *all = sinks[0];
    for (size_t i = 1; i < COUNT_OF(sinks) && sinks[i]; i++) {
        fork_init(&forks[i], all, sinks[i]);
        all = &forks[i].sink;
    }
    return selected_read(&study->trace, all, error);
}

static bool start_step_work(struct study *study, struct error *error)
{
    return (!study->trace.steps.out_of_memory &&
            step_work_init(&study->work, &study->trace.steps)) ||
           error_no_memory(error);
}

/* One reading is enough for all but each step's forward and backward time, which needs the steps
 * beforehand. So only a trace with both steps and layers is read again. */
static bool read_trace(struct study *study, struct error *error)
{
    if (study->knows_steps)
        return start_step_work(study, error) && read_into_all(study, error);
    return read_into_all(study, error) &&
           (!study->trace.steps.count || !study->layers.tree.count ||
            (start_step_work(study, error) &&
             selected_preview(&study->trace, &study->work.sink, error)));
}

/* Only a sink that takes summaries is told that keep_last deleted events. It decodes next to
 * nothing, and the real reading has reported any fault. */
static bool lacks_start(const struct inputs *inputs)
{
    struct read_options options = {.is_fresh = true, .is_quiet = true};
    struct stats *summary = stats_create();
    warnings_mute(true);
    for (size_t i = 0; summary && i < inputs->count; i++)
        if (trace_is_ops(trace_input_path(inputs->paths[i])))
            trace_read(&inputs->paths[i], 1, options, stats_sink(summary), NULL);
    warnings_mute(false);
    bool is_lacking = summary && summary->kept_from_ns;
    stats_destroy(summary);
    return is_lacking;
}

static bool analyse(struct study *study, bool is_whole, struct error *error)
{
    if (is_whole && !(study->why = why_create((struct why_options){.max_jobs = MAX_JOBS})))
        return error_no_memory(error);
    study->names.stats = study->stats = stats_create();
    study->memory = memory_create();
    rank_set_init(&study->rank_set);
    study->gatherer = gatherer_create(&study->rank_set, GATHER_ALL);
    overview_init(&study->overview, &study->names);
    layer_stats_init(&study->layers, &study->no_steps);
    if (!study->stats || !study->memory || !study->gatherer ||
        !flame_init(&study->flame, &study->names))
        return error_no_memory(error);
    if (!read_trace(study, error) || !(study->memory_report = memory_finish(study->memory, error)))
        return false;
    if (study->why && !(study->why_report = why_finish(study->why, error)))
        return false;
    const struct selection *selection = study->trace.selection;
    struct ranks_options options = {.is_excerpt = !is_whole,
                                    .lacks_ends = !selection_keeps_ends(selection),
                                    .aligns_clocks = selection->aligns_clocks};
    if (!gatherer_finish(study->gatherer, error) ||
        !(study->ranks_report = ranks_analyse(&study->rank_set, options, error)))
        return false;
    if (study->stats->out_of_memory || study->flame.out_of_memory ||
        study->overview.out_of_memory || study->layers.out_of_memory || study->work.out_of_memory ||
        study->trace.steps.out_of_memory)
        return error_no_memory(error);
    flame_finish(&study->flame);
    layer_tree_finish(&study->layers.tree);
    return step_times_find(&study->step_times, &study->trace.steps, study->work.figures) ||
           error_no_memory(error);
}

static void study_destroy(struct study *study)
{
    if (!study)
        return;
    step_work_free(&study->work);
    layer_stats_free(&study->layers);
    overview_free(&study->overview);
    flame_free(&study->flame);
    span_names_free(&study->names);
    ranks_report_destroy(study->ranks_report);
    gatherer_destroy(study->gatherer);
    rank_set_free(&study->rank_set);
    why_destroy(study->why);
    memory_destroy(study->memory);
    stats_destroy(study->stats);
    selected_free(&study->trace);
    free(study);
}

/* ---- Writing ---- */

/* Without their folders: the page is for sending to others. */
static void put_title(const struct request *request, struct buffer *title)
{
    enum { MOST_NAMED = 3 };
    size_t named = request->path_count > MOST_NAMED ? 1 : request->path_count;
    for (size_t i = 0; i < named; i++) {
        const char *path = request->paths[i], *end = path + strlen(path);
        while (end > path + 1 && end[-1] == '/')
            end--;
        const char *slash = memrchr(path, '/', (size_t)(end - path));
        const char *start = slash && slash + 1 < end ? slash + 1 : path;
        buffer_put_text(title, i ? ", " : "");
        if (strcmp(path, "-") == 0)
            buffer_put_text(title, "standard input");
        else
            buffer_append(title, start, (size_t)(end - start));
    }
    if (named < request->path_count)
        buffer_printf(title, " and %zu more", request->path_count - named);
}

static bool write_page(struct request *request, const struct study *study, struct output *output,
                       struct error *error)
{
    const struct selection *selection = &request->selection;
    struct buffer title = {0}, page = {0};
    put_title(request, &title);
    render_page(
        &(struct page_content){.style = &page_style,
                               .script = &page_script,
                               .title = buffer_text(&title),
                               .selection = buffer_text(&request->selection_words),
                               .is_sifted = selection_has_subject(selection, SUBJECT_NAME) ||
                                            selection_has_subject(selection, SUBJECT_CATEGORY) ||
                                            selection->min_duration_ns,
                               .lacks_start = lacks_start(&study->trace.inputs),
                               .stats = study->stats,
                               .layers = &study->layers.tree,
                               .steps = &study->step_times,
                               .memory = study->memory_report,
                               .why = study->why_report,
                               .ranks = study->ranks_report,
                               .flame = &study->flame,
                               .overview = &study->overview},
        &page);
    bool ok =
        !(page.failed || title.failed || request->selection_words.failed) || error_no_memory(error);
    if (ok && !output_append(output, page.data, page.size, 0))
        ok = error_set(error, "%s", output->error.text);
    buffer_free(&title);
    buffer_free(&page);
    return ok;
}

static bool make_report(struct request *request, const struct path_list *inputs,
                        struct output *output, struct error *error)
{
    struct study *study = calloc(1, sizeof *study);
    const char **paths = calloc(inputs->count + 1, sizeof *paths); /* a pipe's entry is replaced */
    bool ok = (study && paths) || error_no_memory(error);
    if (ok) {
        memcpy(paths, inputs->paths, inputs->count * sizeof *paths);
        /* A selection may hide the steps, and only a reading ahead keeps a copy of a pipe. */
        study->knows_steps = !selection_is_all(&request->selection) || has_pipe(inputs);
    }
    ok = ok &&
         selected_open(&study->trace, &request->selection, paths, inputs->count, study->knows_steps,
                       error) &&
         analyse(study, selection_is_all(&request->selection), error) &&
         (!study->trace.is_empty || error_set(error, "nothing was written")) &&
         write_page(request, study, output, error);
    study_destroy(study);
    free(paths);
    return ok;
}

static bool report(struct request *request, struct error *error)
{
    struct path_list inputs = {0};
    struct draft draft;
    bool ok = trace_paths_expand(request->paths, request->path_count, &inputs, error) &&
              draft_open(&draft, request->output, &inputs, error);
    if (ok) {
        bool is_whole = make_report(request, &inputs, &draft.output, error);
        struct number size = {.integer = (int64_t)draft.output.size};
        ok = draft_close(&draft, is_whole, error);
        if (ok)
            say("wrote '%s', %s", request->output, format_bytes(size).text);
    }
    path_list_free(&inputs);
    return ok;
}

/* ---- The command line ---- */

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'}, ALIGN_OPTION, SELECTION_OPTIONS, {0}};

static void put_option(struct buffer *words, int option)
{
    const struct option *entry = options;
    while (entry->val != option)
        entry++;
    buffer_printf(words, "%s--%s ", words->size ? " " : "", entry->name);
    put_shell_word(words, optarg);
}

/* So that a slip such as `-o *.json` cannot put a page over a trace. */
static bool is_page_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && (strcasecmp(dot, ".html") == 0 || strcasecmp(dot, ".htm") == 0);
}

static int run(int argc, char **argv)
{
    struct request request = {.selection.aligns_clocks = true};
    for (int option; (option = verb_next_option(&report_verb, argc, argv, "o:", options)) != -1;) {
        if (!take_selection_option(&report_verb, option, &request.selection))
            request.output = optarg;
        else if (option != SELECT_NO_ALIGN)
            put_option(&request.selection_words, option);
    }
    request.paths = (const char *const *)argv + optind;
    request.path_count = (size_t)(argc - optind);

    struct error error;
    int status = STATUS_OK;
    if (!request.path_count || !request.output)
        status = verb_usage_error(&report_verb, "report needs a trace to read, and -o OUT.html");
    else if (!is_page_name(request.output))
        status = verb_usage_error(&report_verb, "the page's name must end in .html, unlike '%s'",
                                  request.output);
    else if (!report(&request, &error))
        status = report_error(&error, STATUS_BAD_INPUT);
    selection_free(&request.selection);
    buffer_free(&request.selection_words);
    return status;
}

const struct verb report_verb = {
    .name = "report",
    .summary = "write one HTML page that explains a trace",
    .help = "Usage: opscope report FILE... -o OUT.html [OPTION...]\n"
            "\n"
            "Writes the findings in plain sentences, then a table, a flame graph, step times,\n"
            "memory over time and an overview of the timeline. The page needs no network, and is\n"
            "under 5 MB for any trace. A failure leaves an existing OUT as it was.\n"
            "\n"
            "  -o, --output OUT      where to write\n" ALIGN_HELP "\n" SELECTION_HELP "\n"
            "Examples:\n"
            "  opscope report profile.ops -o profile.html\n"
            "  opscope report traces/ --skip-steps 2 -o job.html\n",
    .run = run,
};
