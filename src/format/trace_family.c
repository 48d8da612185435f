#include "format/trace_family.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"

/* "rank3", "node1" or "node-gpu7", and perhaps the number or the pid of an earlier attempt. */
static bool is_members_tag(struct text tag)
{
    _Static_assert(sizeof FAMILY_RANK == sizeof FAMILY_NODE, "one length serves both");
    size_t at = strlen(FAMILY_RANK);
    if (tag.size <= at)
        return false;
    bool is_node = memcmp(tag.data, FAMILY_NODE, at) == 0;
    if (is_node && tag.data[at] == '-')
        while (at < tag.size && tag.data[at] != '.')
            at++;
    else if ((!is_node && memcmp(tag.data, FAMILY_RANK, at) != 0) ||
             !isdigit((uint8_t)tag.data[at]))
        return false;
    while (at < tag.size && strchr("0123456789.-", tag.data[at]))
        at++;
    return at == tag.size;
}

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

bool trace_family_list(const char *path, struct path_list *list)
{
    char folder[PATH_MAX], pattern[PATH_MAX], member[PATH_MAX];
    path_folder(folder, path);
    if (!path_with_tag(pattern, path_base_name(path), "/"))
        return true;
    const char *extension = strchr(pattern, '/') + 1;
    size_t stem_size = (size_t)(extension - 1 - pattern), first = list->count;
    DIR *entries = opendir(folder);
    bool ok = true;
    for (const struct dirent *entry; ok && entries && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        size_t size = strlen(name);
        if (size > stem_size + strlen(extension) && memcmp(name, pattern, stem_size) == 0 &&
            text_has_suffix(name, extension) &&
            is_members_tag((struct text){name + stem_size, size - stem_size - strlen(extension)}) &&
            path_format(member, "%.*s%s", (int)(path_base_name(path) - path), path, name))
            ok = path_list_add(list, text_of(member));
    }
    if (entries)
        closedir(entries);
    if (list->count > first)
        qsort(list->paths + first, list->count - first, sizeof *list->paths, compare_paths);
    return ok;
}
