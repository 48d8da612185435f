#include <errno.h>

#include "base/quantity.h"
#include "cli/verb.h"
#include "format/trace_read.h"
#include "render/memory_render.h"

enum { USUAL_ROWS = 10 };

static bool print_report(memory_renderer *render, struct memory_view view, struct error *error)
{
    struct buffer text = {0};
    view.width = terminal_width(fileno(stdout));
    render(&view, &text);
    bool ok = !text.failed || error_no_memory(error);
    if (ok && (fputs(buffer_text(&text), stdout) == EOF || fflush(stdout) != 0))
        ok = error_set_errno(error, errno, "cannot print the result");
    buffer_free(&text);
    if (ok && !view.report->device_count && view.report->damaged)
        say("there are no memory events in what could be read of the trace");
    else if (ok && !view.report->device_count)
        say("the trace has no memory events. To record them, leave profile_memory on, and:\n"
            "  for PyTorch         opscope run -- python train.py\n"
            "  for torch.profiler  pass profile_memory=True\n"
            "  for any program     opscope run --malloc -- COMMAND\n"
            "  in your allocator   call opscope_allocated() and opscope_freed()");
    return ok;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"top", required_argument, NULL, 'n'}, {0}};
    memory_renderer *render = render_memory_table;
    uint64_t top = USUAL_ROWS;
    for (int option;
         (option = verb_next_option(&memory_verb, argc, argv, "f:n:", options)) != -1;) {
        if (option == 'f')
            render = memory_renderer_for(optarg);
        else if (!parse_count(optarg, &top))
            return verb_usage_error(&memory_verb, "--top takes a number of rows, not '%s'", optarg);
        if (!render)
            return verb_usage_error(&memory_verb, "unknown format '%s': choose table, json or csv",
                                    optarg);
    }
    if (optind == argc)
        return verb_usage_error(&memory_verb, "memory needs a trace to read");

    struct error error;
    struct memory_view view = {.top = top};
    struct memory *memory = memory_create();
    if (!memory)
        error_no_memory(&error);
    else if (trace_read((const char *const *)argv + optind, (size_t)(argc - optind),
                        (struct read_options){0}, memory_sink(memory), &error))
        view.report = memory_finish(memory, &error);
    bool ok = view.report && print_report(render, view, &error);
    memory_destroy(memory);
    return ok ? STATUS_OK : report_error(&error, STATUS_BAD_INPUT);
}

const struct verb memory_verb = {
    .name = "memory",
    .summary = "print each device's memory peak, and who held it",
    .help = "Usage: opscope memory FILE... [OPTION...]\n"
            "\n"
            "Prints each device's peak, when it was, which scopes, layers and operators held it,\n"
            "and what was still live at the end. The processes of one host are added up. A file\n"
            "is .ops or Chrome JSON, plain or gzipped; - is standard input.\n"
            "\n"
            "  -f, --format F   table (the default), json or csv\n"
            "  -n, --top N      N rows in each section of the table: 10 by default, 0 for all\n"
            "\n"
            "Examples:\n"
            "  opscope run --set profile_layers=true -- python train.py\n"
            "  opscope memory profile.ops\n"
            "  opscope memory profile.ops --format json | jq '.devices[0].layers_at_peak[0]'\n",
    .run = run,
};
