/* Threads that all communicate at once, and a session beside MPI_Init. */
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include <pthread.h>

#include "check.h"

enum { THREADS = 3 };
static MPI_Comm comms[THREADS];

static void *work(void *own) {
    int thread = (MPI_Comm *)own - comms;
    for (int round = 0; round < 200; round++) {
        int value = round + thread, sum;
        MPI_Sendrecv_replace(&value, 1, MPI_INT, next, thread, previous, thread, WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comms[thread]);
        CHECK(sum == size * (round + thread));
    }
    return NULL;
}

static void run(void) {
    pthread_t threads[THREADS];
    MPI_Session session;
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "threads", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comms);
    for (int i = 1; i < THREADS; i++) MPI_Comm_dup(comms[0], comms + i);
    for (int i = 0; i < THREADS; i++) pthread_create(threads + i, NULL, work, comms + i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL), MPI_Comm_free(comms + i);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}
