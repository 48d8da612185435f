/* An MPI job whose ranks compute, and then meet in MPI_Allreduce. Build it with mpicc.
 *
 * Usage: mpi_job STEPS [none|slow|die] [WORK_US]. It starts with one MPI_Barrier. The fault is rank
 * 2's: its `load` is slow, or it is killed there in the last step. Only the operators use opscope.
 */
#include <mpi.h>
#include <opscope/opscope.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { FAULTY_RANK = 2, SLOWNESS_US = 100 * 1000, ELEMENTS = 256 };

static void multiply(long work_us)
{
    OPSCOPE_SCOPE("operator", "multiply");
    for (clock_t until = clock() + work_us * CLOCKS_PER_SEC / 1000000; clock() < until;)
        continue;
}

static void load(const char *fault, bool is_last_step)
{
    OPSCOPE_SCOPE("operator", "load");
    if (strcmp(fault, "slow") == 0)
        usleep(SLOWNESS_US);
    if (strcmp(fault, "die") == 0 && is_last_step) {
        sleep(2); /* for the others to enter the collective */
        raise(SIGKILL);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    long steps = strtol(argv[1], NULL, 10), work_us = argc > 3 ? strtol(argv[3], NULL, 10) : 2000;
    int rank, ones[ELEMENTS], sums[ELEMENTS] = {0};
    for (int i = 0; i < ELEMENTS; i++)
        ones[i] = 1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    for (long step = 0; step < steps; step++) {
        multiply(work_us);
        load(argc > 2 && rank == FAULTY_RANK ? argv[2] : "none", step == steps - 1);
        MPI_Allreduce(ones, sums, ELEMENTS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%d\n", sums[ELEMENTS - 1]);
    return MPI_Finalize();
}
