#include "record/launcher.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/procfs.h"
#include "event/rank_variables.h"
#include "record/run_environment.h"

enum { MOST_WRAPPERS = 64 };

struct rank launcher_rank(void)
{
    return rank_in_environment(environ);
}

bool launcher_export_variables(void)
{
    struct buffer names = {0};
    for (size_t i = 0; i < LAUNCHER_KINDS; i++)
        buffer_printf(&names, "%s %s ", rank_variables[i].rank,
                      rank_variables[i].size ? rank_variables[i].size : "");
    bool ok = setenv(RUN_RANKS_VARIABLE, buffer_text(&names), 1) == 0 && !names.failed;
    buffer_free(&names);
    return ok;
}

bool launcher_restarts_ranks(void)
{
    return getenv("TORCHELASTIC_RESTART_COUNT") != NULL;
}

bool launcher_is_first_on_host(void)
{
    static const char *const variables[] = {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
                                            "MPI_LOCALRANKID", "SLURM_LOCALID"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            return strcmp(value, "0") == 0;
    }
    return false;
}

/* It is the nearest ancestor that has no rank of its kind. This reads /proc, and never the
 * environment, which another thread may be changing. */
int64_t launcher_start_ns(void)
{
    char value[32];
    for (size_t i = 0; i < LAUNCHER_KINDS; i++) {
        int64_t pid = getpid();
        for (int depth = 0; pid > 0 && depth < MOST_WRAPPERS &&
                            procfs_getenv(pid, rank_variables[i].rank, value, sizeof value);
             depth++)
            pid = procfs_parent(pid);
        if (pid != getpid())
            return procfs_start_ns(pid);
    }
    return 0;
}
