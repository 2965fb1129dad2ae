/* `PROGRAM NAME BYTES...` prints `OPERATION/BYTES MICROSECONDS` for each operation whose name holds NAME.
 *
 * As in an application, a sender writes its data before each operation and a receiver reads it afterwards. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { ROUNDS = 5, ROOM = 64 << 20 };

struct operation {
    const char *name;
    void (*run)(long words);
    /* How many times its size it needs; 0 if it has no size. */
    int room;
};

static int rank, size, partner, is_first;
static long *ours, *theirs, step;

static void prepare(void) {
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    is_first = rank % 2 == 0, partner = rank ^ 1;
    ours = calloc(1, ROOM), theirs = calloc(1, ROOM);
}

static void write_lines(long words) {
    for (long at = 0; at < words; at += 8) ours[at] = step;
}

static void read_lines(const long *data, long words, long expected) {
    long wrong = 0;
    for (long at = 0; at < words; at += 8) wrong |= data[at] ^ expected;
    if (wrong) fputs("a wrong result\n", stderr), MPI_Abort(WORLD, 1);
}

/* For each repetition, on the slowest rank. */
static double seconds(const struct operation *operation, long words, long repetitions) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime(), ours, slowest;
    for (long i = 0; i < repetitions; i++) step++, operation->run(words);
    ours = (MPI_Wtime() - start) / repetitions;
    MPI_Allreduce(&ours, &slowest, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return slowest;
}

static void measure(const struct operation *operation, long bytes) {
    double sorted[ROUNDS];
    long words = bytes / sizeof(long), repetitions = 2;
    for (int guess = 0; guess < 2; guess++) repetitions = 1 + 0.004 / seconds(operation, words, repetitions);
    for (int done = 0, at; done < ROUNDS; done++) {
        double time = seconds(operation, words, repetitions);
        for (at = done; at > 0 && sorted[at - 1] > time; at--) sorted[at] = sorted[at - 1];
        sorted[at] = time;
    }
    if (rank == 0) printf("%s/%ld %.3f\n", operation->name, bytes, sorted[ROUNDS / 2] * 1e6);
}

static void measure_all(const struct operation *operations, int count, int argc, char **argv) {
    for (const struct operation *it = operations; it < operations + count; it++) {
        if (argc < 2 || !strstr(it->name, argv[1])) continue;
        if (!it->room) measure(it, 0);
        for (int at = 2; it->room && at < argc; at++) {
            long bytes = atol(argv[at]);
            /* Only a message can be empty and still do anything. */
            if (bytes * it->room <= ROOM && (bytes > 0 || it->room == 1)) measure(it, bytes);
        }
    }
}
