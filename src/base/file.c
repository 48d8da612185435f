#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"

enum { HIGH_DESCRIPTOR = 700, COPY_STEP_BYTES = 1 << 20 };

static bool is_same_file(const struct held_file *file, const struct stat *status)
{
    return status->st_dev == file->device && status->st_ino == file->inode;
}

bool held_file_open(struct held_file *file, const char *path, int flags, mode_t mode)
{
    struct stat status;
    int fd = open(path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, mode);
    if (fd < 0)
        return false;
    int high = fcntl(fd, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (high < 0 && fd <= STDERR_FILENO)
        high = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (high >= 0) {
        close(fd);
        fd = high;
    }
    if (fstat(fd, &status) != 0)
        return false; /* already closed by the host */
    *file = (struct held_file){fd, status.st_dev, status.st_ino};
    return true;
}

bool held_file_stat(const struct held_file *file, struct stat *status)
{
    return file->fd >= 0 && fstat(file->fd, status) == 0 && is_same_file(file, status);
}

bool held_file_is_at(const struct held_file *file, const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && is_same_file(file, &status);
}

bool held_file_revive(struct held_file *file, const char *path)
{
    struct stat status;
    struct held_file again;
    if (held_file_stat(file, &status))
        return true;
    file->fd = -1;
    if (!held_file_open(&again, path, O_RDWR, 0))
        return false;
    if (again.device != file->device || again.inode != file->inode) {
        held_file_close(&again);
        errno = ESTALE;
        return false;
    }
    *file = again;
    file_try_lock(file->fd);
    return true;
}

void held_file_close(struct held_file *file)
{
    struct stat status;
    int saved_errno = errno;
    if (held_file_stat(file, &status))
        close(file->fd);
    file->fd = -1;
    errno = saved_errno;
}

bool file_try_lock(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool file_is_locked(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    bool locked = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(fd, LOCK_UN); /* a fork at this moment would keep it */
    close(fd);
    return locked;
}

bool file_write_at(int fd, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t step = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (step == 0)
            errno = ENOSPC;
        if (step <= 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(step, 0);
    }
    return true;
}

bool file_read_at(int fd, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t step = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (step == 0)
            errno = ENODATA;
        if (step <= 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(step, 0);
    }
    return true;
}

bool file_copy(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size)
{
    char *bytes = malloc(COPY_STEP_BYTES);
    bool ok = bytes != NULL;
    for (uint64_t done = 0; ok && done < size; done += COPY_STEP_BYTES) {
        size_t step = MIN(size - done, COPY_STEP_BYTES);
        ok = file_read_at(from, from_offset + done, bytes, step) &&
             file_write_at(to, to_offset + done, bytes, step);
    }
    free(bytes);
    return ok;
}

bool file_read_line(const char *path, char *line, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, line, capacity - 1);
    close(fd);
    line[MAX(size, 0)] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return size > 0;
}

bool path_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

bool path_format(char path[PATH_MAX], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length >= 0 && length < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

bool path_absolute(char absolute[PATH_MAX], const char *path)
{
    char folder[PATH_MAX];
    if (path[0] == '/')
        return path_format(absolute, "%s", path);
    while (strncmp(path, "./", 2) == 0)
        path += 2;
    return getcwd(folder, sizeof folder) &&
           path_format(absolute, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, path);
}

bool folder_is_local(const char *folder)
{
    enum { ZFS_MAGIC = 0x2fc12fc1 };
    static const uint32_t local[] = {EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC,     ZFS_MAGIC,       TMPFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC};
    struct statfs system;
    if (statfs(folder, &system) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(local); i++)
        if ((uint32_t)system.f_type == local[i])
            return true;
    return false;
}

const char *path_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void path_folder(char folder[PATH_MAX], const char *path)
{
    size_t length = (size_t)(path_base_name(path) - path);
    text_copy(folder, PATH_MAX, length ? (struct text){path, MAX(length - 1, 1)} : text_of("."));
}

bool path_with_tag(char tagged[PATH_MAX], const char *path, const char *tag)
{
    const char *base = path_base_name(path);
    size_t length = strlen(base) - (text_has_suffix(base, ".gz") ? 3 : 0);
    const char *dot = length > 1 ? memrchr(base + 1, '.', length - 1) : NULL;
    const char *extension = dot ? dot : base + length;
    return path_format(tagged, "%.*s.%s%s", (int)(extension - path), path, tag, extension);
}

bool path_make_parents(const char *path)
{
    char folder[PATH_MAX];
    if (!path_format(folder, "%s", path))
        return false;
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && !path_exists(folder))
            return false;
        *slash = '/';
    }
    return true;
}
