/* A wrapper sees each call once, and none that the library makes for itself. */
#include "check.h"

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

static void run(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Comm copy;
    MPI_Barrier(WORLD);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_disconnect(&copy);
    MPI_Pcontrol(1, "anything");
    MPI_Get_library_version(version, &length);
    CHECK(barriers == 1 && !strncmp(version, "Lockstep", 8) && strstr(version, "build "));
}
