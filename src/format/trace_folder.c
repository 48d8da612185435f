#include "format/trace_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "format/input.h"
#include "format/ops/ops_layout.h"
#include "format/parts.h"
#include "format/trace_family.h"

struct listing {
    struct path_list *list;
    size_t found; /* these two are of the folder in hand */
    size_t passed_over;
    struct error *error;
    struct hash_index listed; /* the regular files, by device and inode */
};

/* A file may be named twice, or both it and a link to it found, and must not count twice. */
static bool is_listed(const struct listing *listing, const struct stat *file, uint64_t hash)
{
    struct hash_search search = hash_search_for(hash);
    struct stat other;
    for (uint32_t at; hash_index_next(&listing->listed, &search, &at);)
        if (stat(listing->list->paths[at], &other) == 0 && other.st_dev == file->st_dev &&
            other.st_ino == file->st_ino)
            return true;
    return false;
}

bool path_list_add(struct path_list *list, struct text path)
{
    if (!ARRAY_RESERVE(list->paths, list->capacity, list->count + 1) ||
        !(list->paths[list->count] = strndup(path.data, path.size)))
        return false;
    list->count++;
    return true;
}

static bool append(struct listing *listing, const char *path, size_t size)
{
    struct path_list *list = listing->list;
    if (!path_list_add(list, (struct text){path, size}))
        return error_no_memory(listing->error);
    listing->found++;
    char *added = list->paths[list->count - 1];
    struct stat file;
    /* Parts go by the name, so a name that has them is never dropped. */
    bool is_file = strcmp(added, "-") != 0 && stat(added, &file) == 0 && S_ISREG(file.st_mode);
    uint64_t hash = is_file ? hash_mix(hash_mix(0, file.st_dev), file.st_ino) : 0;
    if (is_file && is_listed(listing, &file, hash) && !parts_exist(added)) {
        free(list->paths[--list->count]);
        return true;
    }
    uint32_t at = (uint32_t)list->count - 1;
    return !is_file || hash_index_add(&listing->listed, hash, at) ||
           error_no_memory(listing->error);
}

static bool holds(struct text text, const char *words)
{
    return memmem(text.data, text.size, words, strlen(words));
}

static bool looks_like_trace(const char *path)
{
    struct error ignored;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct input *input = fd < 0 ? NULL : input_open(fd, path, &ignored);
    if (!input)
        return false;
    struct text head = input_head(input);
    size_t at = 0;
    while (at < head.size && (uint8_t)head.data[at] <= ' ')
        at++;
    bool is_json = at < head.size && (head.data[at] == '{' || head.data[at] == '[');
    /* In a large job, PyTorch's list of ranks pushes its events out of the head. */
    bool is_trace = ops_has_magic(head) ||
                    (is_json && (holds(head, "\"traceEvents\"") || holds(head, "\"ph\"") ||
                                 holds(head, "\"distributedInfo\"")));
    input_close(input);
    return is_trace;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

/* Parts are read with their file, which need not exist. */
static bool visit(struct listing *listing, FTS *tree, FTSENT *entry)
{
    const char *path = entry->fts_path;
    bool is_hidden = entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.';
    bool is_parts = entry->fts_info == FTS_D && text_has_suffix(entry->fts_name, PARTS_SUFFIX);
    if (is_hidden || is_parts)
        fts_set(tree, entry, FTS_SKIP);
    if (is_parts && !is_hidden)
        return append(listing, path, strlen(path) - strlen(PARTS_SUFFIX));
    if (is_hidden || entry->fts_info == FTS_D || entry->fts_info == FTS_DP || parts_exist(path))
        return true;
    if (entry->fts_info == FTS_DNR)
        return error_set_errno(listing->error, entry->fts_errno, "cannot read '%s'", path);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && !strstr(entry->fts_name, ".prev.") &&
        looks_like_trace(path))
        return append(listing, path, strlen(path));
    listing->passed_over++;
    return true;
}

static bool list_folder(struct listing *listing, const char *folder)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
    if (!tree)
        return error_set_errno(listing->error, errno, "cannot read '%s'", folder);
    bool ok = true;
    listing->found = listing->passed_over = 0;
    for (FTSENT *entry; ok && (entry = fts_read(tree));)
        ok = visit(listing, tree, entry);
    fts_close(tree);
    size_t found = listing->found;
    if (ok && !found)
        return error_set(listing->error, "there is no trace in the folder '%.800s'", folder);
    if (ok && listing->passed_over)
        warn("'%s': reading %zu of its %zu files; the rest are no traces, or were moved aside",
             folder, found, found + listing->passed_over);
    return ok;
}

static bool list_file(struct listing *listing, const char *path)
{
    struct path_list members = {0};
    bool ok = strcmp(path, "-") == 0 || path_exists(path) || parts_exist(path) ||
              trace_family_list(path, &members) || error_no_memory(listing->error);
    for (size_t i = 0; ok && i < members.count; i++)
        ok = append(listing, members.paths[i], strlen(members.paths[i]));
    ok = ok && (members.count || append(listing, path, strlen(path)));
    path_list_free(&members);
    return ok;
}

/* As `profile.rank*.ops` does, on a job's second run. */
static void warn_of_two_runs(const char *const *paths, size_t count)
{
    const char *earlier = NULL;
    bool has_current = false;
    for (size_t i = 0; i < count; i++)
        if (strstr(path_base_name(paths[i]), ".prev."))
            earlier = paths[i];
        else
            has_current = true;
    if (earlier && has_current)
        warn("'%s' is of an earlier run, and is being read with the others", earlier);
}

bool trace_paths_expand(const char *const *paths, size_t count, struct path_list *list,
                        struct error *error)
{
    struct listing listing = {.list = list, .error = error};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct stat status;
        ok = strcmp(paths[i], "-") != 0 && stat(paths[i], &status) == 0 && S_ISDIR(status.st_mode)
                 ? list_folder(&listing, paths[i])
                 : list_file(&listing, paths[i]);
    }
    hash_index_free(&listing.listed);
    warn_of_two_runs(paths, count);
    return ok;
}

void path_list_free(struct path_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    *list = (struct path_list){0};
}
