#include "cli/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "format/parts.h"
#include "format/trace_family.h"
#include "format/trace_file.h"
#include "format/trace_read.h"

/* It is hidden, or it would be taken for one of its folder's traces. */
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

static bool hides_input(const char *path, const struct path_list *inputs)
{
    struct path_list family = {0};
    bool is_hidden = false;
    struct stat status;
    trace_family_list(path, &family);
    for (size_t member = 0; member < family.count; member++)
        for (size_t i = 0; i < inputs->count && stat(family.paths[member], &status) == 0; i++)
            is_hidden = is_hidden || belongs_to_input(&status, inputs->paths[i]);
    path_list_free(&family);
    return is_hidden;
}

/* /dev/stdout may lead to a regular file, such as a log, which the rename would destroy. */
static bool is_standard_stream(const struct stat *output)
{
    struct stat status;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &status) == 0 && status.st_dev == output->st_dev &&
            status.st_ino == output->st_ino)
            return true;
    return false;
}

static bool check_output(const char *path, const struct path_list *inputs, struct error *error)
{
    struct stat status;
    char journal[PATH_MAX];
    bool exists = stat(path, &status) == 0;
    if (strcmp(path, "-") == 0 || (exists && is_standard_stream(&status)))
        return error_set(error, "cannot write '%s': give a file's name, not standard output", path);
    if (exists && !S_ISREG(status.st_mode))
        return error_set(error, "cannot write '%s': it is not a regular file", path);
    for (size_t i = 0; exists && i < inputs->count; i++)
        if (belongs_to_input(&status, inputs->paths[i]))
            return error_set(error, "'%s' is also an input: give the output another name", path);
    if (!exists && hides_input(path, inputs))
        return error_set(error,
                         "'%s' stands for the ranks' files that are read, and would hide them: "
                         "give the output another name",
                         path);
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

bool draft_open(struct draft *draft, const char *name, const struct path_list *inputs,
                struct error *error)
{
    struct held_file file;
    if (!check_output(name, inputs, error))
        return false;
    if ((!realpath(name, draft->path) && !path_format(draft->path, "%s", name)) ||
        !open_draft(draft->path, &file))
        return error_set_errno(error, errno, "cannot create '%s'", name);
    draft->name = name;
    output_init(&draft->output, file, name);
    return true;
}

bool draft_close(struct draft *draft, bool is_whole, struct error *error)
{
    if (!output_close(&draft->output) && is_whole)
        is_whole = error_set(error, "%s", draft->output.error.text);
    if (is_whole && rename(draft_path, draft->path) != 0)
        is_whole = error_set_errno(error, errno, "cannot write '%s'", draft->name);
    if (!is_whole)
        unlink(draft_path);
    return is_whole;
}
