#include "format/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "format/parts.h"
#include "format/trace_family.h"
#include "format/writer.h"

enum { MAX_CLAIM_ATTEMPTS = 10000 };

static enum trace_use journal_use(int fd, char journal[PATH_MAX])
{
    char bytes[3 * PATH_MAX + 256];
    ssize_t size = pread(fd, bytes, sizeof bytes, 0);
    for (size_t i = 0; size > 0 && i < FORMAT_COUNT; i++) {
        struct stat status;
        if (!formats[i]->find_journal((struct text){bytes, (size_t)size}, journal))
            continue;
        if (lstat(journal, &status) != 0 || !S_ISREG(status.st_mode))
            return TRACE_UNUSED;
        return file_is_locked(journal) ? TRACE_IN_USE : TRACE_AWAITS_RECOVERY;
    }
    journal[0] = '\0';
    return TRACE_UNUSED;
}

enum trace_use file_use(const char *path, char journal[PATH_MAX])
{
    journal[0] = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return TRACE_UNUSED;
    enum trace_use use = journal_use(fd, journal);
    close(fd);
    return use == TRACE_UNUSED && file_is_locked(path) ? TRACE_IN_USE : use;
}

static bool numbered_name(char name[PATH_MAX], const char *path, uint64_t number)
{
    char tag[32];
    snprintf(tag, sizeof tag, "%" PRIu64, number);
    return path_with_tag(name, path, tag);
}

static bool is_number_taken(const char *path, uint64_t number)
{
    char name[PATH_MAX];
    return numbered_name(name, path, number) && path_exists(name);
}

/* Doubles, then halves: a job that dumps every step would otherwise look at every earlier file. */
static uint64_t free_number(const char *path)
{
    uint64_t taken = 0, vacant = 1;
    for (; vacant < UINT32_MAX && is_number_taken(path, vacant); vacant *= 2)
        taken = vacant;
    while (vacant - taken > 1) {
        uint64_t middle = taken + (vacant - taken) / 2;
        if (is_number_taken(path, middle))
            taken = middle;
        else
            vacant = middle;
    }
    return vacant;
}

static bool move_aside(const char *path, bool is_numbered, struct error *error)
{
    char aside[PATH_MAX], journal[PATH_MAX];
    bool ok = path_with_tag(aside, path, "prev");
    if (is_numbered || (ok && file_use(aside, journal) != TRACE_UNUSED))
        ok = numbered_name(aside, path, free_number(path));
    return (ok && rename(path, aside) == 0) ||
           error_set_errno(error, errno, "cannot move the earlier trace '%s' aside", path);
}

/* A slip such as `-o train.py` must not move someone's work aside. */
static bool may_be_a_trace(const char *path, int fd)
{
    char first;
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        if (text_has_suffix(path, formats[i]->extension))
            return true;
    return text_has_suffix(path, ".json.gz") || (file_read_at(fd, 0, &first, 1) && first == '{');
}

enum attempt { CLAIMED, FAILED, TRY_AGAIN, IS_IN_USE, AWAITS_RECOVERY };

/* The lock makes looking and moving one step, among processes that start together. */
static enum attempt inspect(const char *path, const struct held_file *file, int64_t numbers_from_ns,
                            struct error *error)
{
    struct stat status;
    char journal[PATH_MAX];
    if (!held_file_stat(file, &status))
        return TRY_AGAIN;
    if (S_ISCHR(status.st_mode) && lseek(file->fd, 0, SEEK_CUR) >= 0)
        return CLAIMED;
    if (!S_ISREG(status.st_mode)) {
        error_set(error, "cannot write '%s': a trace needs a regular file", path);
        return FAILED;
    }
    if (!file_try_lock(file->fd))
        return IS_IN_USE;
    if (!held_file_is_at(file, path) || !held_file_stat(file, &status))
        return TRY_AGAIN;
    enum trace_use use = journal_use(file->fd, journal);
    if (use == TRACE_IN_USE)
        return IS_IN_USE;
    if (use == TRACE_AWAITS_RECOVERY || parts_exist(path))
        return AWAITS_RECOVERY;
    if (status.st_size == 0)
        return CLAIMED;
    if (!may_be_a_trace(path, file->fd)) {
        error_set(error, "'%s' exists and is not a trace: give the trace another name", path);
        return FAILED;
    }
    return move_aside(path, file_modified_ns(&status) >= numbers_from_ns, error) ? TRY_AGAIN
                                                                                 : FAILED;
}

static enum attempt try_claim(const char *path, int64_t numbers_from_ns, struct output *output,
                              struct error *error)
{
    struct held_file file;
    if (!held_file_open(&file, path, O_RDWR | O_CREAT, 0666)) {
        error_set_errno(error, errno, "cannot create '%s'", path);
        return FAILED;
    }
    /* Through a link, it is the target that moves aside: the link says where traces should go. */
    char target[PATH_MAX];
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && realpath(path, target))
        path = target;
    enum attempt attempt = inspect(path, &file, numbers_from_ns, error);
    output_init(output, file, path);
    if (attempt != CLAIMED)
        output_close(output);
    return attempt;
}

static bool name_beside(char name[PATH_MAX], const struct claim *claim, unsigned tries)
{
    char tag[48];
    if (tries && claim->rank.is_known) {
        snprintf(tag, sizeof tag, tries > 1 ? FAMILY_RANK "%u.%u" : FAMILY_RANK "%u",
                 claim->rank.number, tries - 1);
        return path_with_tag(name, claim->path, tag);
    }
    snprintf(tag, sizeof tag, tries > 1 ? "%" PRId64 "-%u" : "%" PRId64, claim->pid, tries);
    return tries ? path_with_tag(name, claim->path, tag) : path_format(name, "%s", claim->path);
}

bool trace_claim(const struct claim *claim, struct output *output, struct error *error)
{
    enum attempt obstacle = CLAIMED;
    unsigned tries = claim->goes_beside;
    for (unsigned attempts = 0; attempts < MAX_CLAIM_ATTEMPTS; attempts++) {
        char name[PATH_MAX];
        if (!name_beside(name, claim, tries))
            return error_set_errno(error, errno, "cannot create '%s'", claim->path);
        /* A file with this pid in its name is another process's, unless we are rotating it. */
        bool is_numbered = claim->numbers_earlier || (tries && !claim->rank.is_known);
        int64_t job_start_ns = claim->is_of_a_job ? claim->job_start_ns : INT64_MAX;
        enum attempt attempt =
            try_claim(name, is_numbered ? INT64_MIN : job_start_ns, output, error);
        if (attempt == FAILED)
            return false;
        if (attempt == CLAIMED) {
            if (obstacle == IS_IN_USE)
                warn("'%s' is in use, so this process records into '%s'", claim->path, name);
            else if (obstacle == AWAITS_RECOVERY)
                warn("'%s' awaits `opscope recover %s`, so this process records into '%s'",
                     claim->path, claim->path, name);
            return true;
        }
        if (attempt != TRY_AGAIN && tries++ == 0)
            obstacle = attempt;
    }
    return error_set(error, "cannot create '%s': it and the names beside it are in use",
                     claim->path);
}

void trace_set_aside(const char *path, int64_t before_ns)
{
    struct held_file file;
    struct stat status;
    struct error ignored;
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        !held_file_open(&file, path, O_RDWR, 0))
        return;
    if (held_file_stat(&file, &status) && status.st_size && file_modified_ns(&status) < before_ns)
        inspect(path, &file, INT64_MAX, &ignored);
    held_file_close(&file);
}
