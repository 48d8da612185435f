#include "cli/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/progress.h"
#include "base/temporary_file.h"

static bool copy_all(const char *path, int from, int to, struct error *error)
{
    char bytes[64 * KIB];
    for (uint64_t offset = 0;;) {
        ssize_t size = read(from, bytes, sizeof bytes);
        if (size < 0 && errno == EINTR)
            continue;
        if (size <= 0)
            return size == 0 || error_set_errno(error, errno, "cannot read '%s'", path);
        if (!file_write_at(to, offset, bytes, (size_t)size))
            return temporary_file_error(error, errno);
        offset += (uint64_t)size;
        progress_show("copying", path, offset, 0);
    }
}

/* The copy has no name, so it is gone however this process ends. */
static bool spool(const char **path, struct stand_in *copy, int *fd, struct error *error)
{
    bool is_stdin = strcmp(*path, "-") == 0;
    struct stat status;
    if ((is_stdin ? fstat(STDIN_FILENO, &status) : stat(*path, &status)) != 0 ||
        S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ||
        (S_ISCHR(status.st_mode) && !is_stdin))
        return true;
    if ((*fd = temporary_file_open()) < 0)
        return temporary_file_error(error, errno);
    snprintf(copy->path, sizeof copy->path, "/proc/self/fd/%d", *fd);
    copy->name = trace_input_name(*path, (struct read_options){0});
    if (is_stdin)
        return copy_all(copy->name, STDIN_FILENO, *fd, error) &&
               (dup2(*fd, STDIN_FILENO) >= 0 || temporary_file_error(error, errno));
    int from = open(*path, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return error_set_errno(error, errno, "cannot read '%s'", *path);
    bool ok = copy_all(*path, from, *fd, error);
    close(from);
    *path = copy->path;
    return ok;
}

static bool read_all(const struct inputs *inputs, bool is_quiet, struct sink *sink,
                     struct error *error)
{
    struct read_options options = {.is_quiet = is_quiet,
                                   .stand_ins = inputs->copies,
                                   .stand_in_count = inputs->copies ? inputs->count : 0,
                                   .corrections = inputs->corrections};
    return trace_read(inputs->paths, inputs->count, options, sink, error);
}

bool inputs_read(const struct inputs *inputs, struct sink *sink, struct error *error)
{
    return read_all(inputs, false, sink, error);
}

bool inputs_read_divided(const struct inputs *inputs, const struct divided_analysis *analysis,
                         void *whole, struct error *error)
{
    struct path_list files = {0};
    bool ok = trace_paths_expand(inputs->paths, inputs->count, &files, error) &&
              parallel_read(&files, analysis, whole, error);
    path_list_free(&files);
    return ok;
}

bool inputs_copy_pipes(struct inputs *inputs, struct error *error)
{
    if (!inputs->copies) {
        inputs->copies = calloc(inputs->count, sizeof *inputs->copies);
        inputs->copy_fds = calloc(inputs->count, sizeof *inputs->copy_fds);
        if (!inputs->copies || !inputs->copy_fds)
            return error_no_memory(error);
        for (size_t i = 0; i < inputs->count; i++)
            if (!spool(&inputs->paths[i], &inputs->copies[i], &inputs->copy_fds[i], error))
                return false;
    }
    return true;
}

bool inputs_preview(struct inputs *inputs, struct sink *sink, struct error *error)
{
    if (!inputs_copy_pipes(inputs, error))
        return false;
    off_t stdin_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    warnings_mute(true);
    bool ok = read_all(inputs, true, sink, error);
    warnings_mute(false);
    if (stdin_offset >= 0)
        lseek(STDIN_FILENO, stdin_offset, SEEK_SET);
    return ok;
}

void inputs_free(struct inputs *inputs)
{
    for (size_t i = 0; inputs->copies && i < inputs->count; i++)
        if (inputs->copies[i].name)
            close(inputs->copy_fds[i]);
    if (inputs->corrections)
        corrections_free(inputs->corrections);
    free(inputs->corrections);
    free(inputs->copies);
    free(inputs->copy_fds);
}
