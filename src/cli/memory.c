#include "cli/print.h"
#include "cli/selected.h"
#include "render/memory_render.h"

static memory_renderer *const renderers[PRINT_FORMATS] = {render_memory_table, render_memory_json,
                                                          render_memory_csv};

static void explain_absence(const struct memory_report *report, const struct selection *selection)
{
    if (!selection_is_all(selection))
        say("no memory event is selected");
    else if (report->damaged)
        say("there are no memory events in what could be read of the trace");
    else
        say("the trace has no memory events. To record them, leave profile_memory on, and:\n"
            "  for PyTorch         opscope run -- python train.py\n"
            "  for torch.profiler  pass profile_memory=True\n"
            "  for any program     opscope run --malloc -- COMMAND\n"
            "  in your allocator   call opscope_allocated() and opscope_freed()");
}

static bool print_report(const struct memory_report *report, struct print_options print,
                         struct error *error)
{
    struct buffer text = {0};
    struct memory_view view = {report, print.top, terminal_width(fileno(stdout))};
    renderers[print.format](&view, &text);
    return print_result(&text, error);
}

static bool answer(struct selected *trace, struct print_options print, struct error *error)
{
    struct memory *memory = memory_create();
    if (!memory)
        return error_no_memory(error);
    const struct memory_report *report =
        selected_read(trace, memory_sink(memory), error) ? memory_finish(memory, error) : NULL;
    bool ok = report && print_report(report, print, error);
    if (ok && !report->device_count)
        explain_absence(report, trace->selection);
    memory_destroy(memory);
    return ok;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {PRINT_OPTIONS, INTERVAL_OPTIONS, {0}};
    const struct verb *verb = &memory_verb;
    struct print_options print = {.top = USUAL_TOP};
    struct selection selection = {0};
    for (int option; (option = verb_next_option(verb, argc, argv, PRINT_LETTERS, options)) != -1;) {
        take_print_option(verb, option, &print);
        take_selection_option(verb, option, &selection);
    }
    if (optind == argc)
        return verb_usage_error(verb, "memory needs a trace to read");

    struct error error;
    struct selected trace;
    bool ok = selected_open(&trace, &selection, (const char **)argv + optind,
                            (size_t)(argc - optind), false, &error) &&
              answer(&trace, print, &error);
    selected_free(&trace);
    selection_free(&selection);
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
            "\n" PRINT_HELP INTERVAL_HELP "\n"
            "Examples:\n"
            "  opscope run --set profile_layers=true -- python train.py\n"
            "  opscope memory profile.ops --skip-steps 2\n"
            "  opscope memory profile.ops --format json | jq '.devices[0].layers_at_peak[0]'\n",
    .run = run,
};
