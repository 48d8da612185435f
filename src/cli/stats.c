#include "cli/divided.h"
#include "cli/print.h"
#include "cli/selected.h"
#include "event/fork.h"
#include "event/sieve.h"
#include "render/breakdown.h"

enum grouping { BY_NAME, BY_LAYER, BY_SHAPE, BY_THREAD, BY_RANK, BY_STEP, GROUPINGS };

static const struct {
    const char *name;
    const struct breakdown *breakdown;
    bool needs_steps;
} groupings[GROUPINGS] = {
    [BY_NAME] = {"name", NULL, false},
    [BY_LAYER] = {"layer", &layer_breakdown, true},
    [BY_SHAPE] = {"shape", &shape_breakdown, false},
    [BY_THREAD] = {"thread", &thread_breakdown, false},
    [BY_RANK] = {"rank", &rank_breakdown, false},
    [BY_STEP] = {"step", &step_breakdown, true},
};

struct request {
    struct render_options table;
    enum grouping grouping;
    struct selection selection;
};

/* ---- Reading ---- */

/* A selection's filters have one state for the whole trace, so they take it in turn. */
static bool read_whole(struct selected *trace, const struct divided_analysis *analysis, void *whole,
                       struct sink *sink, struct error *error)
{
    return selection_is_all(trace->selection)
               ? inputs_read_divided(&trace->inputs, analysis, whole, error)
               : selected_read(trace, sink, error);
}

static bool read_both(struct selected *trace, struct stats *stats, struct sink *detail,
                      struct error *error)
{
    struct fork fork;
    fork_init(&fork, stats_sink(stats), detail);
    return selected_read(trace, &fork.sink, error);
}

/* A container that is never called has a row too, so a pattern that names one has not missed. */
static void try_containers(struct selected *trace, const char *layer)
{
    char path[1024];
    text_copy(path, sizeof path, text_of(layer));
    for (char *dot; (dot = strrchr(path, '.'));) {
        *dot = '\0';
        selected_keeps_name(trace, CATEGORY_LAYER, path);
    }
}

static bool keeps_name(void *trace, const struct name *name)
{
    if (strcmp(name->category, CATEGORY_LAYER) == 0)
        try_containers(trace, name->name);
    return selected_keeps_name(trace, name->category, name->name);
}

static bool keeps_layer(void *trace, const struct layer *layer)
{
    return selected_keeps_name(trace, layer->row->category, layer->row->name);
}

/* A layer's figures need all that is within it, so names choose among the finished rows. */
static bool read_layers(struct selected *trace, struct stats *stats, struct layer_stats *layers,
                        struct error *error)
{
    struct sieve sieve;
    struct fork fork;
    sieve_init(&sieve, (struct sieve_rules){.keeps_name = keeps_name, .context = trace},
               stats_sink(stats));
    fork_init(&fork, trace->selection->pattern_count ? &sieve.sink : stats_sink(stats),
              &layers->sink);
    trace->passes_all_spans = true;
    bool ok = selected_read(trace, &fork.sink, error);
    stats->out_of_memory |= layers->out_of_memory || sieve.relay.out_of_memory;
    sieve_free(&sieve);
    layer_tree_finish(&layers->tree);
    layer_tree_select(&layers->tree, keeps_layer, trace);
    return ok;
}

static bool print(const struct request *request, const struct stats *stats, const void *analysis,
                  struct error *error)
{
    struct render_options table = request->table;
    table.analysis = analysis;
    table.is_selection = !selection_is_all(&request->selection);
    bool is_table = !table.format || strcmp(table.format, "table") == 0;
    const char *advice = table.breakdown && !is_table
                             ? breakdown_advice(table.breakdown, analysis, table.is_selection)
                             : NULL;
    if (advice)
        say("%s", advice);
    return print_stats(stdout, stats, table, error);
}

static bool analyse_ranks(const struct request *request, struct selected *trace,
                          struct error *error)
{
    struct rank_stats *ranks = rank_stats_create();
    if (!ranks)
        return error_no_memory(error);
    bool ok = read_whole(trace, &divided_rank_stats, ranks, &ranks->sink, error);
    if (ok)
        rank_stats_finish(ranks);
    ok = ok && print(request, ranks->all, ranks, error);
    rank_stats_destroy(ranks);
    return ok;
}

