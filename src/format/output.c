#include "format/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"

void output_init(struct output *output, struct held_file file, const char *path)
{
    struct stat status;
    *output = (struct output){.file = file};
    output->is_device = held_file_stat(&file, &status) && !S_ISREG(status.st_mode);
    text_copy(output->path, sizeof output->path, text_of(path));
}

static bool fail(struct output *output, int cause)
{
    output->failed = true;
    return error_set_errno(&output->error, cause, "cannot write '%s'", output->path);
}

bool output_start_gzip(struct output *output, struct error *error)
{
    int fd = fcntl(output->file.fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return error_set_errno(error, errno, "cannot write '%s'", output->path);
    output->gzip = gzip_open(fd, "w", error);
    return output->gzip != NULL;
}

static bool cut_to(struct output *output, uint64_t size)
{
    return output->is_device || output->gzip || ftruncate(output->file.fd, (off_t)size) == 0;
}

bool output_append(struct output *output, const void *bytes, size_t size, size_t tail_size)
{
    if (output->gzip) {
        if (!gzip_write(output->gzip, bytes, size - tail_size))
            return fail(output, errno);
    } else if (!held_file_revive(&output->file, output->path)) {
        return fail(output, errno);
    } else if (!file_write_at(output->file.fd, output->size, bytes, size)) {
        int cause = errno;
        cut_to(output, output->size_with_tail);
        return fail(output, cause);
    }
    output->size_with_tail = MAX(output->size_with_tail, output->size + size);
    output->size += size - tail_size;
    return true;
}

bool output_patch(struct output *output, uint64_t offset, const void *bytes, size_t size)
{
    if (output->gzip || offset + size > output->size_with_tail)
        return false;
    return (held_file_revive(&output->file, output->path) &&
            file_write_at(output->file.fd, offset, bytes, size)) ||
           fail(output, errno);
}

bool output_truncate(struct output *output)
{
    if (!held_file_revive(&output->file, output->path) || !cut_to(output, output->size))
        return fail(output, errno);
    output->size_with_tail = output->size;
    return true;
}

bool output_was_removed(const struct output *output)
{
    struct stat status;
    if (held_file_stat(&output->file, &status))
        return status.st_nlink == 0;
    return !held_file_is_at(&output->file, output->path);
}

bool output_restore(struct output *output)
{
    struct held_file file;
    if (!path_make_parents(output->path) ||
        !held_file_open(&file, output->path, O_RDWR | O_CREAT | O_EXCL, 0666))
        return fail(output, errno);
    file_try_lock(file.fd);
    if (!file_copy(output->file.fd, 0, file.fd, 0, output->size_with_tail)) {
        int cause = errno;
        unlink(output->path);
        held_file_close(&file);
        return fail(output, cause);
    }
    held_file_close(&output->file);
    output->file = file;
    return true;
}

bool output_close(struct output *output)
{
    struct stat status;
    if (output->gzip && !gzip_close(output->gzip) && !output->failed)
        fail(output, errno);
    output->gzip = NULL;
    if (held_file_stat(&output->file, &status)) {
        flock(output->file.fd, LOCK_UN); /* a forked child may share the descriptor */
        if (close(output->file.fd) != 0 && errno != EINTR)
            fail(output, errno);
    }
    output->file.fd = -1;
    return !output->failed;
}
