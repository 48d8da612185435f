#include "base/quantity.h"
#include "cli/inputs.h"
#include "cli/verb.h"
#include "format/trace_read.h"
#include "render/breakdown.h"

enum grouping { BY_NAME, BY_LAYER, BY_SHAPE, BY_THREAD, BY_STEP, GROUPINGS };

static const struct {
    const char *name;
    const struct breakdown *breakdown;
    bool needs_steps;
} groupings[GROUPINGS] = {
    [BY_NAME] = {"name", NULL, false},
    [BY_LAYER] = {"layer", &layer_breakdown, true},
    [BY_SHAPE] = {"shape", &shape_breakdown, false},
    [BY_THREAD] = {"thread", &thread_breakdown, false},
    [BY_STEP] = {"step", &step_breakdown, true},
};

struct request {
    struct inputs inputs;
    struct render_options table;
    enum grouping grouping;
    struct step_selection selection;
};

/* ---- Reading ---- */

/* Hands one stream to two sinks. */
struct fork {
    struct sink sink;
    struct sink *branches[2];
};

static void fork_write(struct sink *sink, const struct stream *stream, const struct track *track,
                       const struct event *events, size_t count)
{
    struct sink **branches = CONTAINER_OF(sink, struct fork, sink)->branches;
    branches[0]->write(branches[0], stream, track, events, count);
    branches[1]->write(branches[1], stream, track, events, count);
}

static void fork_end(struct sink *sink, const struct stream *stream)
{
    struct sink **branches = CONTAINER_OF(sink, struct fork, sink)->branches;
    branches[0]->end(branches[0], stream);
    branches[1]->end(branches[1], stream);
}

static bool selects_steps(const struct request *request)
{
    return request->selection.is_range || request->selection.skipped;
}

/* `detail` may be NULL. */
static bool read_trace(const struct request *request, const struct steps *steps,
                       struct stats *stats, struct sink *detail, struct error *error)
{
    struct fork fork = {{.write = fork_write, .end = fork_end}, {stats_sink(stats), detail}};
    struct sink *sink = detail ? &fork.sink : stats_sink(stats);
    struct step_cursor cursor = {.steps = steps};
    struct window_filter filter;
    window_filter_init(&filter, step_cursor_window, &cursor, sink);
    bool ok = trace_read(request->inputs.paths, request->inputs.count, (struct read_options){0},
                         selects_steps(request) ? &filter.sink : sink, error);
    stats->out_of_memory |= filter.out_of_memory;
    window_filter_free(&filter);
    return ok;
}

static bool print(const struct request *request, const struct stats *stats, const void *analysis,
                  struct error *error)
{
    struct render_options table = request->table;
    table.analysis = analysis;
    bool is_table = !table.format || strcmp(table.format, "table") == 0;
    const char *advice = table.breakdown && !is_table ? table.breakdown->advice(analysis) : NULL;
    if (advice)
        say("%s", advice);
    return print_stats(stdout, stats, table, error);
}

static bool analyse(const struct request *request, const struct steps *steps, struct stats *stats,
                    struct error *error)
{
    bool ok;
    if (request->grouping == BY_NAME) {
        ok = read_trace(request, steps, stats, NULL, error) && print(request, stats, NULL, error);
    } else if (request->grouping == BY_LAYER) {
        struct layer_stats layers;
        layer_stats_init(&layers, steps);
        ok = read_trace(request, steps, stats, &layers.sink, error);
        layer_tree_finish(&layers.tree);
        stats->out_of_memory |= layers.out_of_memory;
        ok = ok && print(request, stats, &layers, error);
        layer_stats_free(&layers);
    } else if (request->grouping == BY_STEP) {
        struct step_work work;
        ok = step_work_init(&work, steps) ? read_trace(request, steps, stats, &work.sink, error)
                                          : error_no_memory(error);
        stats->out_of_memory |= work.out_of_memory;
        ok = ok && print(request, stats, &work, error);
        step_work_free(&work);
    } else {
        struct split_stats split;
        split_stats_init(&split, request->grouping == BY_SHAPE ? SPLIT_BY_SHAPE : SPLIT_BY_THREAD);
        ok = read_trace(request, steps, stats, &split.sink, error);
        stats->out_of_memory |= split.out_of_memory;
        ok = ok && print(request, stats, &split, error);
        split_stats_free(&split);
    }
    return ok;
}

static bool find_steps(struct request *request, struct steps *steps, struct error *error)
{
    if (!selects_steps(request) && !groupings[request->grouping].needs_steps)
        return true;
    return inputs_preview(&request->inputs, &steps->sink, error) &&
           (!steps->out_of_memory || error_no_memory(error)) &&
           (!selects_steps(request) || steps_select(steps, request->selection, error));
}

