#include <stdlib.h>

#include "cli/print.h"
#include "cli/selected.h"
#include "render/diff_render.h"
#include "render/display.h"

static diff_renderer *const renderers[PRINT_FORMATS] = {render_diff_table, render_diff_json,
                                                        render_diff_csv};

struct request {
    const char *paths[DIFF_SIDES];
    struct selection selection;
    struct print_options print;
    bool is_by_layer;
    bool has_limit;
    double limit;
};

struct side {
    const char *path; /* a pipe's becomes that of its copy */
    struct selected trace;
    struct diff_run run;
};

static bool read_side(const struct request *request, struct side *side, struct error *error)
{
    return selected_open(&side->trace, &request->selection, &side->path, 1, true, error) &&
           (diff_run_init(&side->run, &side->trace.steps, request->is_by_layer) ||
            error_no_memory(error)) &&
           selected_read(&side->trace, &side->run.sink, error) &&
           (!side->run.out_of_memory || error_no_memory(error));
}

static bool print(const struct request *request, const struct diff *diff, struct error *error)
{
    char *a = text_duplicate(text_of(request->paths[RUN_A]));
    char *b = text_duplicate(text_of(request->paths[RUN_B]));
    struct buffer text = {0};
    if (a && b)
        renderers[request->print.format](
            &(struct diff_view){diff, {a, b}, request->print.top, terminal_width(fileno(stdout))},
            &text);
    bool ok = a && b ? print_result(&text, error) : error_no_memory(error);
    free(a);
    free(b);
    return ok;
}

/* The last line of a CI log says why it failed, or how much its passing is worth. */
static int close_gate(const struct diff *diff)
{
    if (!diff->failed_count && diff->problem) {
        say("cannot pass --fail-above: %s", diff->problem);
        return STATUS_BAD_INPUT;
    }
    struct buffer text = {0};
    size_t unsure = diff->verdict_counts[DIFF_UNSURE];
    if (diff->failed_count) {
        const struct diff_row *first = diff->rows;
        while (!first->fails)
            first++;
        buffer_put_text(&text, "failed: ");
        put_counted(&text, (int64_t)diff->failed_count, "row");
        buffer_printf(&text, " grew past %g%% and past the noise, led by ", 100 * diff->limit);
        diff_put_subject(diff, first, &text);
        buffer_printf(&text, " (%s)", format_change(first->change).text);
    } else {
        buffer_printf(&text, "passed: no row grew past %g%% and past the noise", 100 * diff->limit);
        if (unsure)
            buffer_printf(&text, "; for %zu there is too little evidence", unsure);
    }
    say("%s", buffer_text(&text));
    buffer_free(&text);
    return diff->failed_count ? STATUS_FAILED : STATUS_OK;
}

static int compare(const struct request *request)
{
    struct error error;
    struct side sides[DIFF_SIDES] = {{.path = request->paths[RUN_A]},
                                     {.path = request->paths[RUN_B]}};
    struct diff diff = {.runs = {&sides[RUN_A].run, &sides[RUN_B].run},
                        .has_limit = request->has_limit,
                        .limit = request->limit};
    int status = STATUS_OK;
    if (!read_side(request, &sides[RUN_A], &error) || !read_side(request, &sides[RUN_B], &error) ||
        !(diff_compare(&diff) || error_no_memory(&error)) || !print(request, &diff, &error))
        status = report_error(&error, STATUS_BAD_INPUT);
    else if (request->has_limit)
        status = close_gate(&diff);
    else if (diff.problem && request->print.format != PRINT_TABLE)
        say("%s", diff.problem);
    diff_free(&diff);
    for (size_t i = 0; i < DIFF_SIDES; i++) {
        diff_run_free(&sides[i].run);
        selected_free(&sides[i].trace);
    }
    return status;
}

/* ---- The command line ---- */

/* The sign is required, as 0.1 could mean a tenth or a thousandth. */
static bool parse_percentage(const char *text, double *share)
{
    char *end;
    *share = text_to_double(text, &end) / 100;
    return end > text && end == text + strspn(text, "0123456789.") && strcmp(end, "%") == 0 &&
           *share < 1e9;
}

static int take_option(int option, struct request *request)
{
    const struct verb *verb = &diff_verb;
    take_print_option(verb, option, &request->print);
    if (option == 'b') {
        request->is_by_layer = strcmp(optarg, "layer") == 0;
        if (!request->is_by_layer && strcmp(optarg, "name") != 0)
            return verb_usage_error(verb, "cannot compare by '%s': choose name or layer", optarg);
    }
    if (option == 'F' && !(request->has_limit = parse_percentage(optarg, &request->limit)))
        return verb_usage_error(verb, "--fail-above takes a percentage, such as 10%%, not '%s'",
                                optarg);
    take_selection_option(verb, option, &request->selection);
    return STATUS_OK;
}

/* Returns the status to exit with, if that is not STATUS_OK. */
static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {PRINT_OPTIONS,
                                            {"by", required_argument, NULL, 'b'},
                                            {"fail-above", required_argument, NULL, 'F'},
                                            SELECTION_OPTIONS,
                                            {0}};
    for (int option;
         (option = verb_next_option(&diff_verb, argc, argv, PRINT_LETTERS, options)) != -1;)
        if (take_option(option, request) != STATUS_OK)
            return STATUS_BAD_INPUT;
    if (argc - optind != DIFF_SIDES)
        return verb_usage_error(&diff_verb, "diff needs two traces, the earlier run first; for a "
                                            "run of several files, give their folder");
    request->paths[RUN_A] = argv[optind];
    request->paths[RUN_B] = argv[optind + 1];
    if (strcmp(argv[optind], "-") == 0 && strcmp(argv[optind + 1], "-") == 0)
        return verb_usage_error(&diff_verb, "only one of the traces can be standard input");
    return STATUS_OK;
}

static int run(int argc, char **argv)
{
    struct request request = {.print.top = USUAL_TOP};
    int status = parse_request(argc, argv, &request);
    if (status == STATUS_OK)
        status = compare(&request);
    selection_free(&request.selection);
    return status;
}

const struct verb diff_verb = {
    .name = "diff",
    .summary = "print what got slower from one run to another",
    .help = "Usage: opscope diff A B [OPTION...]\n"
            "\n"
            "Prints what got slower or faster from run A to run B by more than noise, and what is\n"
            "new or gone. Each is a trace or a folder of traces. Means are per step if both runs\n"
            "have steps, and otherwise per call.\n"
            "\n"
            "      --by WHAT         name (the default) or layer\n"
            "      --fail-above P%   exit with 1 if a row's mean grew past P% and past the noise,\n"
            "                        and with 2 if the runs are empty, incomplete or "
            "unrelated\n" PRINT_HELP "\n" SELECTION_HELP "\n"
            "Examples:\n"
            "  opscope diff before.ops after.ops\n"
            "  opscope diff main/ branch/ --by layer --fail-above 10%\n",
    .run = run,
};
