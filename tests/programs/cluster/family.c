/* Spawns a child on the host in argv[2], which meets the fate in argv[1]. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Comm parent, other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    int is_child = parent != MPI_COMM_NULL, length;
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(host, &length);
    other = parent;
    if (!is_child) {
        MPI_Info info;
        MPI_Info_create(&info), MPI_Info_set(info, "host", argv[2]);
        MPI_Comm_spawn(argv[0], argv + 1, 1, info, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    }
    if (!strcmp(argv[1], is_child ? "crash" : "orphan")) raise(SIGKILL);
    if (!strcmp(argv[1], "orphan")) pause();
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    if (is_child) usleep(1500000), printf("the child on %s outlives its parent\n", host);
    return is_child && !strcmp(argv[1], "late") ? 7 : 0;
}
