#include "format/trace_read.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/progress.h"
#include "event/stream.h"
#include "format/chrome/chrome_reader.h"
#include "format/ops/ops_reader.h"
#include "format/parts.h"
#include "format/runtime_parts.h"
#include "format/trace_file.h"
#include "format/trace_folder.h"

const char *trace_input_path(const char *path)
{
    return strcmp(path, "-") == 0 ? "/dev/stdin" : path;
}

const char *trace_input_name(const char *path, struct read_options options)
{
    for (size_t i = 0; i < options.stand_in_count; i++)
        if (options.stand_ins[i].name && strcmp(options.stand_ins[i].path, path) == 0)
            return options.stand_ins[i].name;
    return strcmp(path, "-") == 0 ? "standard input" : path;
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

bool trace_has_pipe(const struct path_list *files)
{
    struct stat status;
    for (size_t i = 0; i < files->count; i++)
        if (stat(trace_input_path(files->paths[i]), &status) == 0 && !S_ISREG(status.st_mode))
            return true;
    return false;
}

bool trace_index(const char *path, struct read_options options, struct ops_index *index,
                 struct error *error)
{
    struct part_list parts = {0};
    const char *input = trace_input_path(path);
    bool ok = (!trace_is_ops(input) ||
               ops_index_add_as(index, input, trace_input_name(path, options), error)) &&
              (options.skips_parts || parts_list(path, &parts, error));
    for (size_t i = 0; ok && i < parts.count; i++)
        ok = parts.items[i].is_gathered || ops_index_add(index, parts.items[i].path, error);
    part_list_free(&parts);
    return ok;
}

static bool add_copy(struct trace_reading *reading, struct input *input)
{
    if (!ARRAY_RESERVE(reading->copies, reading->copy_capacity, reading->copy_count + 1))
        return error_no_memory(reading->error);
    int fd = input_copy_to_file(input);
    if (fd < 0)
        return false;
    reading->copies[reading->copy_count++] = fd;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return ops_index_add_as(&reading->index, path, input_path(input), reading->error);
}

/* Things that are easily taken for a trace. NULL if it is none of them. */
static const char *mistake_in(struct text head)
{
    enum { TAR_NAME_END = 99, TAR_MAGIC_AT = 257 };
    static const char *const known[][2] = {
        {"PK\x03\x04", "it is a zip archive: unpack it first"},
        {"\x28\xb5\x2f\xfd", "it is compressed with zstd: try `zstd -dc FILE | opscope VERB -`"},
        {"\xfd"
         "7zXZ",
         "it is compressed with xz: try `xz -dc FILE | opscope VERB -`"},
        {"\x1f\x8b", "it is gzipped twice: try `gzip -dc FILE | opscope VERB -`"},
        {"BZh", "it is compressed with bzip2: try `bzip2 -dc FILE | opscope VERB -`"},
        {"version https://git-lfs", "it is a Git LFS pointer: run `git lfs pull`"},
        {"<", "it is HTML or XML, not a trace"}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (head.size >= strlen(known[i][0]) &&
            memcmp(head.data, known[i][0], strlen(known[i][0])) == 0)
            return known[i][1];
    if (head.size >= TAR_MAGIC_AT + sizeof "ustar" &&
        memcmp(head.data + TAR_MAGIC_AT, "ustar", strlen("ustar")) == 0 && !head.data[TAR_NAME_END])
        return "it is a tar archive: unpack it, and name the folder";
    /* A packet's tag is a newline. JSON has no such control character so soon after one. */
    for (size_t at = 1; at < MIN(head.size, 32) && head.data[0] == '\n'; at++)
        if (head.data[at] > 0 && head.data[at] < '\t')
            return "it looks like Perfetto's protobuf, which opscope writes but does not read: "
                   "open it in ui.perfetto.dev, or record .ops to analyse it";
    return NULL;
}

static bool read_by_content(struct trace_reading *reading, int fd, const char *path)
{
    struct input *input = input_open(fd, path, reading->error);
    if (!input)
        return false;
    const char *mistake = mistake_in(input_head(input));
    bool ok = mistake
                  ? error_set(reading->error, "cannot read '%.800s': at byte 0: %s", path, mistake)
              : ops_has_magic(input_head(input))
                  ? add_copy(reading, input)
                  : chrome_read_corrected(input, reading->options.corrections, reading->sink,
                                          reading->error);
    input_close(input);
    return ok;
}

static bool read_file(struct trace_reading *reading, const char *path, bool has_parts)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = trace_input_name(path, reading->options);
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return (errno == ENOENT && has_parts) ||
               error_set_errno(reading->error, errno, "cannot read '%s'", name);
    bool is_empty = S_ISREG(status.st_mode) && status.st_size == 0;
    bool is_ops = ops_file_is_recognized(fd) || (is_empty && text_has_suffix(path, ".ops"));
    if (!is_ops && !(is_empty && has_parts))
        return read_by_content(reading, fd, name);
    close(fd);
    return (is_empty && has_parts) ||
           ops_index_add_as(&reading->index, trace_input_path(path), name, reading->error);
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

static bool read_with_parts(struct trace_reading *reading, const char *path)
{
    struct read_options options = reading->options;
    struct ops_index *index = &reading->index;
    struct sink *sink = reading->sink;
    struct error *error = reading->error;
    struct part_list parts = {0};
    struct stat before = {0}, after = {0};
    stat(path, &before);
    bool has_parts = !options.skips_parts && parts_exist(path);
    if (has_parts && !parts_list(path, &parts, error))
        return false;
    struct outlook outlook = {.is_in_use = has_parts && runtime_parts_in_use(path)};
    look_at(path, &outlook);
    for (size_t i = 0; i < parts.count; i++)
        look_at(parts.items[i].path, &outlook);
    if (!options.is_quiet)
        say_what_is_missing(path, has_parts, outlook);
    bool ok = read_file(reading, path, has_parts) &&
              (!has_parts || runtime_parts_read(path, sink, error));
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

bool trace_reading_add(struct trace_reading *reading, const char *path, struct sink *sink,
                       struct error *error)
{
    reading->sink = sink;
    reading->error = error;
    bool ok = read_with_parts(reading, path);
    ops_index_close(&reading->index);
    return ok;
}

bool trace_reading_absorb(struct trace_reading *into, struct trace_reading *from)
{
    for (; from->copy_count; from->copy_count--) {
        if (!ARRAY_RESERVE(into->copies, into->copy_capacity, into->copy_count + 1))
            return false;
        into->copies[into->copy_count++] = from->copies[from->copy_count - 1];
    }
    return ops_index_absorb(&into->index, &from->index);
}

void trace_reading_free(struct trace_reading *reading)
{
    ops_index_free(&reading->index);
    for (size_t i = 0; i < reading->copy_count; i++)
        close(reading->copies[i]);
    free(reading->copies);
}

bool trace_read(const char *const *paths, size_t count, struct read_options options,
                struct sink *sink, struct error *error)
{
    struct trace_reading reading = {options, .index = {.skip_payload_check = options.is_fresh,
                                                       .corrections = options.corrections}};
    struct path_list files = {0};
    bool ok = trace_paths_expand(paths, count, &files, error);
    for (size_t i = 0; ok && i < files.count; i++)
        ok = trace_reading_add(&reading, files.paths[i], sink, error);
    ok = ok && ops_read_excerpt(&reading.index, options.excerpt, sink, error);
    progress_clear();
    trace_reading_free(&reading);
    path_list_free(&files);
    return ok;
}
