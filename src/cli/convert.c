#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/verb.h"
#include "format/convert.h"
#include "format/parts.h"
#include "format/trace_file.h"

/* The output is made under another name, so that a failure leaves an earlier one as it was. */
static char draft_path[PATH_MAX];

static void remove_draft_and_die(int signal_number)
{
    unlink(draft_path);
    raise(signal_number);
}

static void remove_draft_on_signals(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM};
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

static bool check_output(const char *path, const char *const *inputs, size_t count,
                         struct error *error)
{
    struct stat status;
    char journal[PATH_MAX];
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return error_set(error, "cannot write '%s': it is not a regular file", path);
    for (size_t i = 0; exists && i < count; i++)
        if (belongs_to_input(&status, inputs[i]))
            return error_set(error, "'%s' is also an input: give the output another name", path);
    /* Parts would be read as part of the output, even where their own file is missing. */
    if (file_use(path, journal) != TRACE_UNUSED || parts_exist(path))
        return error_set(error,
                         "'%s' is being recorded or awaits `opscope recover`: give the "
                         "output another name",
                         path);
    return true;
}

static bool convert(const char *const *inputs, size_t count, const char *name, struct error *error)
{
    char path[PATH_MAX];
    struct held_file file;
    struct output output;
    if (!check_output(name, inputs, count, error))
        return false;
    if ((!realpath(name, path) && !path_format(path, "%s", name)) ||
        !path_format(draft_path, "%s.%08" PRIx32, path, (uint32_t)os_random_id()) ||
        !held_file_open(&file, draft_path, O_RDWR | O_CREAT | O_EXCL, 0666))
        return error_set_errno(error, errno, "cannot create '%s'", name);
    remove_draft_on_signals();
    output_init(&output, file, name);
    bool ok = trace_convert(inputs, count, (struct read_options){0}, name, &output, error);
    if (!output_close(&output) && ok)
        ok = error_set(error, "%s", output.error.text);
    if (ok && rename(draft_path, path) != 0)
        ok = error_set_errno(error, errno, "cannot write '%s'", name);
    if (!ok)
        unlink(draft_path);
    return ok;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'}, {0}};
    const char *output = NULL;
    while (verb_next_option(&convert_verb, argc, argv, "o:", options) != -1)
        output = optarg;
    if (optind == argc || !output || !output[0])
        return verb_usage_error(&convert_verb, "convert needs a trace to read, and -o OUT");
    struct error error;
    if (!convert((const char *const *)argv + optind, (size_t)(argc - optind), output, &error))
        return report_error(&error, STATUS_BAD_INPUT);
    return STATUS_OK;
}

const struct verb convert_verb = {
    .name = "convert",
    .summary = "write traces in another format, as one file",
    .help = "Usage: opscope convert FILE... -o OUT\n"
            "\n"
            "OUT's extension picks the format: .json or .json.gz, which ui.perfetto.dev and\n"
            "chrome://tracing open, or .ops. A failure leaves an existing OUT as it was.\n"
            "\n"
            "Examples:\n"
            "  opscope convert profile.ops -o profile.json.gz\n"
            "  opscope convert profile.ops profile.4711.ops -o all.json\n",
    .run = run,
};
