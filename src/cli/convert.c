#include <stdlib.h>

#include "cli/conversion.h"
#include "cli/draft.h"
#include "format/trace_folder.h"
#include "format/trace_read.h"
#include "render/units.h"

#define TOO_LARGE_TO_VIEW_BYTES 1000000000

static void say_what_was_written(const char *name, const struct conversion *result,
                                 uint64_t plain_bytes)
{
    struct stat status = {0};
    struct buffer kept = {0};
    stat(name, &status);
    conversion_describe(result, &kept);
    say("wrote '%s', %s: %s", name, format_bytes((struct number){.integer = status.st_size}).text,
        buffer_text(&kept));
    buffer_free(&kept);
    if (plain_bytes > TOO_LARGE_TO_VIEW_BYTES && !text_has_suffix(name, ".ops"))
        say("a browser may not open so much: cut it with --steps, --from and --to, or "
            "--min-duration");
}

/* A recording takes any other name for JSON, as MXNet did. Here it is more likely a mistake. */
static bool check_extension(const char *name, struct error *error)
{
    static const char *const extensions[] = {".pftrace", ".json", ".json.gz", ".ops"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (text_has_suffix(name, extensions[i]))
            return true;
    return error_set(error,
                     "cannot write '%.800s': the formats are .pftrace, .json, .json.gz and .ops, "
                     "and the name picks one",
                     name);
}

static bool convert(const struct selection *selection, const struct path_list *inputs,
                    const char *name, struct error *error)
{
    struct draft draft;
    struct conversion result;
    if (!draft_open(&draft, name, inputs, error))
        return false;
    bool is_whole = check_extension(name, error) &&
                    convert_selected(selection, (const char *const *)inputs->paths, inputs->count,
                                     name, &draft.output, &result, error);
    if (!draft_close(&draft, is_whole, error))
        return false;
    say_what_was_written(name, &result, draft.output.size);
    return true;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, ALIGN_OPTION, SELECTION_OPTIONS, {0}};
    const struct verb *verb = &convert_verb;
    const char *output = NULL;
    struct selection selection = {.aligns_clocks = true};
    for (int option; (option = verb_next_option(verb, argc, argv, "o:", options)) != -1;)
        if (!take_selection_option(verb, option, &selection))
            output = optarg;
    struct error error;
    struct path_list inputs = {0};
    int status = STATUS_OK;
    if (optind == argc || !output || !output[0])
        status = verb_usage_error(verb, "convert needs a trace to read, and -o OUT");
    else if (!trace_paths_expand((const char *const *)argv + optind, (size_t)(argc - optind),
                                 &inputs, &error) ||
             !convert(&selection, &inputs, output, &error))
        status = report_error(&error, STATUS_BAD_INPUT);
    path_list_free(&inputs);
    selection_free(&selection);
    return status;
}

const struct verb convert_verb = {
    .name = "convert",
    .summary = "merge, cut and filter traces, and write them in any format",
    .help = "Usage: opscope convert FILE... -o OUT [OPTION...]\n"
            "\n"
            "Writes traces, or folders of them, as one file. OUT's extension picks the format:\n"
            ".pftrace, which ui.perfetto.dev opens; .json or .json.gz, which chrome://tracing\n"
            "opens too; or .ops. A failure leaves an existing OUT as it was.\n"
            "\n"
            "  -o, --output OUT      where to write\n" ALIGN_HELP "\n" SELECTION_HELP "\n"
            "Examples:\n"
            "  opscope convert profile.ops -o profile.json.gz\n"
            "  opscope convert ranks/ --steps 10-12 -o steps.pftrace\n"
            "  opscope convert huge.json --from 2s --to 2.5s --min-duration 20us -o cut.json\n",
    .run = run,
};
