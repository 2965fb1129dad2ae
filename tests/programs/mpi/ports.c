/* Ports and names. With `server` or `client` the job is one side; otherwise each half of it is. */
#include <unistd.h>

#include "check.h"

static void converse(MPI_Comm inter, int is_server) {
    int ours = 1 + is_server, sum, theirs;
    MPI_Comm_remote_size(inter, &theirs);
    MPI_Allreduce(&ours, &sum, 1, MPI_INT, MPI_SUM, inter);
    CHECK(sum == theirs * (2 - is_server));
    MPI_Comm_disconnect(&inter);
}

static void mistakes(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Info hasty;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Info_create(&hasty), MPI_Info_set(hasty, "timeout", "0.1");
    MPI_Open_port(MPI_INFO_NULL, port);
    FAILS(MPI_Comm_connect(port, hasty, 0, WORLD, &inter), MPI_ERR_PORT);
    MPI_Close_port(port);
    FAILS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT);
    FAILS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT);
    FAILS(MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT);
    FAILS(MPI_Lookup_name("../nobody", MPI_INFO_NULL, port), MPI_ERR_NAME);
    FAILS(MPI_Unpublish_name("../nobody", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
}

static void run(void) {
    char port[MPI_MAX_PORT_NAME];
    int is_server = *argument ? !strcmp(argument, "server") : rank < size / 2, own;
    MPI_Comm side, inter;
    MPI_Comm_split(WORLD, is_server, 0, &side);
    MPI_Comm_rank(side, &own);
    if (is_server && own == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("ocean model", MPI_INFO_NULL, port);
    }
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (!is_server && own == 0 && MPI_Lookup_name("ocean model", MPI_INFO_NULL, port)) usleep(10000);
    for (int round = 0; round < 3; round++) {
        (is_server ? MPI_Comm_accept : MPI_Comm_connect)(own ? NULL : port, MPI_INFO_NULL, 0, side, &inter);
        converse(inter, is_server);
    }
    if (is_server && own == 0) {
        FAILS(MPI_Publish_name("ocean model", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
        FAILS(MPI_Unpublish_name("ocean model", MPI_INFO_NULL, port), MPI_SUCCESS);
        FAILS(MPI_Close_port(port), MPI_SUCCESS);
    }
    mistakes();
}
