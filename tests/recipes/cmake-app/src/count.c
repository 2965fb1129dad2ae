#include <mpi.h>

int count(void) {
    int ranks;
    MPI_Init(0, 0);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Finalize();
    return ranks;
}
