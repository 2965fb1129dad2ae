/* Point-to-point: every size class, mode and form, the probes, and the wait and test family. */
#include "check.h"

enum { MOST = 3 << 20 };
static unsigned char out[MOST + 1], in[MOST + 2];

static void sizes(void) {
    static const int edges[] = {1, 32, 96, 2048, 16384, 131072, MOST};
    for (int edge = 0; edge < COUNT(edges); edge++)
        for (int bytes = edges[edge] - 1; bytes <= edges[edge] + 1; bytes++) {
            MPI_Status status;
            MPI_Request request;
            int count;
            fill(out, bytes, rank + bytes);
            in[bytes] = 42;
            MPI_Isend(out, bytes, MPI_BYTE, next, 7, WORLD, &request);
            /* Odd sizes arrive before their receive. */
            if (bytes % 2) MPI_Probe(previous, 7, WORLD, &status);
            MPI_Recv(in, bytes + 1, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Get_count(&status, MPI_BYTE, &count);
            CHECK(count == bytes && status.MPI_SOURCE == previous && status.MPI_TAG == 7);
            CHECK(is_filled(in, bytes, previous + bytes) && in[bytes] == 42 && request == MPI_REQUEST_NULL);
        }
}

static void order(void) {
    enum { MESSAGES = 3000 };
    static MPI_Request requests[MESSAGES];
    static int values[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        values[i] = i;
        MPI_Isend(values + i, 1, MPI_INT, next, i % 3, WORLD, requests + i);
    }
    for (int tag = 2; tag >= 0; tag--)
        for (int i = tag, value; i < MESSAGES; i += 3) {
            MPI_Recv(&value, 1, MPI_INT, i % 2 ? previous : MPI_ANY_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
            CHECK(value == i);
        }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
}

static void modes(void) {
    int value, done, attached;
    void *buffer;
    MPI_Request request;
    MPI_Issend(&rank, 1, MPI_INT, next, 0, WORLD, &request);
    for (int i = 0; i < 100; i++) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(&value, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Buffer_attach(malloc(MOST + MPI_BSEND_OVERHEAD), MOST + MPI_BSEND_OVERHEAD);
    fill(out, MOST, rank);
    MPI_Bsend(out, MOST, MPI_BYTE, next, 0, WORLD);
    memset(out, 0, MOST);
    MPI_Recv(in, MOST, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&buffer, &attached);
    CHECK(is_filled(in, MOST, previous) && attached == MOST + MPI_BSEND_OVERHEAD);
    free(buffer);

    MPI_Sendrecv_replace(in, MOST, MPI_BYTE, previous, 0, next, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(is_filled(in, MOST, rank));
}

static void persistent(void) {
    int ours[4] = {0}, theirs[4];
    MPI_Request requests[4];
    MPI_Send_init(ours, 2, MPI_INT, next, 0, WORLD, requests);
    MPI_Recv_init(theirs, 2, MPI_INT, previous, 0, WORLD, requests + 1);
    MPI_Psend_init(ours + 2, 2, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, requests + 2);
    MPI_Precv_init(theirs + 2, 1, 2, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, requests + 3);
    for (int round = 0; round < 5; round++) {
        ours[0] = ours[1] = rank + round;
        MPI_Startall(4, requests);
        for (int part = 1; part >= 0; part--) {
            ours[2 + part] = rank + round;
            MPI_Pready(part, requests[2]);
        }
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 4; i++) CHECK(theirs[i] == previous + round);
    }
    for (int i = 0; i < 4; i++) MPI_Request_free(requests + i);
}

static void probes(void) {
    int found, first, second;
    MPI_Message message;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, 99, WORLD, &found, &status);
    CHECK(!found);
    for (int value = 1; value <= 2; value++) MPI_Send(&value, 1, MPI_INT, next, 5, WORLD);
    MPI_Mprobe(previous, 5, WORLD, &message, &status);
    MPI_Recv(&second, 1, MPI_INT, previous, 5, WORLD, &status);
    MPI_Mrecv(&first, 1, MPI_INT, &message, &status);
    CHECK(first == 1 && second == 2 && message == MPI_MESSAGE_NULL && status.MPI_TAG == 5);
    MPI_Recv(&first, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && first == 1);
}

static void completions(void) {
    int values[3], index, flag, count, indices[3];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    for (int tag = 0; tag < 3; tag++) MPI_Irecv(values + tag, 1, MPI_INT, previous, tag, WORLD, requests + tag);
    MPI_Testany(3, requests, &index, &flag, statuses);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, next, 2, WORLD);
    MPI_Waitany(3, requests, &index, statuses);
    CHECK(index == 2 && values[2] == previous && requests[2] == MPI_REQUEST_NULL);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, next, 1, WORLD);
    MPI_Waitsome(3, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == 1 && statuses[0].MPI_TAG == 1);
    MPI_Testall(3, requests, &flag, statuses);
    CHECK(!flag);
    MPI_Cancel(requests);
    MPI_Waitall(3, requests, statuses);
    MPI_Test_cancelled(statuses, &flag);
    CHECK(flag && statuses[1].MPI_SOURCE == MPI_ANY_SOURCE);
    MPI_Testsome(3, requests, &count, indices, statuses);
    CHECK(count == MPI_UNDEFINED);
}

static void run(void) {
    void (*const parts[])(void) = {sizes, order, modes, persistent, probes, completions};
    for (int part = 0; part < COUNT(parts); part++) {
        parts[part]();
        MPI_Barrier(WORLD);
    }
}
