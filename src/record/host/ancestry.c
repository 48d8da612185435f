#include "record/host/ancestry.h"

#include <string.h>
#include <unistd.h>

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
