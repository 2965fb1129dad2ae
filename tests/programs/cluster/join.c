/* Two jobs of one process each, which meet over a socket pair. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int ends[2], theirs, status = 0;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    int ours = argc > 2 ? 0 : fork() != 0;
    /* The second runs on the library in argv[1], if there is one. */
    if (!ours && argc == 2) {
        dup2(ends[0], 99), setenv("LD_LIBRARY_PATH", argv[1], 1);
        execl(argv[0], argv[0], "", "", NULL);
    }
    MPI_Comm inter;
    MPI_Init(NULL, NULL);
    MPI_Comm_join(argc > 2 ? 99 : ends[ours], &inter);
    MPI_Sendrecv(&ours, 1, MPI_INT, 0, 0, &theirs, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    MPI_Finalize();
    wait(&status);
    if (ours && !theirs && !status) puts("ok");
    return 0;
}
