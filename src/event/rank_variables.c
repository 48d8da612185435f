#include "event/rank_variables.h"

#include "base/quantity.h"

const struct rank_variables rank_variables[] = {
    {"RANK", "WORLD_SIZE"},   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"}, {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {"PMIX_RANK", NULL},
};

static int64_t number_in(char *const *environment, const char *variable)
{
    for (char *const *entry = environment; variable && entry && *entry; entry++) {
        size_t length = strlen(variable);
        uint64_t number;
        if (strncmp(*entry, variable, length) == 0 && (*entry)[length] == '=')
            return parse_count(*entry + length + 1, &number) && number <= INT32_MAX
                       ? (int64_t)number
                       : -1;
    }
    return -1;
}

struct rank rank_in_environment(char *const *environment)
{
    for (size_t i = 0; i < LAUNCHER_KINDS; i++) {
        int64_t rank = number_in(environment, rank_variables[i].rank);
        int64_t size = number_in(environment, rank_variables[i].size);
        /* Slurm calls a batch script task 0, though it is alone. Only srun gives a step's size. */
        bool is_batch_script =
            strcmp(rank_variables[i].rank, "SLURM_PROCID") == 0 && rank == 0 && size < 0;
        if (rank >= 0 && !is_batch_script)
            return rank_of(rank, size);
    }
    return (struct rank){0};
}
