#include "places.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "line_table.h"

#define CATEGORY "OpenMP"

enum { SLOT_BITS = 14, MAX_PROBES = 64, FUNCTION_BYTES = 160, SOURCE_BYTES = 96 };

struct place {
    const void *code;
    bool is_known;
    bool is_line_loose;
    _Atomic opscope_name names[CONSTRUCTS][2]; /* at it, and somewhere under it */
    char source[SOURCE_BYTES];                 /* "solve.c:12", or "libsolve.so+0x11a4" */
    char function[FUNCTION_BYTES];
};

static struct place *_Atomic slots[1 << SLOT_BITS];
static struct place nowhere;
static struct object runtime;
static char *(*demangle)(const char *symbol, char *buffer, size_t *size, int *status);

void places_init(const void *code_of_runtime)
{
    object_at(code_of_runtime, &runtime);
    /* The program's own C++ library, if it has one. Later the loader's lock may not be free. */
    demangle = dlsym(RTLD_DEFAULT, "__cxa_demangle");
    void *library = demangle ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        demangle = dlsym(library, "__cxa_demangle");
    dlerror();
}

/* Compilers move a construct's body into a function of its own: "solve._omp_fn.0" or
 * "solve.omp_outlined". Older clangs say only ".omp_outlined.", which gives "". */
static void name_function(char name[FUNCTION_BYTES], const char *symbol)
{
    int status;
    char *stem = strndup(symbol, strcspn(symbol, "."));
    bool is_mangled = stem && demangle && strncmp(stem, "_Z", 2) == 0;
    char *plain = is_mangled ? demangle(stem, NULL, NULL, &status) : NULL;
    if (stem && snprintf(name, FUNCTION_BYTES, "%s", plain ? plain : stem) >= FUNCTION_BYTES)
        memcpy(name + FUNCTION_BYTES - sizeof "...", "...", sizeof "...");
    free(plain);
    free(stem);
}

/* gcc gives most of its calls into the runtime the line of some statement nearby, so two
 * constructs may have one line. The address keeps them apart. */
static void name_line(struct place *place, const struct elf_file *file, struct source_line line,
                      uint64_t address)
{
    struct bytes imports = elf_section(file, ".dynstr");
    place->is_line_loose = memmem(imports.data, imports.size, "GOMP_", strlen("GOMP_"));
    int size =
        snprintf(place->source, SOURCE_BYTES, "%.50s:%" PRIu64, basename(line.file), line.number);
    if (place->is_line_loose)
        snprintf(place->source + size, SOURCE_BYTES - (size_t)size, " (0x%" PRIx64 ")", address);
}

static void describe(struct place *place, const struct place *around)
{
    const char *call = (const char *)place->code - 1; /* the next line may start at its return */
    struct object object;
    struct elf_file file;
    if (!object_at(call, &object)) { /* it was compiled at run time */
        place->is_known = true;
        snprintf(place->source, SOURCE_BYTES, "%p", (const void *)call);
        return;
    }
    /* A runtime that is linked into the program cannot be told from it. */
    if (object.segments == runtime.segments && object.path[0])
        return;
    uint64_t address = (uintptr_t)call - object.bias;
    place->is_known = true;
    snprintf(place->source, SOURCE_BYTES, "%.70s+0x%" PRIx64,
             object.path[0] ? basename(object.path) : program_invocation_short_name, address);
    if (!elf_open(&file, &object))
        return;
    struct source_line line = line_table_find(&file, address);
    if (line.file)
        name_line(place, &file, line, address);
    const char *symbol = elf_function_at(&file, address);
    if (symbol)
        name_function(place->function, symbol);
    if (symbol && symbol[0] == '.' && around)
        memcpy(place->function, around->function, FUNCTION_BYTES);
    elf_close(&file);
}

/* Threads that come together each do the work, which is no slower than waiting for one. */
static struct place *fill(struct place *_Atomic *slot, const void *code, const struct place *around)
{
    int saved_errno = errno;
    struct place *place = calloc(1, sizeof *place), *rival = NULL;
    if (place) {
        place->code = code;
        describe(place, around);
        if (!atomic_compare_exchange_strong(slot, &rival, place)) {
            free(place);
            place = rival;
        }
    }
    errno = saved_errno;
    return place;
}

struct place *place_of(const void *code, const struct place *around)
{
    size_t first = (uint64_t)(uintptr_t)code * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
    for (size_t at = first; code && at < first + MAX_PROBES; at++) {
        struct place *_Atomic *slot = &slots[at % (1 << SLOT_BITS)];
        struct place *place = atomic_load_explicit(slot, memory_order_acquire);
        if (!place && !(place = fill(slot, code, around)))
            break;
        if (place->code == code)
            return place->is_known ? place : NULL;
    }
    return NULL;
}

opscope_name construct_name(enum construct construct, struct place *place, struct place *around)
{
    static const char *const words[CONSTRUCTS] = {"region",   "parallel", "barrier",  "task",
                                                  "taskloop", "taskwait", "taskgroup"};
    struct place *nearest = place ? place : around ? around : &nowhere;
    _Atomic opscope_name *cache = &nearest->names[construct][!place];
    opscope_name name = atomic_load_explicit(cache, memory_order_acquire);
    if (name)
        return name;
    int saved_errno = errno;
    char text[sizeof "taskgroup under  in " + SOURCE_BYTES + FUNCTION_BYTES];
    const char *link = nearest == &nowhere    ? ""
                       : !place               ? " under "
                       : place->is_line_loose ? " near "
                                              : " at ";
    snprintf(text, sizeof text, "%s%s%s%s%s", words[construct], link, nearest->source,
             nearest->function[0] ? " in " : "", nearest->function);
    *cache = name = opscope_intern(CATEGORY, text);
    errno = saved_errno;
    return name;
}
