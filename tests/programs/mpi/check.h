/* What every test program shares. A program defines run(), and fails by CHECK. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define CHECK(condition)                                                                     \
    do {                                                                                     \
        if (!(condition)) {                                                                  \
            fprintf(stderr, "%s:%d: rank %d: %s\n", __FILE__, __LINE__, rank, #condition);   \
            MPI_Abort(WORLD, 1);                                                             \
        }                                                                                    \
    } while (0)

/* The call's error handler must be MPI_ERRORS_RETURN. */
#define FAILS(call, expected)          \
    do {                               \
        int class;                     \
        MPI_Error_class(call, &class); \
        CHECK(class == (expected));    \
    } while (0)

#ifndef THREAD_LEVEL
#define THREAD_LEVEL MPI_THREAD_SINGLE
#endif

static int rank, size, next, previous;
static const char *argument;

static void run(void);

static inline void fill(unsigned char *bytes, size_t count, unsigned seed) {
    for (size_t i = 0; i < count; i++) bytes[i] = i % 251 + seed;
}

static inline int is_filled(const unsigned char *bytes, size_t count, unsigned seed) {
    for (size_t i = 0; i < count; i++)
        if (bytes[i] != (unsigned char)(i % 251 + seed)) return 0;
    return 1;
}

/* A field of /proc/self/status, in KiB. */
static inline long memory(const char *field) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) kib = atol(line + strlen(field) + 1);
    fclose(status);
    return kib;
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, THREAD_LEVEL, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(provided == THREAD_LEVEL);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    argument = argc > 1 ? argv[1] : "";
    run();
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
