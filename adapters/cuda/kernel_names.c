#include "kernel_names.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SET_BITS = 11, WAYS = 4 };

/* CUPTI gives the same string at each launch of a kernel, so its address picks the set. The text
 * decides, as a module may be unloaded and the address used again. */
static struct known {
    char *symbol;
    opscope_name name;
} sets[1 << SET_BITS][WAYS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *(*demangle)(const char *symbol, char *buffer, size_t *size, int *status);

/* Loading one could give the program an older libstdc++ than the one that it will ask for. */
void kernel_names_init(void)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    demangle = dlsym(library ? library : RTLD_DEFAULT, "__cxa_demangle");
}

static opscope_name intern(const char *symbol)
{
    int status;
    bool is_mangled = demangle && strncmp(symbol, "_Z", 2) == 0;
    char *plain = is_mangled ? demangle(symbol, NULL, NULL, &status) : NULL;
    opscope_name name = opscope_intern("kernel", plain ? plain : symbol);
    free(plain);
    return name;
}

opscope_name kernel_name(const char *symbol)
{
    symbol = symbol && symbol[0] ? symbol : "(unnamed kernel)";
    struct known *set = sets[(uint64_t)(uintptr_t)symbol * 0x9e3779b97f4a7c15 >> (64 - SET_BITS)];
    opscope_name name = 0;
    pthread_mutex_lock(&lock);
    for (int way = 0; !name && way < WAYS && set[way].symbol; way++)
        name = strcmp(set[way].symbol, symbol) == 0 ? set[way].name : 0;
    pthread_mutex_unlock(&lock);
    if (name)
        return name;

    name = intern(symbol);
    pthread_mutex_lock(&lock);
    free(set[WAYS - 1].symbol);
    memmove(set + 1, set, (WAYS - 1) * sizeof *set);
    set[0] = (struct known){strdup(symbol), name};
    pthread_mutex_unlock(&lock);
    return name;
}
