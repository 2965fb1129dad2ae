/* A profiling library that wraps C's names and, with FORTRAN_TOO, Fortran's as well. */
#include <mpi.h>
#include <stdio.h>

static int in_c, in_fortran, sends, commits;

int MPI_Barrier(MPI_Comm comm) {
    in_c++;
    return PMPI_Barrier(comm);
}

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buffer, count, type, to, tag, comm);
}

/* The datatype that stands in for an array section is the library's own affair. */
int MPI_Type_commit(MPI_Datatype *type) {
    commits++;
    return PMPI_Type_commit(type);
}

int MPI_Finalize(void) {
    printf("barriers: %d in C, %d in Fortran; sends: %d; commits: %d\n", in_c, in_fortran, sends, commits);
    return PMPI_Finalize();
}

#ifdef FORTRAN_TOO
void pmpi_barrier_(MPI_Fint *comm, MPI_Fint *ierror), pmpi_barrier_f08_(MPI_Fint *comm, MPI_Fint *ierror);

void mpi_barrier_(MPI_Fint *comm, MPI_Fint *ierror) {
    in_fortran++;
    pmpi_barrier_(comm, ierror);
}

void mpi_barrier_f08_(MPI_Fint *comm, MPI_Fint *ierror) {
    in_fortran++;
    pmpi_barrier_f08_(comm, ierror);
}
#endif
