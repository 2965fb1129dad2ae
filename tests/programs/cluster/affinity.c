/* Each rank prints how many CPUs it may run on. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    cpu_set_t allowed;

    MPI_Init(&argc, &argv);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    printf("%d CPUs\n", CPU_COUNT(&allowed));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
