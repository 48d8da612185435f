#include "libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { NOWHERE = INT_MAX };

/* A search of the loaded objects: by address if there is one, and otherwise by place. */
struct search {
    const void *address;
    int place; /* in the order of loading */
    int passed;
    char *path; /* receives PATH_MAX bytes at most, unless it is NULL */
};

static const char in_this_library;

static bool holds(const struct dl_phdr_info *object, const void *address)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (ElfW(Addr))address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static int visit(struct dl_phdr_info *object, size_t size, void *data)
{
    struct search *search = data;
    (void)size;
    if (search->address ? !holds(object, search->address) : search->passed != search->place) {
        search->passed++;
        return 0;
    }
    if (search->path)
        snprintf(search->path, PATH_MAX, "%s", object->dlpi_name);
    return 1;
}

static int find(struct search search)
{
    return dl_iterate_phdr(visit, &search) ? search.passed : NOWHERE;
}

static int place_of(const void *address)
{
    return address ? find((struct search){.address = address}) : NOWHERE;
}

static void *open_object(struct search search)
{
    char path[PATH_MAX];
    search.path = path;
    /* The program itself has no name, and looking there would only lead back to us. */
    return find(search) != NOWHERE && path[0] ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* In the object at `place`, or in one that it needs. */
static void *look_from(int place, const char *symbol)
{
    void *object = open_object((struct search){.place = place});
    if (!object)
        return NULL;
    void *found = dlsym(object, symbol);
    dlclose(object);
    return place_of(found) == place_of(&in_this_library) ? NULL : found;
}

void *open_real_library(const char *symbol, const void *caller)
{
    /* The loader prefers a global copy, if that was there when the caller came. */
    void *found = dlsym(RTLD_NEXT, symbol);
    if (place_of(found) > place_of(caller)) {
        void *callers_own = look_from(place_of(caller), symbol);
        found = callers_own ? callers_own : found;
    }
    /* A tail call hides its caller, and a plug-in may count on its host to link the runtime. */
    for (int place = 0; !found && find((struct search){.place = place}) != NOWHERE; place++)
        found = look_from(place, symbol);
    void *library = found ? open_object((struct search){.address = found}) : NULL;
    dlerror(); /* our misses are not the program's */
    return library;
}

void *open_sibling_library(const char *name)
{
    char path[PATH_MAX] = "";
    find((struct search){.address = &in_this_library, .path = path});
    char *slash = strrchr(path, '/');
    size_t folder_size = slash ? (size_t)(slash + 1 - path) : 0;
    snprintf(path + folder_size, sizeof path - folder_size, "%s", name);
    return dlopen(path, RTLD_NOW);
}
