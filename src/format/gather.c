#include "format/gather.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "format/convert.h"
#include "format/ops/ops_index.h"
#include "format/parts.h"
#include "format/runtime_parts.h"
#include "format/trace_file.h"
#include "format/writer.h"

static void remove_parts_file(const char *trace_path, const char *name)
{
    char path[PATH_MAX];
    if (parts_file_path(path, trace_path, name))
        unlink(path);
}

static bool has_content(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_size > 0;
}

/* Where an earlier gathering stopped: it may have left half a block. */
static bool find_sound_size(const char *path, uint64_t *size, struct error *error)
{
    struct ops_index index = {.skip_payload_check = true};
    warnings_mute(true);
    bool ok = ops_index_add(&index, path, error);
    warnings_mute(false);
    *size = index.sound_size;
    ops_index_free(&index);
    return ok;
}

static bool append_part(const struct part *part, int to, uint64_t *size)
{
    int from = open(part->path, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return false;
    bool ok = file_copy(from, 0, to, *size, part->size);
    int cause = errno;
    close(from);
    *size += ok ? part->size : 0;
    errno = cause;
    return ok;
}

/* Readers take each block once, so a part that is both copied and still there does no harm. */
static bool gather_blocks(const char *path, const struct part_list *parts, struct error *error)
{
    size_t next = 0;
    uint64_t size = 0;
    if (has_content(path)) {
        if (!find_sound_size(path, &size, error))
            return false;
    } else if (parts->count && rename(parts->items[0].path, path) == 0) {
        size = parts->items[next++].size;
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    bool ok = fd >= 0 && ftruncate(fd, (off_t)size) == 0;
    for (; ok && next < parts->count; next++)
        ok = append_part(&parts->items[next], fd, &size) && unlink(parts->items[next].path) == 0;
    if (!ok)
        error_set_errno(error, errno, "cannot write '%s'", path);
    if (fd >= 0 && !ok && ftruncate(fd, (off_t)size) != 0)
        warn("'%s' ends in half a block", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool write_gathered_list(const char *path, const struct part_list *parts)
{
    char list_path[PATH_MAX];
    FILE *list = parts_file_path(list_path, path, PARTS_GATHERED) ? fopen(list_path, "we") : NULL;
    if (!list)
        return false;
    for (size_t i = 0; i < parts->count; i++)
        fprintf(list, "%s\n", path_base_name(parts->items[i].path));
    bool ok = !ferror(list);
    return fclose(list) == 0 && ok;
}

/* We cannot read it, but its packets stand alone, so more can follow them. */
static bool copy_perfetto_trace(const char *path, struct output *output, struct error *error)
{
    struct stat status;
    int from = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = from >= 0 && fstat(from, &status) == 0 &&
              file_copy(from, 0, output->file.fd, 0, (uint64_t)status.st_size);
    if (ok)
        output->size = output->size_with_tail = (uint64_t)status.st_size;
    else
        error_set_errno(error, errno, "cannot add to '%s'", path);
    if (from >= 0)
        close(from);
    return ok;
}

static bool convert_parts(const char *path, const struct part_list *parts, struct output *output,
                          struct error *error)
{
    bool is_perfetto = text_has_suffix(path, perfetto_format.extension);
    if (is_perfetto && has_content(path) && !copy_perfetto_trace(path, output, error))
        return false;
    const char **inputs = calloc(parts->count + 1, sizeof *inputs);
    if (!inputs)
        return error_no_memory(error);
    size_t count = 0;
    if (!is_perfetto && has_content(path))
        inputs[count++] = path;
    for (size_t i = 0; i < parts->count; i++)
        inputs[count++] = parts->items[i].path;
    struct read_options options = {.skips_parts = true, .is_quiet = true};
    bool ok = count || !text_has_suffix(path, ops_format.extension)
                  ? trace_convert(inputs, count, options, path, output, error)
                  : trace_write_empty(output, false, error);
    free(inputs);
    return ok;
}

/* One rename both puts the new FILE in place and turns the listed parts into copies. They are
 * deleted only then, which costs little room: they are a small fraction of the JSON's size. */
static bool gather_by_converting(const char *path, const struct part_list *parts,
                                 struct error *error)
{
    if (!parts->count && has_content(path))
        return true;
    char new_path[PATH_MAX];
    struct held_file file;
    struct output output;
    if (!parts_file_path(new_path, path, PARTS_GATHERING) || !path_make_parents(new_path) ||
        !held_file_open(&file, new_path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW, 0666))
        return error_set_errno(error, errno, "cannot create '%s'", new_path);
    output_init(&output, file, new_path);
    bool ok = convert_parts(path, parts, &output, error);
    if (!output_close(&output) && ok) {
        *error = output.error;
        ok = false;
    }
    if (ok && !(write_gathered_list(path, parts) && rename(new_path, path) == 0))
        ok = error_set_errno(error, errno, "cannot write '%s'", path);
    for (size_t i = 0; ok && i < parts->count; i++)
        unlink(parts->items[i].path);
    remove_parts_file(path, PARTS_GATHERED);
    remove_parts_file(path, PARTS_GATHERING);
    return ok;
}

/* Leaves in the list those that can be gathered now. A stream goes whole or not at all, since
 * statistics of deleted segments would not survive its being converted in two halves. */
static size_t keep_ready_parts(struct part_list *parts)
{
    size_t kept = 0, left = 0;
    for (size_t first = 0, end = 0; first < parts->count; first = end) {
        char journal[PATH_MAX];
        bool is_busy = false;
        for (; end < parts->count && parts->items[end].stream_id == parts->items[first].stream_id;
             end++)
            is_busy |= file_use(parts->items[end].path, journal) != TRACE_UNUSED;
        for (size_t i = first; i < end; i++) {
            struct part part = parts->items[i];
            struct stat status;
            bool is_there = stat(part.path, &status) == 0;
            if (part.is_gathered || (is_there && !is_busy && !status.st_size)) {
                unlink(part.path);
            } else if (is_busy) {
                left++;
            } else if (is_there) {
                part.size = (uint64_t)status.st_size; /* it may have grown before it was closed */
                parts->items[kept++] = part;
                continue;
            }
            free(part.path);
        }
    }
    parts->count = kept;
    return left;
}

static bool gather_locked(const char *path, size_t *left, struct error *error)
{
    bool is_gzip;
    struct part_list parts;
    const struct format *format = format_for_path(path, &is_gzip, error);
    if (!format || !runtime_parts_fold(path, false, left, error) ||
        !parts_list(path, &parts, error))
        return false;
    *left += keep_ready_parts(&parts);
    remove_parts_file(path, PARTS_GATHERED);
    bool is_empty = !parts.count && !has_content(path);
    bool ok = format == &ops_format && !is_empty ? gather_blocks(path, &parts, error)
                                                 : gather_by_converting(path, &parts, error);
    part_list_free(&parts);
    if (ok && !*left)
        parts_remove_folder(path);
    return ok;
}

/* FILE's own lock will not do, as gathering puts another file in its place. */
bool trace_gather(const char *path, size_t *left, struct error *error)
{
    char folder[PATH_MAX];
    struct held_file lock = {.fd = -1};
    *left = 0;
    if (!parts_file_path(folder, path, "") ||
        !held_file_open(&lock, folder, O_RDONLY | O_DIRECTORY, 0))
        return errno == ENOENT || error_set_errno(error, errno, "cannot read '%s'", folder);
    bool is_ours = file_try_lock(lock.fd);
    *left = !is_ours;
    bool ok = !is_ours || !held_file_is_at(&lock, folder) || gather_locked(path, left, error);
    held_file_close(&lock);
    return ok;
}
