/* How the variables that torchrun, mpirun or srun set give a process its rank. */
#pragma once

#include "event/stream.h"

struct rank_variables {
    const char *rank;
    const char *size; /* may be NULL */
};

enum { LAUNCHER_KINDS = 5 };

/* The innermost first: srun may start mpirun, and either may start torchrun. */
extern const struct rank_variables rank_variables[LAUNCHER_KINDS];

/* `environment` is like `environ`, of this process or another. */
struct rank rank_in_environment(char *const *environment);
