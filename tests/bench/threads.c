/* Round trips under MPI_THREAD_MULTIPLE, so many at a time on each thread, with the arguments of timing.h. */
#include "timing.h"

#include <pthread.h>

enum { TRIPS = 50 };

static long length;

static void *bounce(void *lane) {
    int tag = (long)lane;
    long *sent = ours + tag * (ROOM / 16), *got = theirs + tag * (ROOM / 16);
    for (int turn = 0; turn < 2 * TRIPS; turn++)
        if (turn % 2 != is_first) {
            for (long at = 0; at < length; at += 8) sent[at] = step + turn;
            MPI_Send(sent, length, MPI_LONG, partner, tag, WORLD);
        } else {
            MPI_Recv(got, length, MPI_LONG, partner, tag, WORLD, MPI_STATUS_IGNORE);
            read_lines(got, length, step + turn);
        }
    return NULL;
}

static void one_thread(long words) {
    length = words, bounce(NULL);
}

static void two_threads(long words) {
    pthread_t other;
    length = words;
    pthread_create(&other, NULL, bounce, (void *)1), bounce(NULL), pthread_join(other, NULL);
}

int main(int argc, char **argv) {
    static const struct operation OPERATIONS[] = {{"one_thread", one_thread, 2}, {"two_threads", two_threads, 2}};
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    prepare();
    measure_all(OPERATIONS, COUNT(OPERATIONS), argc, argv);
    return MPI_Finalize();
}