static bool analyse(const struct request *request, struct selected *trace, struct stats *stats,
                    struct error *error)
{
    const struct steps *steps = &trace->steps;
    bool ok;
    if (request->grouping == BY_NAME) {
        ok = read_whole(trace, &divided_stats, stats, stats_sink(stats), error) &&
             print(request, stats, NULL, error);
    } else if (request->grouping == BY_RANK) {
        ok = analyse_ranks(request, trace, error);
    } else if (request->grouping == BY_LAYER) {
        struct layer_stats layers;
        layer_stats_init(&layers, steps);
        ok = read_layers(trace, stats, &layers, error) && print(request, stats, &layers, error);
        layer_stats_free(&layers);
    } else if (request->grouping == BY_STEP) {
        struct step_work work;
        ok = step_work_init(&work, steps) ? read_both(trace, stats, &work.sink, error)
                                          : error_no_memory(error);
        stats->out_of_memory |= work.out_of_memory;
        ok = ok && print(request, stats, &work, error);
        step_work_free(&work);
    } else {
        struct split_stats split;
        split_stats_init(&split, request->grouping == BY_SHAPE ? SPLIT_BY_SHAPE : SPLIT_BY_THREAD);
        ok = read_both(trace, stats, &split.sink, error);
        stats->out_of_memory |= split.out_of_memory;
        ok = ok && print(request, stats, &split, error);
        split_stats_free(&split);
    }
    return ok;
}

/* ---- The command line ---- */

static bool parse_grouping(const char *text, enum grouping *grouping)
{
    for (*grouping = BY_NAME; *grouping < GROUPINGS; ++*grouping)
        if (strcmp(text, groupings[*grouping].name) == 0)
            return true;
    return false;
}

/* Returns the status to exit with, if that is not STATUS_OK. */
static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        TABLE_OPTIONS, {"by", required_argument, NULL, 'b'}, SELECTION_OPTIONS, {0}};
    const struct verb *verb = &stats_verb;
    for (int option; (option = verb_next_option(verb, argc, argv, TABLE_LETTERS, options)) != -1;) {
        if (option == 'b' && !parse_grouping(optarg, &request->grouping))
            return verb_usage_error(
                verb, "cannot group by '%s': choose name, layer, shape, thread, rank or step",
                optarg);
        if (option != 'b' && !take_selection_option(verb, option, &request->selection))
            take_table_option(verb, option, &request->table);
    }
    struct error error;
    request->table.breakdown = groupings[request->grouping].breakdown;
    if (!render_options_check(&request->table, &error))
        return verb_usage_error(verb, "%s", error.text);
    if (request->grouping == BY_LAYER && request->selection.min_duration_ns)
        return verb_usage_error(
            verb, "--by layer adds up all the calls within a layer, so it takes no --min-duration");
    if (optind == argc)
        return verb_usage_error(verb, "stats needs a trace to read");
    return STATUS_OK;
}

static int answer(const struct request *request, const char **paths, size_t count)
{
    struct error error;
    struct selected trace;
    struct stats *stats = stats_create();
    bool ok = selected_open(&trace, &request->selection, paths, count,
                            groupings[request->grouping].needs_steps, &error) &&
              (stats ? analyse(request, &trace, stats, &error) : error_no_memory(&error));
    stats_destroy(stats);
    selected_free(&trace);
    return ok ? STATUS_OK : report_error(&error, STATUS_BAD_INPUT);
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    int status = parse_request(argc, argv, &request);
    if (status == STATUS_OK)
        status = answer(&request, (const char **)argv + optind, (size_t)(argc - optind));
    selection_free(&request.selection);
    return status;
}

const struct verb stats_verb = {
    .name = "stats",
    .summary = "print the table of a trace",
    .help = "Usage: opscope stats FILE... [OPTION...]\n"
            "\n"
            "Prints counts, times and percentiles, for all the files together. A file is .ops or\n"
            "Chrome JSON, plain or gzipped, or a folder of them; - is standard input.\n"
            "\n"
            "      --by WHAT       name (the default), layer, shape, thread, rank or step\n"
            "  -f, --format F      table (the default), json, csv, mxnet or mxnet-json\n"
            "  -s, --sort KEY      self, total, avg, min, max, count, p50, p99 or name\n"
            "      --ascending     smallest first\n"
            "  -n, --top N         only the first N rows of each section or list\n"
            "\n" SELECTION_HELP "\n"
            "Examples:\n"
            "  opscope stats profile.ops --sort total --top 10\n"
            "  opscope stats profile.ops --by layer --skip-steps 2\n"
            "  opscope stats profile.ops --name conv --thread main --from 2s --to 3s\n"
            "  opscope stats profile.json --format json | jq '.spans[0]'\n",
    .run = run,
};
