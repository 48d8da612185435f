#include "record/host/ancestry.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"

enum { MOST_ANCESTORS = 64 };

static bool is_switched_on(int64_t pid, const char *variable)
{
    char value[16];
    return procfs_getenv(pid, variable, value, sizeof value) && value[0] &&
           !strchr("0fF", value[0]);
}

bool has_autostarted_ancestor(void)
{
    int64_t pid = getppid();
    for (int depth = 0; pid > 0 && depth < MOST_ANCESTORS; depth++, pid = procfs_parent(pid)) {
        if ((is_switched_on(pid, "OPSCOPE_AUTOSTART") ||
             is_switched_on(pid, "MXNET_PROFILER_AUTOSTART")) &&
            procfs_find_mapped(pid, "/libopscope.so", NULL))
            return true;
    }
    return false;
}

bool is_mxnets_file(const char *path)
{
    const char *value = secure_getenv("MXNET_PROFILER_AUTOSTART");
    char its_path[PATH_MAX];
    return value && strtol(value, NULL, 10) != 0 && path_absolute(its_path, "profile.json") &&
           strcmp(path, its_path) == 0 && procfs_find_mapped(getpid(), "/libmxnet.so", NULL);
}
