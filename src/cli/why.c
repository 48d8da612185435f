#include <errno.h>

#include "base/pattern.h"
#include "base/quantity.h"
#include "cli/selection.h"
#include "render/why_render.h"

enum { USUAL_ROWS = 10, OPTION_STEP = 's' };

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
    const struct selection *selection = ((struct picker *)context)->trace.selection;
    bool is_limited = false, is_included = false;
    for (size_t i = 0; i < selection->pattern_count; i++) {
        const struct selection_pattern *pattern = &selection->patterns[i];
        uint64_t number;
        if (pattern->subject != SUBJECT_THREAD)
            continue;
        bool matches = parse_count(pattern->text, &number)
                           ? number == (uint64_t)tid || strcmp(pattern->text, name) == 0
                           : pattern_matches(pattern->text, name);
        if (matches && pattern->excludes)
            return false;
        is_limited |= !pattern->excludes;
        is_included |= matches;
    }
    return is_included || !is_limited;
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
    bool ok = !text.failed || error_no_memory(error);
    if (ok && (fputs(buffer_text(&text), stdout) == EOF || fflush(stdout) != 0))
        ok = error_set_errno(error, errno, "cannot print the result");
    buffer_free(&text);
    return ok;
}

static bool answer(struct picker *picker, why_renderer *render, size_t top, int64_t step,
                   struct error *error)
{
    const struct selection *selection = picker->trace.selection;
    struct why_filter filter = {picker, keeps_name, keeps_thread, window_of,
                                selection->min_duration_ns};
    struct why *why = why_create((struct why_options){.filter = filter});
    if (!why)
        return error_no_memory(error);
    struct why_view view = {analyse(why, &picker->trace.inputs, step, error), .top = top};
    bool ok = view.report && print_report(render, view, error);
    if (ok && !view.report->wait_count)
        explain_absence(view.report, selection);
    why_destroy(why);
    return ok;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"top", required_argument, NULL, 'n'},
                                            {"step", required_argument, NULL, OPTION_STEP},
                                            SELECTION_OPTIONS,
                                            {0}};
    why_renderer *render = render_why_table;
    struct selection selection = {0};
    uint64_t top = USUAL_ROWS, number;
    int64_t step = WHY_TYPICAL_STEP;
    for (int option; (option = verb_next_option(&why_verb, argc, argv, "f:n:", options)) != -1;) {
        if (option == 'f' && !(render = why_renderer_for(optarg)))
            return verb_usage_error(&why_verb, "unknown format '%s': choose table, json or csv",
                                    optarg);
        if (option == 'n' && !parse_count(optarg, &top))
            return verb_usage_error(&why_verb, "--top takes a number of rows, not '%s'", optarg);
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
              answer(&picker, render, top, step, &error);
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
        "\n"
        "  -f, --format F        table (the default), json or csv\n"
        "  -n, --top N           N rows in each section of the table: 10 by default, 0 for all\n"
        "      --step N          the critical path of this step, not of the median one\n"
        "\n" SELECTION_HELP
        "These select the waits to explain. Causes are sought in the whole trace.\n"
        "\n"
        "Examples:\n"
        "  opscope run -- python train.py\n"
        "  opscope why profile.ops --skip-steps 5\n"
        "  opscope why profile.ops --format json | jq '.waits[0].causes[0]'\n",
    .run = run,
};
