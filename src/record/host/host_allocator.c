#include "record/host/host_allocator.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

#include "base/compiler.h"

static struct allocator {
    const char *symbol;
    uintptr_t function;
    uintptr_t start; /* of its code, if it is not the system's */
    size_t size;
} allocators[] = {{.symbol = "malloc"}, {.symbol = "_Znwm"}};

static bool is_the_systems(const char *path)
{
    static const char *const names[] = {"/libc.so", "/libc-2", "/ld-musl", "/libstdc++.so",
                                        "/libc++"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strstr(path, names[i]))
            return true;
    return false;
}

static int find_code(struct dl_phdr_info *object, size_t size, void *wanted)
{
    struct allocator *allocator = wanted;
    (void)size;
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        allocator->start = object->dlpi_addr + at->p_vaddr;
        if (at->p_type == PT_LOAD && allocator->function - allocator->start < at->p_memsz) {
            allocator->size = is_the_systems(object->dlpi_name) ? 0 : at->p_memsz;
            return 1;
        }
    }
    return 0;
}

void host_allocator_find(void)
{
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if ((allocators[i].function = (uintptr_t)dlsym(RTLD_DEFAULT, allocators[i].symbol)))
            dl_iterate_phdr(find_code, &allocators[i]);
    dlerror(); /* a C program has no operator new, and must not hear of it */
}

bool host_allocator_exists(void)
{
    return allocators[0].size || allocators[1].size;
}

bool host_allocator_holds(const void *code)
{
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if ((uintptr_t)code - allocators[i].start < allocators[i].size)
            return true;
    return false;
}
