/* Memory stays bounded: when a sender far outruns its receiver, and when objects come and go. */
#include "check.h"

static void flood(void) {
    enum { MESSAGES = 20000, BYTES = 8192, LAST = 1 };
    static unsigned char bytes[BYTES];
    long before = memory("VmHWM");
    for (int i = 0; rank == 0 && i < MESSAGES; i++) {
        bytes[0] = i;
        MPI_Send(bytes, BYTES, MPI_BYTE, LAST, 0, WORLD);
    }
    /* Probing for something else draws in all that the library will take. */
    int found;
    for (double start = MPI_Wtime(); rank == LAST && MPI_Wtime() < start + 1;) MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE);
    for (int i = 0; rank == LAST && i < MESSAGES; i++) {
        MPI_Recv(bytes, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(bytes[0] == (unsigned char)i);
    }
    CHECK(memory("VmHWM") - before < MESSAGES * (BYTES / 1024) / 4);
}

static void nothing(void *left, void *right, int *count, MPI_Datatype *datatype) {}

static void ignore(MPI_Comm *comm, int *code, ...) {}

static void churn(int rounds) {
    for (int round = 0; round < rounds; round++) {
        MPI_Comm comm;
        MPI_Datatype datatype;
        MPI_Errhandler errhandler;
        MPI_File file;
        MPI_Group group;
        MPI_Info info;
        MPI_Message message;
        MPI_Op op;
        MPI_Request request;
        MPI_Session session;
        MPI_Win win;
        int key, value;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_group(comm, &group);
        MPI_Type_vector(2, 1, 2, MPI_INT, &datatype);
        MPI_Info_create(&info);
        MPI_Op_create(nothing, 1, &op);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
        MPI_Comm_set_attr(comm, key, NULL);
        MPI_Win_create(&value, sizeof value, 1, info, comm, &win);
        MPI_Issend(&round, 1, MPI_INT, 0, 0, comm, &request);
        MPI_Request_free(&request);
        MPI_Mprobe(0, 0, comm, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        MPI_Barrier_init(comm, info, &request);
        MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_Request_free(&request);
        MPI_Comm_create_errhandler(ignore, &errhandler);
        MPI_Comm_set_errhandler(comm, errhandler), MPI_Errhandler_free(&errhandler);
        MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session), MPI_Session_finalize(&session);
        CHECK(MPI_File_open(comm, "/dev/null", MPI_MODE_RDONLY, info, &file) == MPI_SUCCESS);
        MPI_File_close(&file);
        MPI_Win_free(&win), MPI_Comm_free_keyval(&key), MPI_Op_free(&op), MPI_Info_free(&info);
        MPI_Type_free(&datatype), MPI_Group_free(&group), MPI_Comm_free(&comm);
    }
}

static void run(void) {
    if (!strcmp(argument, "flood")) return flood();
    churn(2000);
    long before = memory("VmRSS");
    churn(atoi(argument));
    CHECK(memory("VmRSS") - before < 1024);
}
