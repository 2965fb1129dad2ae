/* `PROGRAM NAME BYTES...` prints `OPERATION/BYTES MICROSECONDS` for each operation whose name holds NAME.
 *
 * For two ranks on one host, `near:` or `far:` comes first: whether their cores shared a cache. A virtual machine
 * changes that from moment to moment, and with it every figure, by up to four times.
 *
 * As in an application, a sender writes its data before each operation and a receiver reads it afterwards. */
#include <mpi.h>
#include <stdatomic.h>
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
/* A cache line for each of two ranks that share memory. */
static atomic_long *lines;

static void share_lines(void) {
    MPI_Comm node;
    MPI_Win window;
    MPI_Aint bytes;
    int neighbours, unit;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node), MPI_Comm_size(node, &neighbours);
    if (neighbours != 2) return;
    MPI_Win_allocate_shared(4096, 1, MPI_INFO_NULL, node, &lines, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &lines);
    lines[32 * rank] = 0, MPI_Barrier(node);
}

static const char *placement(void) {
    enum { TRIPS = 500, FAR_NANOSECONDS = 300 };
    static long trip;
    if (!lines) return "";
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (long last = trip + TRIPS; trip < last;) {
        trip++;
        if (is_first) atomic_store_explicit(lines, trip, memory_order_release);
        while (atomic_load_explicit(lines + 32 * partner, memory_order_acquire) < trip) {}
        if (!is_first) atomic_store_explicit(lines + 32, trip, memory_order_release);
    }
    return (MPI_Wtime() - start) * 1e9 / TRIPS < FAR_NANOSECONDS ? "near:" : "far:";
}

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
    const char *before = placement();
    for (int done = 0, at; done < ROUNDS; done++) {
        double time = seconds(operation, words, repetitions);
        for (at = done; at > 0 && sorted[at - 1] > time; at--) sorted[at] = sorted[at - 1];
        sorted[at] = time;
    }
    if (!strcmp(placement(), before) && rank == 0)
        printf("%s%s/%ld %.3f\n", before, operation->name, bytes, sorted[ROUNDS / 2] * 1e6);
}

static void measure_all(const struct operation *operations, int count, int argc, char **argv) {
    if (size == 2) share_lines();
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