/* ---- The command line ---- */

static bool parse_grouping(const char *text, enum grouping *grouping)
{
    for (*grouping = BY_NAME; *grouping < GROUPINGS; ++*grouping)
        if (strcmp(text, groupings[*grouping].name) == 0)
            return true;
    return false;
}

static bool parse_step(const char *text, int64_t *number)
{
    uint64_t count;
    bool ok = parse_count(text, &count);
    *number = ok ? saturated(count) : 0;
    return ok;
}

/* "A", "A-B" or "A-". */
static bool parse_steps(const char *text, struct step_selection *selection)
{
    char first[32];
    const char *dash = strchrnul(text, '-');
    if (!text_copy(first, sizeof first, (struct text){text, (size_t)(dash - text)}) ||
        !parse_step(first, &selection->first))
        return false;
    selection->is_range = true;
    selection->last = *dash ? INT64_MAX : selection->first;
    return !*dash || !dash[1] ||
           (parse_step(dash + 1, &selection->last) && selection->last >= selection->first);
}

/* Returns the status to exit with, if that is not STATUS_OK. */
static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {TABLE_OPTIONS,
                                            {"by", required_argument, NULL, 'b'},
                                            {"steps", required_argument, NULL, 'S'},
                                            {"skip-steps", required_argument, NULL, 'K'},
                                            {0}};
    const struct verb *verb = &stats_verb;
    for (int option; (option = verb_next_option(verb, argc, argv, TABLE_LETTERS, options)) != -1;) {
        if (option == 'b' && !parse_grouping(optarg, &request->grouping))
            return verb_usage_error(
                verb, "cannot group by '%s': choose name, layer, shape, thread or step", optarg);
        if (option == 'S' && !parse_steps(optarg, &request->selection))
            return verb_usage_error(
                verb, "--steps takes a step or a range, such as 5, 5-9 or 5-, not '%s'", optarg);
        if (option == 'K' && !parse_count(optarg, &request->selection.skipped))
            return verb_usage_error(verb, "--skip-steps takes a number of steps, not '%s'", optarg);
        if (!strchr("bSK", option))
            take_table_option(verb, option, &request->table);
    }
    struct error error;
    request->table.breakdown = groupings[request->grouping].breakdown;
    if (!render_options_check(&request->table, &error))
        return verb_usage_error(verb, "%s", error.text);
    if (request->selection.is_range && request->selection.skipped)
        return verb_usage_error(verb, "give either --steps or --skip-steps");
    if (optind == argc)
        return verb_usage_error(verb, "stats needs a trace to read");
    request->inputs =
        (struct inputs){.paths = (const char **)argv + optind, .count = (size_t)(argc - optind)};
    return STATUS_OK;
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    int status = parse_request(argc, argv, &request);
    if (status != STATUS_OK)
        return status;

    struct error error;
    struct steps steps;
    steps_init(&steps);
    struct stats *stats = stats_create();
    bool ok = stats
                  ? find_steps(&request, &steps, &error) && analyse(&request, &steps, stats, &error)
                  : error_no_memory(&error);
    stats_destroy(stats);
    steps_free(&steps);
    inputs_free(&request.inputs);
    return ok ? STATUS_OK : report_error(&error, STATUS_BAD_INPUT);
}

const struct verb stats_verb = {
    .name = "stats",
    .summary = "print the table of a trace",
    .help = "Usage: opscope stats FILE... [OPTION...]\n"
            "\n"
            "Prints counts, times and percentiles, for all the files together. A file is .ops or\n"
            "Chrome JSON, plain or gzipped; - is standard input.\n"
            "\n"
            "      --by WHAT       name (the default), layer, shape, thread or step\n"
            "      --skip-steps N  leave out the first N steps, as warm-up\n"
            "      --steps A-B     only these steps, as --by step numbers them; also A, or A-\n"
            "  -f, --format F      table (the default), json, csv, mxnet or mxnet-json\n"
            "  -s, --sort KEY      total, self, avg, min, max, count, p50, p99 or name\n"
            "      --ascending     smallest first\n"
            "  -n, --top N         only the first N rows of each section of the table\n"
            "\n"
            "Examples:\n"
            "  opscope stats profile.ops --sort self --top 10\n"
            "  opscope stats profile.ops --by layer --skip-steps 2\n"
            "  opscope stats profile.json --format json | jq '.spans[0]'\n",
    .run = run,
};
