#include "format/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

bool parts_exist(const char *trace_path)
{
    char folder[PATH_MAX];
    return path_format(folder, "%s" PARTS_SUFFIX, trace_path) && path_exists(folder);
}

bool part_path(char path[PATH_MAX], const char *trace_path, uint64_t stream_id, uint64_t segment)
{
    return path_format(path, "%s" PARTS_SUFFIX "/%016" PRIx64 "-%06" PRIu64 ".ops", trace_path,
                       stream_id, segment);
}

bool parts_file_path(char path[PATH_MAX], const char *trace_path, const char *name)
{
    return path_format(path, "%s" PARTS_SUFFIX "/%s", trace_path, name);
}

bool part_parse_name(const char *name, struct part *part)
{
    char *end;
    part->stream_id = strtoull(name, &end, 16);
    if (end == name || *end != '-')
        return false;
    part->segment = strtoull(end + 1, &end, 10);
    return strcmp(end, ".ops") == 0;
}

static int compare_by_stream(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    return a->stream_id != b->stream_id ? COMPARE(a->stream_id, b->stream_id)
                                        : COMPARE(a->segment, b->segment);
}

static void mark_gathered(const char *trace_path, struct part_list *list)
{
    char path[PATH_MAX], line[128];
    if (!parts_file_path(path, trace_path, PARTS_GATHERING) || path_exists(path) ||
        !parts_file_path(path, trace_path, PARTS_GATHERED))
        return;
    FILE *names = fopen(path, "re");
    while (names && fgets(line, sizeof line, names)) {
        struct part key, *found = NULL;
        line[strcspn(line, "\n")] = '\0';
        if (part_parse_name(line, &key))
            found = bsearch(&key, list->items, list->count, sizeof key, compare_by_stream);
        if (found)
            found->is_gathered = true;
    }
    if (names)
        fclose(names);
}

bool parts_list(const char *trace_path, struct part_list *list, struct error *error)
{
    char path[PATH_MAX];
    *list = (struct part_list){0};
    DIR *folder = parts_file_path(path, trace_path, "") ? opendir(path) : NULL;
    if (!folder)
        return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG ||
               error_set_errno(error, errno, "cannot read '%s'", path);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        struct part part = {0};
        struct stat status;
        if (!part_parse_name(entry->d_name, &part) ||
            !parts_file_path(path, trace_path, entry->d_name) || lstat(path, &status) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        part.size = (uint64_t)status.st_size;
        part.modified_ns = file_modified_ns(&status);
        ok = ARRAY_RESERVE(list->items, list->capacity, list->count + 1) &&
             (part.path = strdup(path)) != NULL;
        if (ok)
            list->items[list->count++] = part;
    }
    closedir(folder);
    if (!ok) {
        part_list_free(list);
        return error_no_memory(error);
    }
    if (list->count) {
        qsort(list->items, list->count, sizeof *list->items, compare_by_stream);
        mark_gathered(trace_path, list);
    }
    return true;
}

void parts_remove_folder(const char *trace_path)
{
    static const char *const own_files[] = {PARTS_GATHERING, PARTS_COMMANDS, PARTS_JOURNALS,
                                            PARTS_RUN};
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        if (parts_file_path(path, trace_path, own_files[i]))
            unlink(path);
    if (parts_file_path(path, trace_path, ""))
        rmdir(path);
}

void part_list_free(struct part_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    *list = (struct part_list){0};
}

static int compare_by_age(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    return a->modified_ns != b->modified_ns ? COMPARE(a->modified_ns, b->modified_ns)
                                            : compare_by_stream(a, b);
}

void parts_prune(const char *trace_path, struct keep_last keep, int64_t now_ns)
{
    struct part_list list;
    if (!parts_list(trace_path, &list, NULL) || !list.count)
        return;
    struct part *spare = calloc(list.count, sizeof *spare);
    size_t spare_count = 0;
    uint64_t total = 0;
    for (size_t i = 0; spare && i < list.count; i++) {
        const struct part *part = &list.items[i];
        total += part->size;
        /* The last but one goes only when the last is known to hold its summary. */
        if (i + 1 == list.count || part[1].stream_id != part->stream_id ||
            file_is_locked(part->path))
            continue;
        spare[spare_count] = *part;
        if (spare_count && spare[spare_count - 1].stream_id == part->stream_id)
            spare[spare_count].modified_ns =
                MAX(part->modified_ns, spare[spare_count - 1].modified_ns);
        spare_count++;
    }
    if (spare_count)
        qsort(spare, spare_count, sizeof *spare, compare_by_age);
    for (size_t i = 0; i < spare_count; i++) {
        bool is_too_old = keep.ns && now_ns - spare[i].modified_ns > keep.ns;
        if (!is_too_old && !(keep.bytes && total > keep.bytes))
            break;
        unlink(spare[i].path);
        total -= spare[i].size;
    }
    free(spare);
    part_list_free(&list);
}
