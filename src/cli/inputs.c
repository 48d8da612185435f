#include "cli/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/temporary_file.h"
#include "format/trace_read.h"

struct spooled_input {
    int fd;
    char path[32]; /* empty if this input needed no copy */
};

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
    }
}

/* The copy has no name, so it is gone however this process ends. */
static bool spool(const char **path, struct spooled_input *copy, struct error *error)
{
    bool is_stdin = strcmp(*path, "-") == 0;
    struct stat status;
    if ((is_stdin ? fstat(STDIN_FILENO, &status) : stat(*path, &status)) != 0 ||
        S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ||
        (S_ISCHR(status.st_mode) && !is_stdin))
        return true;
    if ((copy->fd = temporary_file_open()) < 0)
        return temporary_file_error(error, errno);
    snprintf(copy->path, sizeof copy->path, "/proc/self/fd/%d", copy->fd);
    if (is_stdin)
        return copy_all(*path, STDIN_FILENO, copy->fd, error) &&
               (dup2(copy->fd, STDIN_FILENO) >= 0 || temporary_file_error(error, errno));
    int from = open(*path, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return error_set_errno(error, errno, "cannot read '%s'", *path);
    bool ok = copy_all(*path, from, copy->fd, error);
    close(from);
    *path = copy->path;
    return ok;
}

bool inputs_preview(struct inputs *inputs, struct sink *sink, struct error *error)
{
    if (!inputs->spooled) {
        inputs->spooled = calloc(inputs->count, sizeof *inputs->spooled);
        if (!inputs->spooled)
            return error_no_memory(error);
        for (size_t i = 0; i < inputs->count; i++)
            if (!spool(&inputs->paths[i], &inputs->spooled[i], error))
                return false;
    }
    off_t stdin_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    warnings_mute(true);
    bool ok = trace_read(inputs->paths, inputs->count, (struct read_options){.is_quiet = true},
                         sink, error);
    warnings_mute(false);
    if (stdin_offset >= 0)
        lseek(STDIN_FILENO, stdin_offset, SEEK_SET);
    return ok;
}

void inputs_free(struct inputs *inputs)
{
    for (size_t i = 0; inputs->spooled && i < inputs->count; i++)
        if (inputs->spooled[i].path[0])
            close(inputs->spooled[i].fd);
    free(inputs->spooled);
}
