#include "record/launcher.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/procfs.h"
#include "base/quantity.h"

enum { MOST_WRAPPERS = 64 };

struct launcher {
    const char *rank;
    const char *size;
};

/* The innermost first: srun may start mpirun, and either may start torchrun. */
static const struct launcher launchers[] = {
    {"RANK", "WORLD_SIZE"},   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"}, {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {"PMIX_RANK", NULL},
};

static int64_t number_in(const char *variable)
{
    const char *text = variable ? getenv(variable) : NULL;
    uint64_t number;
    return text && parse_count(text, &number) && number <= INT32_MAX ? (int64_t)number : -1;
}

/* Slurm calls a batch script task 0, though it is alone. Only srun gives a step's size. */
static bool is_batch_script(const struct launcher *launcher)
{
    return strcmp(launcher->rank, "SLURM_PROCID") == 0 && number_in(launcher->rank) == 0 &&
           number_in(launcher->size) < 0;
}

static const struct launcher *find_launcher(void)
{
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (number_in(launchers[i].rank) >= 0 && !is_batch_script(&launchers[i]))
            return &launchers[i];
    return NULL;
}

struct rank launcher_rank(void)
{
    const struct launcher *launcher = find_launcher();
    return launcher ? rank_of(number_in(launcher->rank), number_in(launcher->size))
                    : (struct rank){0};
}

bool launcher_restarts_ranks(void)
{
    return getenv("TORCHELASTIC_RESTART_COUNT") != NULL;
}

/* It is the nearest ancestor that has no rank of its kind. This reads /proc, and never the
 * environment, which another thread may be changing. */
int64_t launcher_start_ns(void)
{
    char value[32];
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        int64_t pid = getpid();
        for (int depth = 0; pid > 0 && depth < MOST_WRAPPERS &&
                            procfs_getenv(pid, launchers[i].rank, value, sizeof value);
             depth++)
            pid = procfs_parent(pid);
        if (pid != getpid())
            return procfs_start_ns(pid);
    }
    return 0;
}
