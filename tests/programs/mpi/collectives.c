/* Each collective, short and long, and the forms of one. */
#include "check.h"

static int value(int owner, int index) { return owner * 1000 + index % 997; }

static void movement(int n, int root) {
    int *own = malloc(n * sizeof *own + 1), *all = malloc(size * n * sizeof *all + 1);
    int *turned = malloc(size * n * sizeof *all + 1), counts[size], reversed[size];
    for (int r = 0; r < size; r++) counts[r] = n, reversed[r] = (size - 1 - r) * n;
    for (int i = 0; i < n; i++) own[i] = value(rank, i);

    MPI_Gatherv(own, n, MPI_INT, all, counts, reversed, MPI_INT, root, WORLD);
    for (int i = 0; rank == root && i < size * n; i++) CHECK(all[i] == value(size - 1 - i / n, i % n));
    MPI_Scatter(all, n, MPI_INT, own, n, MPI_INT, root, WORLD);
    for (int i = 0; i < n; i++) CHECK(own[i] == value(size - 1 - rank, i));
    MPI_Allgatherv(own, n, MPI_INT, all, counts, reversed, MPI_INT, WORLD);
    for (int i = 0; i < size * n; i++) CHECK(all[i] == value(i / n, i % n));
    MPI_Alltoall(all, n, MPI_INT, turned, n, MPI_INT, WORLD);
    for (int i = 0; i < size * n; i++) CHECK(turned[i] == value(rank, i % n));
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, turned, counts, reversed, MPI_INT, WORLD);
    for (int i = 0; i < size * n; i++) CHECK(turned[i] == value(size - 1 - i / n, i % n));
    MPI_Allgather(own, n, MPI_INT, all, n, MPI_INT, WORLD);
    CHECK(!memcmp(all, turned, size * n * sizeof *all));
    MPI_Bcast(own, n, MPI_INT, root, WORLD);
    for (int i = 0; i < n; i++) CHECK(own[i] == value(size - 1 - root, i));
    free(own), free(all), free(turned);
}

static double sum_below(int end, int index) { return 500.0 * end * (end - 1) + (double)end * (index % 997); }

static void reductions(int n, int root) {
    double *own = malloc(size * n * sizeof *own + 1), *result = malloc(size * n * sizeof *own + 1);
    for (int i = 0; i < size * n; i++) own[i] = result[i] = value(rank, i);
    MPI_Allreduce(MPI_IN_PLACE, result, size * n, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int i = 0; i < size * n; i++) CHECK(result[i] == sum_below(size, i));
    MPI_Reduce(own, result, n, MPI_DOUBLE, MPI_MAX, root, WORLD);
    for (int i = 0; rank == root && i < n; i++) CHECK(result[i] == value(size - 1, i));
    MPI_Reduce_scatter_block(own, result, n, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int i = 0; i < n; i++) CHECK(result[i] == sum_below(size, rank * n + i));
    MPI_Scan(own, result, n, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int i = 0; i < n; i++) CHECK(result[i] == sum_below(rank + 1, i));
    MPI_Exscan(own, result, n, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int i = 0; rank > 0 && i < n; i++) CHECK(result[i] == sum_below(rank, i));
    free(own), free(result);
}

#define REDUCES(type, datatype, op, own, expected)             \
    do {                                                       \
        type ours = (own), result;                             \
        MPI_Allreduce(&ours, &result, 1, datatype, op, WORLD); \
        CHECK(result == (type)(expected));                     \
    } while (0)

static void operators(void) {
    REDUCES(signed char, MPI_SIGNED_CHAR, MPI_MIN, -rank, 1 - size);
    REDUCES(unsigned short, MPI_UNSIGNED_SHORT, MPI_MAX, 40000 * (rank == 0) + 1, 40001);
    REDUCES(int, MPI_INT, MPI_LXOR, 5, size == 1 ? 5 : size % 2);
    REDUCES(long, MPI_LONG, MPI_PROD, 2, 1L << size);
    REDUCES(uint64_t, MPI_UINT64_T, MPI_BOR, 1ULL << (40 + rank), ((1ULL << size) - 1) << 40);
    REDUCES(unsigned char, MPI_BYTE, MPI_BAND, rank ? 255 : 254, 254);
    REDUCES(_Bool, MPI_C_BOOL, MPI_LAND, rank != size - 1, 0);
    REDUCES(float, MPI_FLOAT, MPI_SUM, 0.5, size / 2.0);
    REDUCES(double _Complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, rank ? 1 : 2 + 3i, 2 + 3i);
    struct { double value; int index; } pairs[2] = {{rank % 2, rank}, {-rank, rank}};
    MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(pairs[0].value == 0 && pairs[0].index == 0 && pairs[1].index == size - 1);
}

static void append_digits(void *left, void *right, int *count, MPI_Datatype *datatype) {
    long *a = left, *b = right, scale = 1;
    CHECK(*count == 1 && *datatype == MPI_LONG);
    while (scale <= *b) scale *= 10;
    *b += *a * scale;
}

static void forms(void) {
    long own, first, second, expected = 0;
    MPI_Op op;
    MPI_Request requests[2];
    for (int r = 0; r < size; r++) expected = expected * 10 + r + 1;
    MPI_Op_create(append_digits, 0, &op);
    MPI_Allreduce_init(&own, &first, 1, MPI_LONG, op, WORLD, MPI_INFO_NULL, requests);
    for (int round = 0; round < 3; round++) {
        own = rank + 1, first = second = 0;
        MPI_Ireduce(&own, &second, 1, MPI_LONG, op, size - 1, WORLD, requests + 1);
        MPI_Start(requests);
        MPI_Barrier(WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(first == expected && (rank < size - 1 || second == expected));
    }
    MPI_Request_free(requests);
    MPI_Op_free(&op);
}

static void run(void) {
    static const int counts[] = {0, 1, 7, 1000, 50001};
    for (int i = 0; i < COUNT(counts); i++) {
        movement(counts[i], i % size);
        reductions(counts[i], i % size);
    }
    operators();
    forms();
}
