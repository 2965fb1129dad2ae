/* operations [NAME [LARGEST]] prints `NAME/BYTES MICROSECONDS` for each operation and size. `operations idle` prints
 * the KiB that a rank uses.
 *
 * As in an application, a sender writes its data before each operation and a receiver reads it afterwards. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { STREAM = 32, ROUNDS = 5, ROOM = 64 << 20 };
static const long SIZES[] = {8, 104, 1504, 24000, 200000, 3000000, ROOM};

static int rank, size, partner, is_first;
static long *ours, *theirs, *exposed, step;
static MPI_Win window;
static MPI_File file;

static void write_lines(long words) {
    for (long at = 0; at < words; at += 8) ours[at] = step;
}

static void read_lines(const long *data, long words, long expected) {
    long wrong = 0;
    for (long at = 0; at < words; at += 8) wrong |= data[at] ^ expected;
    if (wrong) fputs("a wrong result\n", stderr), MPI_Abort(WORLD, 1);
}

/* Blocks start on a line, so that each one's first word is written and read. */
static long padded(long words) {
    return (words + 7) / 8 * 8;
}

static void ping_pong(long words) {
    for (int turn = 0; turn < 2; turn++)
        if (turn != is_first) write_lines(words), MPI_Send(ours, words, MPI_LONG, partner, 0, WORLD);
        else MPI_Recv(theirs, words, MPI_LONG, partner, 0, WORLD, MPI_STATUS_IGNORE), read_lines(theirs, words, step);
}

static void stream(long words) {
    MPI_Request requests[STREAM];
    long gap = padded(words);
    if (is_first) write_lines(STREAM * gap);
    for (int i = 0; i < STREAM; i++)
        if (is_first) MPI_Isend(ours + i * gap, words, MPI_LONG, partner, i, WORLD, requests + i);
        else MPI_Irecv(theirs + i * gap, words, MPI_LONG, partner, i, WORLD, requests + i);
    MPI_Waitall(STREAM, requests, (MPI_Status[STREAM]){0});
    if (!is_first) read_lines(theirs, STREAM * gap, step);
    MPI_Barrier(WORLD);
}

static void swap_as(MPI_Datatype type, long count, long words) {
    write_lines(words);
    MPI_Sendrecv(ours, count, type, partner, 0, theirs, count, type, partner, 0, WORLD, MPI_STATUS_IGNORE);
    read_lines(theirs, words, step);
}

static void swap(long words) {
    swap_as(MPI_LONG, words, words);
}

static void swap_strided(long words) {
    MPI_Datatype pairs;
    MPI_Type_vector((words + 1) / 2, 2, 8, MPI_LONG, &pairs), MPI_Type_commit(&pairs);
    swap_as(pairs, 1, (words + 1) / 2 * 8);
    MPI_Type_free(&pairs);
}

static void broadcast(long words) {
    int root = step % size;
    if (rank == root) write_lines(words);
    MPI_Bcast(rank == root ? ours : theirs, words, MPI_LONG, root, WORLD);
    if (rank != root) read_lines(theirs, words, step);
}

static void allreduce(long words) {
    write_lines(words);
    MPI_Allreduce(ours, theirs, words, MPI_LONG, MPI_SUM, WORLD);
    read_lines(theirs, words, step * size);
}

static void iallreduce(long words) {
    MPI_Request request;
    write_lines(words);
    MPI_Iallreduce(ours, theirs, words, MPI_LONG, MPI_SUM, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    read_lines(theirs, words, step * size);
}

static void allgather(long words) {
    write_lines(words);
    MPI_Allgather(ours, words, MPI_LONG, theirs, words, MPI_LONG, WORLD);
    for (int from = 0; from < size; from++) read_lines(theirs + from * words, words, step);
}

static void alltoall(long words) {
    for (int to = 0; to < size; to++)
        for (long at = 0; at < words; at += 8) ours[to * words + at] = step;
    MPI_Alltoall(ours, words, MPI_LONG, theirs, words, MPI_LONG, WORLD);
    for (int from = 0; from < size; from++) read_lines(theirs + from * words, words, step);
}

static void put(long words) {
    write_lines(words);
    MPI_Win_fence(0, window), MPI_Put(ours, words, MPI_LONG, partner, 0, words, MPI_LONG, window), MPI_Win_fence(0, window);
    read_lines(exposed, words, step);
}

/* The ranks' runs of 64 bytes alternate in the file. */
static void write_all(long words) {
    write_lines(words);
    MPI_File_write_at_all(file, 0, ours, words, MPI_LONG, MPI_STATUS_IGNORE);
}

static void open_file(void) {
    MPI_Datatype run, spaced;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "operations.dat", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_Type_contiguous(8, MPI_LONG, &run), MPI_Type_create_resized(run, 0, 64 * size, &spaced), MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 64 * rank, MPI_LONG, spaced, "native", MPI_INFO_NULL);
}

static void barrier(long unused) {
    MPI_Barrier(WORLD);
}

static void communicator(long unused) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy), MPI_Comm_free(&copy);
}

static const struct operation {
    const char *name;
    void (*run)(long);
    /* How many times its size it needs; 0 if it has no size. */
    int room;
} OPERATIONS[] = {
    {"ping_pong", ping_pong, 1}, {"stream", stream, 2 * STREAM}, {"swap", swap, 1}, {"swap_strided", swap_strided, 8},
    {"broadcast", broadcast, 2}, {"allreduce", allreduce, 2}, {"iallreduce", iallreduce, 2}, {"allgather", allgather, 16},
    {"alltoall", alltoall, 16}, {"put", put, 16}, {"write_all", write_all, 16},
    {"barrier", barrier, 0}, {"communicator", communicator, 0},
};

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

/* Shared pages are divided among their users. */
static void report_memory(void) {
    char line[256];
    long own = 0, all;
    MPI_Barrier(WORLD);
    for (FILE *maps = fopen("/proc/self/smaps_rollup", "r"); fgets(line, sizeof line, maps);) sscanf(line, "Pss: %ld", &own);
    MPI_Allreduce(&own, &all, 1, MPI_LONG, MPI_SUM, WORLD);
    if (rank == 0) printf("idle/%d %ld\n", size, all / size);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    if (argc > 1 && !strcmp(argv[1], "idle")) return report_memory(), MPI_Finalize();
    is_first = rank % 2 == 0, partner = rank ^ 1;
    ours = calloc(1, ROOM), theirs = calloc(1, ROOM);
    MPI_Win_allocate(ROOM / 16, sizeof(long), MPI_INFO_NULL, WORLD, &exposed, &window);
    open_file();
    for (const struct operation *it = OPERATIONS; it < OPERATIONS + COUNT(OPERATIONS); it++) {
        if (argc > 1 && !strstr(it->name, argv[1])) continue;
        if (!it->room) measure(it, 0);
        for (const long *bytes = SIZES; it->room && bytes < SIZES + COUNT(SIZES); bytes++)
            if (*bytes * it->room <= ROOM && (argc < 3 || *bytes <= atol(argv[2]))) measure(it, *bytes);
    }
    MPI_Win_free(&window), MPI_File_close(&file);
    return MPI_Finalize();
}
