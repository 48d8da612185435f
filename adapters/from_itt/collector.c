/* The entry point that each copy of ittnotify in a process calls, if INTEL_LIBITTNOTIFY64 names us.
 */
#include "collector.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* Intel installs no header for what a copy hands over. These are the parts that we read, which have
 * been the same since the build that follows FIRST_LAYOUT. */
enum { FIRST_LAYOUT = 20101001 };

struct itt_function {
    const char *name; /* NULL ends the list */
    void (**pointer)(void);
    void (*at_first)(void);
    void (*without_collector)(void);
    int group;
};

struct itt_copy {
    unsigned char magic[8];
    unsigned long major, minor, build;
    long flags[3];
    pthread_mutex_t lock;
    void *library, *error_handler, *paths;
    const struct itt_function *functions;
};

static void (*hook_named(const char *name))(void)
{
    static const struct hook *const lists[] = {clock_hooks,    control_hooks, counter_hooks,
                                               event_hooks,    frame_hooks,   handle_hooks,
                                               metadata_hooks, task_hooks};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const struct hook *hook = lists[i]; hook->name; hook++)
            if (strcmp(hook->name, name) == 0)
                return hook->function;
    return NULL;
}

/* LLVM's and Intel's OpenMP runtime works out times and source lines at every barrier and loop as
 * soon as it has functions to give them to, and renames the program's threads. */
static bool is_in_openmp_runtime(const void *address)
{
    Dl_info holder, runtime;
    void *library =
        dladdr(address, &holder) ? dlopen(holder.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *entry = library ? dlsym(library, "__kmpc_fork_call") : NULL;
    bool is_runtime = entry && dladdr(entry, &runtime) && runtime.dli_fbase == holder.dli_fbase;
    if (library)
        dlclose(library);
    dlerror(); /* or the program would find our failure */
    return is_runtime;
}

/* Nothing of the copy is kept, so its library may be unloaded. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): Intel's name
__attribute__((visibility("default"))) void __itt_api_init(struct itt_copy *copy, int groups)
{
    if (!copy || copy->build <= FIRST_LAYOUT)
        return;
    if (is_in_openmp_runtime(copy))
        groups = 0;
    for (const struct itt_function *function = copy->functions; function->name; function++) {
        void (*hook)(void) = function->group & groups ? hook_named(function->name) : NULL;
        *function->pointer = hook ? hook : function->without_collector;
    }
}
