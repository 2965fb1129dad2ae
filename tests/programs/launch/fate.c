/* A job whose last rank meets the fate that the argument names, while the others wait for it.
 * Every rank first prints "ready" and its process id. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is(const char *fate, const char *name) { return strcmp(fate, name) == 0; }

int main(int argc, char **argv)
{
    const char *fate = argv[1];
    int rank, size;

    if (is(fate, "stubborn")) {
        signal(SIGINT, SIG_IGN);
        signal(SIGTERM, SIG_IGN);
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("ready %d\n", (int)getpid());
    MPI_Barrier(MPI_COMM_WORLD);

    if (is(fate, "late")) {
        MPI_Finalize();
        if (rank == size - 1)
            return 5;
        usleep(300000);
        puts("finished");
        return 0;
    }
    if (rank == size - 1) {
        if (is(fate, "crash"))
            raise(SIGSEGV);
        if (is(fate, "exit"))
            exit(0);
        if (is(fate, "abort"))
            MPI_Abort(MPI_COMM_WORLD, 7);
    }
    if (is(fate, "sleep") || is(fate, "stubborn"))
        for (;;)
            pause();
    MPI_Barrier(MPI_COMM_WORLD);
    puts("a rank passed a barrier that the last never entered");
    return 1;
}
