/* Files and paths, for code that shares a descriptor table with a host it cannot trust. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/compiler.h"

/* A descriptor, with the identity that tells whether the host has closed or reused it. */
struct held_file {
    int fd; /* -1 if none */
    uint64_t device;
    uint64_t inode;
};

/* Opens close-on-exec, on a high number: the host may count on getting the low ones.
 * Safe in a signal handler, as are the other held_file functions. False leaves errno. */
bool held_file_open(struct held_file *file, const char *path, int flags, mode_t mode);

/* Fills `status` if the descriptor still is that file. */
bool held_file_stat(const struct held_file *file, struct stat *status);

bool held_file_is_at(const struct held_file *file, const char *path);

/* If the descriptor was lost, opens `path` again, provided that it is the same file. */
bool held_file_revive(struct held_file *file, const char *path);

/* Never closes a descriptor that has become the host's. */
void held_file_close(struct held_file *file);

/* False only if someone else holds it: a file system without locks must still work. */
bool file_try_lock(int fd);

/* Whether someone holds the lock on a file or folder. */
bool file_is_locked(const char *path);

/* These finish the job or return false, leaving errno. */
bool file_write_at(int fd, uint64_t offset, const void *bytes, size_t size);
bool file_read_at(int fd, uint64_t offset, void *bytes, size_t size);
bool file_copy(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size);

/* The first line of a small file. Safe in a signal handler. */
bool file_read_line(const char *path, char *line, size_t capacity);

static inline int64_t file_modified_ns(const struct stat *status)
{
    int64_t seconds = MIN(MAX(status->st_mtim.tv_sec, 0), INT64_MAX / NS_PER_S - 1);
    return seconds * NS_PER_S + status->st_mtim.tv_nsec;
}

bool path_exists(const char *path);

/* False, with ENAMETOOLONG, if it does not fit. */
bool path_format(char path[PATH_MAX], const char *format, ...) PRINTF_LIKE(2, 3);

/* Against the working directory, without needing the file to exist. */
bool path_absolute(char absolute[PATH_MAX], const char *path);

/* Whether a folder is known to be on a disk, or in the memory, of this host. */
bool folder_is_local(const char *folder);

const char *path_base_name(const char *path);
void path_folder(char folder[PATH_MAX], const char *path);

/* "a/b.json.gz" and "7" give "a/b.7.json.gz". */
bool path_with_tag(char tagged[PATH_MAX], const char *path, const char *tag);

/* Makes the folders that lead to `path`. */
bool path_make_parents(const char *path);
