/* Reduces integers and doubles, short and long, and checks every element on every rank.
 * Rank 0 prints each rank's architecture, and then `ok`. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(__aarch64__)
static const char arch[8] = "aarch64";
#else
static const char arch[8] = "x86_64";
#endif

static void expect(int holds, const char *what, int index)
{
    if (!holds) {
        fprintf(stderr, "wrong %s at element %d\n", what, index);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    enum { MOST = 100003 };
    static int64_t integers[MOST], sums[MOST];
    static double reals[MOST], maxima[MOST];
    static const int counts[] = {1, 7, 1000, MOST};
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    for (int round = 0; round < 4; round++) {
        int count = counts[round];
        for (int i = 0; i < count; i++) {
            integers[i] = ((int64_t)(rank + 1) << 33) - i;
            reals[i] = (rank + i) % size + 0.25 * i;
        }
        MPI_Allreduce(integers, sums, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
        MPI_Allreduce(reals, maxima, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        for (int i = 0; i < count; i++) {
            expect(sums[i] == ((int64_t)size * (size + 1) << 32) - (int64_t)size * i, "sum", i);
            expect(maxima[i] == size - 1 + 0.25 * i, "maximum", i);
        }
    }

    char(*arches)[8] = malloc(8 * (size_t)size);
    MPI_Gather(arch, 8, MPI_CHAR, arches, 8, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0) {
        for (int i = 0; i < size; i++)
            printf("%s%c", arches[i], i + 1 < size ? ' ' : '\n');
        puts("ok");
    }
    return 0;
}
