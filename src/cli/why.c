#include "base/quantity.h"
#include "cli/print.h"
#include "cli/selected.h"
#include "render/why_render.h"

enum { OPTION_STEP = 's' };

static why_renderer *const renderers[PRINT_FORMATS] = {render_why_table, render_why_json,
                                                       render_why_csv};

/* The selection picks waits, but all jobs are read: a cause may lie outside it. */
struct picker {
    struct selected trace;
    struct step_cursor steps;
};

static bool keeps_name(void *context, const char *category, const char *name)
{
    struct picker *picker = context;
    return selected_keeps_name(&picker->trace, category, name);
}

static bool keeps_thread(void *context, const char *name, int64_t tid)
{
    struct picker *picker = context;
    return selected_keeps_thread(&picker->trace, name, tid);
}

static struct window window_of(void *context, const struct stream *stream)
{
    struct picker *picker = context;
    struct window window = picker->trace.window;
    if (!selection_has_steps(picker->trace.selection))
        return window;
    struct window steps = step_cursor_window(&picker->steps, stream);
    return (struct window){MAX(window.from_ns, steps.from_ns), MIN(window.to_ns, steps.to_ns)};
}

static const struct why_report *analyse(struct why *why, struct inputs *inputs, int64_t step,
                                        struct error *error)
{
    const struct why_report *report =
        inputs_preview(inputs, why_sink(why), error) ? why_finish(why, error) : NULL;
    struct sink *path = report ? why_path_sink(why, step, error) : NULL;
    bool ok = path && inputs_read(inputs, path, error) && why_finish_path(why, error);
    return ok ? report : NULL;
}

static void explain_absence(const struct why_report *report, const struct selection *selection)
{
    if (!selection_is_all(selection))
        say("no wait is selected");
    else if (report->damaged)
        say("there are no waits in what could be read of the trace");
    else
        say("the trace has no waits. They come from:\n"
            "  CUDA, OpenCL, OpenMP, DataLoader   opscope run -- COMMAND (see opscope doctor)\n"
            "  torch.profiler                     its own trace, with ProfilerActivity.CUDA\n"
            "  your own runtime                   opscope_job_submit() and opscope_wait_begin()");
}

static bool print_report(why_renderer *render, struct why_view view, struct error *error)
{
    struct buffer text = {0};
    view.width = terminal_width(fileno(stdout));
    render(&view, &text);
    return print_result(&text, error);
}

static bool answer(struct picker *picker, struct print_options print, int64_t step,
                   struct error *error)
{
    const struct selection *selection = picker->trace.selection;
    struct why_filter filter = {picker, keeps_name, keeps_thread, window_of,
                                selection->min_duration_ns};
    struct why *why = why_create((struct why_options){.filter = filter});
    if (!why)
        return error_no_memory(error);
    struct why_view view = {analyse(why, &picker->trace.inputs, step, error), .top = print.top};
    bool ok = view.report && print_report(renderers[print.format], view, error);
    if (ok && !view.report->wait_count)
        explain_absence(view.report, selection);
    why_destroy(why);
    return ok;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {PRINT_OPTIONS,
                                            {"step", required_argument, NULL, OPTION_STEP},
                                            ALIGN_OPTION,
                                            SELECTION_OPTIONS,
                                            {0}};
    struct print_options print = {.top = USUAL_TOP};
    struct selection selection = {.aligns_clocks = true};
    uint64_t number;
    int64_t step = WHY_TYPICAL_STEP;
    for (int option;
         (option = verb_next_option(&why_verb, argc, argv, PRINT_LETTERS, options)) != -1;) {
        take_print_option(&why_verb, option, &print);
        if (option == OPTION_STEP) {
            if (!parse_count(optarg, &number) || number > INT64_MAX)
                return verb_usage_error(&why_verb, "--step takes a number, not '%s'", optarg);
            step = (int64_t)number;
        }
        take_selection_option(&why_verb, option, &selection);
    }
    if (optind == argc)
        return verb_usage_error(&why_verb, "why needs a trace to read");

    struct error error;
    struct picker picker = {.steps = {.steps = &picker.trace.steps}};
    bool ok = selected_open(&picker.trace, &selection, (const char **)argv + optind,
                            (size_t)(argc - optind), false, &error) &&
              answer(&picker, print, step, &error);
    selected_free(&picker.trace);
    selection_free(&selection);
    return ok ? STATUS_OK : report_error(&error, STATUS_BAD_INPUT);
}

const struct verb why_verb = {
    .name = "why",
    .summary = "print what each blocking call was waiting for",
    .help =
        "Usage: opscope why FILE... [OPTION...]\n"
        "\n"
        "Divides the time in each blocking call among the jobs that held it up, and prints\n"
        "the critical path of a step and how busy each device, stream and worker was. A file\n"
        "is .ops or Chrome JSON, such as torch.profiler's; - is standard input.\n"
        "\n" PRINT_HELP
        "      --step N          the critical path of this step, not of the median one\n" ALIGN_HELP
        "\n" SELECTION_HELP
        "These select the waits to explain. Causes are sought in the whole trace.\n"
        "\n"
        "Examples:\n"
        "  opscope run -- python train.py\n"
        "  opscope why profile.ops --skip-steps 5\n"
        "  opscope why profile.ops --format json | jq '.waits[0].causes[0]'\n",
    .run = run,
};
