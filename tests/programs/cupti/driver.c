/* The one thing that CUDA's driver does for us: it loads the tool that the environment names. */
#include <dlfcn.h>
#include <stdlib.h>

void fake_driver_start(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = tool ? dlsym(tool, "InitializeInjection") : NULL;
    if (path && (!initialize || !initialize()))
        abort();
}
