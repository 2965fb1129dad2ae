/* Each rank prints `paused` after MPI_Init. When rank 0's input ends, all exchange their numbers, and rank 0
 * prints `ok`. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, size, sum;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    puts("paused");
    fflush(stdout);
    while (rank == 0 && getchar() != EOF)
        continue;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    if (sum != size * (size - 1) / 2)
        return 1;
    if (rank == 0)
        puts("ok");
    return 0;
}
