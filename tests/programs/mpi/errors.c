/* Bad arguments give the standard's class and a message; with an argument, the job must end. */
#include "check.h"

static int handled;

static void handler(MPI_Comm *comm, int *code, ...) { handled += *comm == WORLD && *code == MPI_ERR_TAG; }

static void run(void) {
    int values[2] = {1, 2}, length, added;
    char text[MPI_MAX_ERROR_STRING], expected[100];
    MPI_Datatype loose;
    MPI_Errhandler errhandler;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (rank == size - 1 && !strcmp(argument, "fatal")) MPI_Send(values, 1, MPI_INT, 99, 0, WORLD);
    if (rank == size - 1 && !strcmp(argument, "abort")) MPI_Abort(WORLD, 3);
    MPI_Barrier(WORLD);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(2, MPI_INT, &loose);
    FAILS(MPI_Send(values, 1, loose, next, 0, WORLD), MPI_ERR_TYPE);
    FAILS(MPI_Send(NULL, 1, MPI_INT, next, 0, WORLD), MPI_ERR_BUFFER);
    FAILS(MPI_Send(values, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    FAILS(MPI_Send(values, 1, MPI_INT, next, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    FAILS(MPI_Bcast(values, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    FAILS(MPI_Allreduce(values, values, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    FAILS(MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    FAILS(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG);
    MPI_Error_string(MPI_Recv(values, -1, MPI_INT, next, 0, WORLD, statuses), text, &length);
    sprintf(expected, "MPI_Recv on rank %d: count is -1", rank);
    CHECK(strstr(text, expected));

    MPI_Isend(values, 2, MPI_INT, next, 0, WORLD, requests);
    MPI_Irecv(&length, 1, MPI_INT, previous, 0, WORLD, requests + 1);
    FAILS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE && length == 1);

    MPI_Add_error_code(MPI_ERR_IO, &added);
    FAILS(added, MPI_ERR_IO);
    MPI_Comm_create_errhandler(handler, &errhandler);
    MPI_Comm_set_errhandler(WORLD, errhandler);
    MPI_Errhandler_free(&errhandler);
    MPI_Send(values, 1, MPI_INT, next, MPI_ANY_TAG, WORLD);
    CHECK(handled == 1);
}
