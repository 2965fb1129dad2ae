/* MPI's common operations, with the arguments of timing.h. `operations idle` prints the KiB that a rank uses. */
#include "timing.h"

enum { STREAM = 32 };

static long *exposed;
static MPI_Win window;
static MPI_File file;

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

static const struct operation OPERATIONS[] = {
    {"ping_pong", ping_pong, 1}, {"stream", stream, 2 * STREAM}, {"swap", swap, 1}, {"swap_strided", swap_strided, 8},
    {"broadcast", broadcast, 2}, {"allreduce", allreduce, 2}, {"iallreduce", iallreduce, 2}, {"allgather", allgather, 16},
    {"alltoall", alltoall, 16}, {"put", put, 16}, {"write_all", write_all, 16},
    {"barrier", barrier, 0}, {"communicator", communicator, 0},
};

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
    prepare();
    if (argc > 1 && !strcmp(argv[1], "idle")) return report_memory(), MPI_Finalize();
    MPI_Win_allocate(ROOM / 16, sizeof(long), MPI_INFO_NULL, WORLD, &exposed, &window);
    open_file();
    measure_all(OPERATIONS, COUNT(OPERATIONS), argc, argv);
    MPI_Win_free(&window), MPI_File_close(&file);
    return MPI_Finalize();
}
