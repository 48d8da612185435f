#include "format/trace_read.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "event/stream.h"
#include "format/chrome/chrome_reader.h"
#include "format/ops/ops_reader.h"
#include "format/parts.h"
#include "format/trace_file.h"

const char *trace_input_path(const char *path)
{
    return strcmp(path, "-") == 0 ? "/dev/stdin" : path;
}

bool trace_is_ops(const char *path)
{
    struct stat status;
    /* Opening a pipe only to look would let its writer go on, and then cut it off. */
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_ops = fd >= 0 && ops_file_is_recognized(fd);
    if (fd >= 0)
        close(fd);
    return is_ops;
}

static bool read_file(const char *path, bool has_parts, struct ops_index *index, struct sink *sink,
                      struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return (errno == ENOENT && has_parts) ||
               error_set_errno(error, errno, "cannot read '%s'", path);
    bool is_empty = S_ISREG(status.st_mode) && status.st_size == 0;
    bool is_ops = ops_file_is_recognized(fd) || (is_empty && text_has_suffix(path, ".ops"));
    if (!is_ops && !S_ISDIR(status.st_mode) && !(is_empty && has_parts))
        return chrome_read(fd, is_stdin ? "standard input" : path, sink, error);
    close(fd);
    if (S_ISDIR(status.st_mode))
        return error_set_errno(error, EISDIR, "cannot read '%s'", path);
    return (is_empty && has_parts) || ops_index_add(index, trace_input_path(path), error);
}

struct outlook {
    bool is_in_use;
    bool has_journal;
    bool has_lost_journal;
};

static void look_at(const char *path, struct outlook *outlook)
{
    char journal[PATH_MAX];
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    enum trace_use use = file_use(path, journal);
    outlook->is_in_use |= use == TRACE_IN_USE;
    outlook->has_journal |= use == TRACE_AWAITS_RECOVERY;
    outlook->has_lost_journal |= use == TRACE_UNUSED && journal[0];
}

static void say_what_is_missing(const char *path, bool has_parts, struct outlook outlook)
{
    if (outlook.has_journal)
        warn("'%s' has a journal waiting, with the last events of a process that died. To add "
             "them: opscope recover %s",
             path, path);
    else if (outlook.has_lost_journal)
        warn("'%s' ends at a flush: it was copied while it was being recorded, or its process died "
             "and its journal is gone",
             path);
    else if (outlook.is_in_use)
        warn("'%s' is still being recorded", path);
    else if (has_parts)
        warn("'%s' is still in parts. To gather them: opscope recover %s", path, path);
}

static bool read_with_parts(const char *path, struct read_options options, struct ops_index *index,
                            struct sink *sink, struct error *error)
{
    struct part_list parts = {0};
    struct stat before = {0}, after = {0};
    stat(path, &before);
    bool has_parts = !options.skips_parts && parts_exist(path);
    if (has_parts && !parts_list(path, &parts, error))
        return false;
    struct outlook outlook = {0};
    look_at(path, &outlook);
    for (size_t i = 0; i < parts.count; i++)
        look_at(parts.items[i].path, &outlook);
    if (!options.is_quiet)
        say_what_is_missing(path, has_parts, outlook);
    bool ok = read_file(path, has_parts, index, sink, error);
    if (ok && outlook.has_journal)
        ok = stream_send_empty(sink, 0, true) || error_no_memory(error);
    for (size_t i = 0; ok && i < parts.count; i++) {
        const struct part *part = &parts.items[i];
        /* keep_last may have deleted it since the listing. */
        ok = part->is_gathered || ops_index_add(index, part->path, error) ||
             !path_exists(part->path);
    }
    part_list_free(&parts);
    stat(path, &after);
    if (ok && has_parts && (before.st_ino != after.st_ino || before.st_size != after.st_size)) {
        warn("'%s' is being gathered: read it again when that is done", path);
        ok = stream_send_empty(sink, 0, true) || error_no_memory(error);
    }
    return ok;
}

bool trace_read(const char *const *paths, size_t count, struct read_options options,
                struct sink *sink, struct error *error)
{
    struct ops_index index = {.skip_payload_check = options.is_fresh};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = read_with_parts(paths[i], options, &index, sink, error);
    ok = ok && ops_read(&index, sink, error);
    ops_index_free(&index);
    return ok;
}
