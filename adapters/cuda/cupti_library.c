#include "cupti_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Within a major version, records only gain fields at their ends. */
enum {
    OLDEST_MAJOR = 12,
    OLDEST_API_VERSION = 19,
    FIRST_DRIVER_OF_13 = 580,
    BUILT_MAJOR = CUPTI_API_VERSION < 130000 ? 12 : CUPTI_API_VERSION / 10000
};

struct cupti_library cupti;

void say_unrecorded(const char *format, ...)
{
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments); // NOLINT(*valist*): begun above
    va_end(arguments);
    dprintf(STDERR_FILENO, "opscope: CUDA runs unrecorded in process %d: %s\n", getpid(), reason);
}

void say_cupti_failed(CUptiResult result)
{
    const char *text = NULL;
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        say_unrecorded("another tool holds CUPTI, such as Nsight or torch.profiler");
    else if (cupti.cuptiGetResultString(result, &text) == CUPTI_SUCCESS && text)
        say_unrecorded("CUPTI answered %s", text);
    else
        say_unrecorded("CUPTI answered with error %d", result);
}

struct loaded {
    const char *stem; /* such as "libcuda.so" */
    char path[PATH_MAX];
};

static int match_loaded(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    struct loaded *loaded = data;
    if (strncmp(basename(library->dlpi_name), loaded->stem, strlen(loaded->stem)) != 0)
        return 0;
    snprintf(loaded->path, sizeof loaded->path, "%s", library->dlpi_name);
    return 1;
}

static bool find_loaded(struct loaded *loaded)
{
    return dl_iterate_phdr(match_loaded, loaded) != 0;
}

/* The first number after ".so." in the name of the real file, or 0. */
static int version_of(const struct loaded *loaded)
{
    char real[PATH_MAX];
    const char *suffix = realpath(loaded->path, real) ? strstr(basename(real), ".so.") : NULL;
    return suffix ? (int)strtol(suffix + strlen(".so."), NULL, 10) : 0;
}

static void *open_in(const char *root, const char *folder, int major)
{
    char path[PATH_MAX];
    if (!root || !root[0] ||
        snprintf(path, sizeof path, "%s/%s/libcupti.so.%d", root, folder, major) >= PATH_MAX)
        return NULL;
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void cut_to_folder(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

/* Wheels come before toolkits: a torch that is imported later gets the copy that we chose. */
static void *open_major(int major, const char *runtime_folder)
{
    struct loaded self = {.stem = "libopscope_cuda.so"};
    find_loaded(&self);
    cut_to_folder(self.path);
    char joint_wheels[64], soname[32];
    snprintf(joint_wheels, sizeof joint_wheels, "../../nvidia/cu%d/lib", major);
    snprintf(soname, sizeof soname, "libcupti.so.%d", major);
    const char *const places[][2] = {
        {runtime_folder, "."},
        {runtime_folder, "../../cuda_cupti/lib"},
        {runtime_folder, "../extras/CUPTI/lib64"},
        {self.path, joint_wheels},
        {self.path, "../../nvidia/cuda_cupti/lib"},
        {secure_getenv("CUDA_HOME"), "lib64"},
        {secure_getenv("CUDA_HOME"), "extras/CUPTI/lib64"},
    };
    void *library = NULL;
    for (size_t i = 0; !library && i < sizeof places / sizeof *places; i++)
        library = open_in(places[i][0], places[i][1], major);
    library = library ? library : dlopen(soname, RTLD_NOW | RTLD_LOCAL);
    return library ? library : open_in("/usr/local/cuda", "extras/CUPTI/lib64", major);
}

static void *open_library(const struct loaded *driver)
{
    struct loaded copy = {.stem = "libcupti.so"}, runtime = {.stem = "libcudart.so"};
    if (find_loaded(&copy))
        return dlopen(copy.path, RTLD_NOW | RTLD_NOLOAD);

    int major = find_loaded(&runtime) ? version_of(&runtime) : 0;
    cut_to_folder(runtime.path);
    if (major >= OLDEST_MAJOR && major <= BUILT_MAJOR)
        return open_major(major, runtime.path);

    /* A CUPTI needs a driver of its own major version or a later one. */
    int release = version_of(driver);
    void *library = NULL;
    major = release > 1 && release < FIRST_DRIVER_OF_13 ? 12 : BUILT_MAJOR;
    for (; !library && major >= OLDEST_MAJOR; major--)
        library = open_major(major, runtime.path);
    return library;
}

/* Returns the name of a function that it lacks, or NULL. */
static const char *bind_functions(void *library)
{
    const char *missing = NULL;
#define BIND(function)                          \
    cupti.function = dlsym(library, #function); \
    missing = cupti.function ? missing : #function;
    CUPTI_FUNCTIONS(BIND)
#undef BIND
    return missing;
}

static bool has_readable_records(void)
{
    uint32_t version = 0;
    CUptiResult result = cupti.cuptiGetVersion(&version);
    if (result != CUPTI_SUCCESS)
        say_cupti_failed(result);
    else if (version < OLDEST_API_VERSION)
        say_unrecorded("its CUPTI is older than CUDA %d", OLDEST_MAJOR);
    else if (version / 10000 > BUILT_MAJOR)
        say_unrecorded("its CUPTI is that of CUDA %u, and opscope was built with CUDA %d's "
                       "headers: build opscope again",
                       version / 10000, BUILT_MAJOR);
    else
        return true;
    return false;
}

bool cupti_load(void)
{
    /* Without a driver, CUPTI 13.2 crashes before it has answered its first call. */
    struct loaded driver = {.stem = "libcuda.so"};
    if (!find_loaded(&driver))
        return false;
    void *library = open_library(&driver);
    const char *missing = library ? bind_functions(library) : NULL;
    if (!library)
        say_unrecorded("no libcupti.so of a version that suits was found: set CUDA_HOME, or add "
                       "its folder to LD_LIBRARY_PATH");
    else if (missing)
        say_unrecorded("its CUPTI lacks %s", missing);
    return library && !missing && has_readable_records();
}
