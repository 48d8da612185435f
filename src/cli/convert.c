#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/conversion.h"
#include "format/parts.h"
#include "format/trace_file.h"
#include "format/trace_folder.h"
#include "format/trace_read.h"
#include "render/units.h"

#define TOO_LARGE_TO_VIEW_BYTES 1000000000

/* The output is made under another name, so that a failure leaves an earlier one as it was. It is
 * hidden, or it would be taken for one of its folder's traces. */
static char draft_path[PATH_MAX];

static void remove_draft_and_die(int signal_number)
{
    unlink(draft_path);
    raise(signal_number);
}

static void remove_draft_on_signals(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};
    struct sigaction action = {.sa_handler = remove_draft_and_die, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before;
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(signals[i], &action, NULL);
    }
    signal(SIGXFSZ, SIG_IGN);
}

static bool belongs_to_input(const struct stat *output, const char *input)
{
    struct stat status;
    if (stat(trace_input_path(input), &status) == 0 && status.st_dev == output->st_dev &&
        status.st_ino == output->st_ino)
        return true;
    struct held_file file = {-1, output->st_dev, output->st_ino};
    struct part_list parts = {0};
    bool is_part = false;
    if (parts_list(input, &parts, NULL))
        for (size_t i = 0; i < parts.count; i++)
            is_part |= held_file_is_at(&file, parts.items[i].path);
    part_list_free(&parts);
    return is_part;
}

static bool check_output(const char *path, const struct path_list *inputs, struct error *error)
{
    struct stat status;
    char journal[PATH_MAX];
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return error_set(error, "cannot write '%s': it is not a regular file", path);
    for (size_t i = 0; exists && i < inputs->count; i++)
        if (belongs_to_input(&status, inputs->paths[i]))
            return error_set(error, "'%s' is also an input: give the output another name", path);
    /* Parts would be read as part of the output, even where their own file is missing. */
    if (file_use(path, journal) != TRACE_UNUSED || parts_exist(path))
        return error_set(error,
                         "'%s' is being recorded or awaits `opscope recover`: give the "
                         "output another name",
                         path);
    return true;
}

/* What replaces a private file is private too. */
static bool open_draft(const char *path, struct held_file *file)
{
    char folder[PATH_MAX];
    struct stat earlier;
    bool replaces = stat(path, &earlier) == 0;
    path_folder(folder, path);
    if (!path_format(draft_path, "%s/.opscope-%016" PRIx64, folder, os_random_id()))
        return false;
    remove_draft_on_signals();
    return held_file_open(file, draft_path, O_RDWR | O_CREAT | O_EXCL,
                          replaces ? (earlier.st_mode & 0666) | 0600 : 0666);
}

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

static bool convert(const struct selection *selection, const struct path_list *inputs,
                    const char *name, struct error *error)
{
    char path[PATH_MAX];
    struct held_file file;
    struct output output;
    struct conversion result;
    if (!check_output(name, inputs, error))
        return false;
    if ((!realpath(name, path) && !path_format(path, "%s", name)) || !open_draft(path, &file))
        return error_set_errno(error, errno, "cannot create '%s'", name);
    output_init(&output, file, name);
    bool ok = convert_selected(selection, (const char *const *)inputs->paths, inputs->count, name,
                               &output, &result, error);
    if (!output_close(&output) && ok)
        ok = error_set(error, "%s", output.error.text);
    if (ok && rename(draft_path, path) != 0)
        ok = error_set_errno(error, errno, "cannot write '%s'", name);
    if (ok)
        say_what_was_written(name, &result, output.size);
    else
        unlink(draft_path);
    return ok;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, SELECTION_OPTIONS, {0}};
    const struct verb *verb = &convert_verb;
    const char *output = NULL;
    struct selection selection = {0};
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
            "\n" SELECTION_HELP "\n"
            "Examples:\n"
            "  opscope convert profile.ops -o profile.json.gz\n"
            "  opscope convert ranks/ --steps 10-12 -o steps.pftrace\n"
            "  opscope convert huge.json --from 2s --to 2.5s --min-duration 20us -o cut.json\n",
    .run = run,
};
