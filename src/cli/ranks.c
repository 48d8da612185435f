#include <stdlib.h>

#include "analysis/ranks/gather.h"
#include "cli/divided.h"
#include "cli/print.h"
#include "cli/selected.h"
#include "format/trace_folder.h"
#include "format/trace_read.h"
#include "render/ranks_render.h"

enum { USUAL_ROWS = 16 };

static ranks_renderer *const renderers[PRINT_FORMATS] = {render_ranks_table, render_ranks_json,
                                                         render_ranks_csv};

struct request {
    struct selection selection;
    struct print_options print;
    bool aligns_clocks; /* not by the selection, as the one reading has all that it takes */
};

/* ---- Reading ---- */

/* `paths` may be changed. Free the set even after a failure. */
static bool gather(const struct request *request, const char **paths, size_t count,
                   struct rank_set *set, struct error *error)
{
    rank_set_init(set);
    struct gatherer *gatherer = gatherer_create(set, GATHER_ALL);
    struct selected trace;
    bool ok = selected_open(&trace, &request->selection, paths, count, false, error) &&
              (gatherer || error_no_memory(error)) &&
              selected_read(&trace, gatherer_sink(gatherer), error) &&
              gatherer_finish(gatherer, error);
    selected_free(&trace);
    gatherer_destroy(gatherer);
    return ok;
}

/* Returns how many are left. */
static size_t keep_readable(const struct path_list *files, const char **paths)
{
    struct sink nowhere = {.write = sink_ignore_events,
                           .end = sink_ignore_end,
                           .summary = sink_ignore_summary,
                           .ignores_args = true};
    size_t count = 0;
    for (size_t i = 0; i < files->count; i++) {
        struct error fault;
        paths[count] = files->paths[i];
        warnings_mute(true);
        bool ok = trace_read(paths + count, 1, (struct read_options){0}, &nowhere, &fault);
        warnings_mute(false);
        if (!ok)
            say("left out: %s", fault.text);
        count += ok;
    }
    return count;
}

/* A selection's filters take the files in turn, and start again without those that failed. */
static bool gather_what_is_readable(const struct request *request, const struct path_list *files,
                                    struct rank_set *set, struct error *error)
{
    if (selection_is_all(&request->selection)) {
        rank_set_init(set);
        return parallel_read(files, &divided_ranks, set, error);
    }
    const char **paths = calloc(files->count, sizeof *paths);
    if (!paths)
        return error_no_memory(error);
    memcpy(paths, files->paths, files->count * sizeof *paths);
    bool can_start_again = files->count > 1 && !trace_has_pipe(files);
    bool ok = gather(request, paths, files->count, set, error);
    size_t count = ok || !can_start_again ? 0 : keep_readable(files, paths);
    if (count && count < files->count) {
        rank_set_free(set);
        ok = gather(request, paths, count, set, error);
        set->has_unplaced_damage = true;
    }
    free(paths);
    return ok;
}

/* ---- Answering ---- */

static void explain_absence(const struct ranks_report *report)
{
    for (size_t i = 0; i < report->row_count; i++)
        if (report->rows[i].collective_count)
            return;
    if (!report->row_count)
        say("no process in the trace has a rank. Record the job under its launcher:\n"
            "  opscope run -- torchrun ...\n"
            "  mpirun opscope run -- ...\n"
            "or give torch.profiler's traces from after init_process_group()");
    else
        say("the trace has no collectives. `opscope doctor` says which libraries can be recorded");
}

static bool answer(const struct request *request, struct rank_set *set, struct error *error)
{
    struct ranks_options options = {.is_excerpt = !selection_is_all(&request->selection),
                                    .lacks_ends = !selection_keeps_ends(&request->selection),
                                    .aligns_clocks = request->aligns_clocks};
    struct ranks_report *report = ranks_analyse(set, options, error);
    if (!report)
        return false;
    struct buffer text = {0};
    renderers[request->print.format](
        &(struct ranks_view){report, request->print.top, terminal_width(fileno(stdout))}, &text);
    bool ok = print_result(&text, error);
    if (ok)
        explain_absence(report);
    ranks_report_destroy(report);
    return ok;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {PRINT_OPTIONS, INTERVAL_OPTIONS, ALIGN_OPTION, {0}};
    struct request request = {.print.top = USUAL_ROWS, .aligns_clocks = true};
    for (int option;
         (option = verb_next_option(&ranks_verb, argc, argv, PRINT_LETTERS, options)) != -1;) {
        take_print_option(&ranks_verb, option, &request.print);
        request.aligns_clocks &= option != SELECT_NO_ALIGN;
        take_selection_option(&ranks_verb, option, &request.selection);
    }
    if (optind == argc)
        return verb_usage_error(&ranks_verb, "ranks needs the traces of a job to read");

    struct error error;
    struct path_list files = {0};
    struct rank_set set = {0};
    bool ok = trace_paths_expand((const char *const *)argv + optind, (size_t)(argc - optind),
                                 &files, &error) &&
              gather_what_is_readable(&request, &files, &set, &error) &&
              answer(&request, &set, &error);
    rank_set_free(&set);
    path_list_free(&files);
    selection_free(&request.selection);
    return ok ? STATUS_OK : report_error(&error, STATUS_BAD_INPUT);
}

const struct verb ranks_verb = {
    .name = "ranks",
    .summary = "print which rank of a job kept the others waiting",
    .help =
        "Usage: opscope ranks FILE... [OPTION...]\n"
        "\n"
        "Matches the collectives of a job's ranks, and prints who arrived late, the waiting that\n"
        "this caused and what the late rank was doing; each rank's compute and communication; and\n"
        "for a job that hung or died, the rank that never came. A file is .ops or Chrome JSON,\n"
        "such as torch.profiler's, or a folder of them.\n"
        "\n"
        "  -f, --format F        table (the default), json or csv\n"
        "  -n, --top N           the N worst ranks in the table: 16 by default, 0 for "
        "all\n" INTERVAL_HELP ALIGN_HELP "\n"
        "Examples:\n"
        "  opscope ranks traces/ --skip-steps 5\n"
        "  opscope ranks rank*.json.gz --format json | jq .stragglers\n",
    .run = run,
};
