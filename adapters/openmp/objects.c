#include "objects.h"

#include <stdatomic.h>
#include <string.h>

struct search {
    uintptr_t address;
    struct object *found;
};

static int check_segments(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
        if (at->p_type == PT_LOAD &&
            search->address - info->dlpi_addr - at->p_vaddr < at->p_memsz) {
            *search->found = (struct object){info->dlpi_name, info->dlpi_addr, info->dlpi_phdr,
                                             info->dlpi_phnum};
            return 1;
        }
    }
    return 0;
}

bool object_at(const void *code, struct object *object)
{
    return dl_iterate_phdr(check_segments, &(struct search){(uintptr_t)code, object});
}

static atomic_bool has_operator_runtime;
static atomic_ullong loads_checked;

static int check_name(struct dl_phdr_info *info, size_t size, void *loads)
{
    static const char *const runtimes[] = {"libtorch_cpu", "libmxnet", "libggml"};
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    if (info->dlpi_adds == loads_checked)
        return 1;
    const char *name = basename(info->dlpi_name);
    for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++)
        if (strncmp(name, runtimes[i], strlen(runtimes[i])) == 0)
            has_operator_runtime = true;
    return has_operator_runtime;
}

bool operator_runtime_is_loaded(void)
{
    unsigned long long loads = 0;
    if (!has_operator_runtime) {
        dl_iterate_phdr(check_name, &loads);
        atomic_store_explicit(&loads_checked, loads, memory_order_release);
    }
    return has_operator_runtime;
}
