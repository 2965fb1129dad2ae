/* Derived datatypes on either side of a message, and packing. */
#include <stddef.h>

#include "check.h"

enum { SIDE = 300 };

static void transpose(void) {
    static double rows[SIDE][SIDE], columns[SIDE][SIDE];
    MPI_Datatype column, step;
    MPI_Type_vector(SIDE, 1, SIDE, MPI_DOUBLE, &column);
    MPI_Type_create_resized(column, 0, sizeof(double), &step);
    MPI_Type_free(&column);
    MPI_Type_commit(&step);
    for (int i = 0; i < SIDE * SIDE; i++) rows[i / SIDE][i % SIDE] = i + rank;
    MPI_Sendrecv(rows, SIDE * SIDE, MPI_DOUBLE, next, 0, columns, SIDE, step, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < SIDE * SIDE; i++) CHECK(columns[i % SIDE][i / SIDE] == i + previous);
    MPI_Sendrecv(columns, SIDE, step, previous, 0, rows, SIDE, step, next, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < SIDE * SIDE; i++) CHECK(rows[i % SIDE][i / SIDE] == i + rank);
    MPI_Type_free(&step);
}

static void structs(void) {
    typedef struct { double mass; short kind[3]; char name; } Particle;
    Particle ours[2] = {{1.5, {1, 2, rank}, 'a'}, {2.5, {4, 5, 6}, 'b'}}, theirs[3];
    int lengths[] = {1, 3, 1}, count, integers, addresses, datatypes, combiner;
    MPI_Aint offsets[] = {offsetof(Particle, mass), offsetof(Particle, kind), offsetof(Particle, name)}, lb, extent;
    MPI_Datatype types[] = {MPI_DOUBLE, MPI_SHORT, MPI_CHAR}, particle;
    MPI_Status status;
    MPI_Type_create_struct(3, lengths, offsets, types, &particle);
    MPI_Type_commit(&particle);
    MPI_Type_get_extent(particle, &lb, &extent);
    MPI_Type_get_envelope(particle, &integers, &addresses, &datatypes, &combiner);
    CHECK(extent == sizeof(Particle) && combiner == MPI_COMBINER_STRUCT && integers == 4 && addresses == 3);
    MPI_Sendrecv(ours, 2, particle, next, 0, theirs, 3, particle, previous, 0, WORLD, &status);
    MPI_Get_elements(&status, particle, &count);
    CHECK(count == 10 && theirs[0].kind[2] == previous && theirs[1].mass == 2.5 && theirs[1].name == 'b');
    MPI_Type_free(&particle);
}

static void arrays(void) {
    int grid[5][7], packed[35], position = 0, sizes[] = {5, 7}, processes[] = {2, 2}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
    int distributions[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, expected[] = {23, 24, 27, 30, 31, 34};
    MPI_Datatype part;
    for (int i = 0; i < 35; i++) grid[i / 7][i % 7] = i;
    MPI_Type_create_darray(4, 3, 2, sizes, distributions, blocks, processes, MPI_ORDER_C, MPI_INT, &part);
    MPI_Type_commit(&part);
    MPI_Pack(grid, 1, part, packed, sizeof packed, &position, WORLD);
    CHECK(position == sizeof expected && !memcmp(packed, expected, sizeof expected));
    MPI_Type_free(&part);
}

/* Converted through external32, long double crosses architectures. Sent as it is, it must arrive right or fail. */
static void long_double(void) {
    long double third = 1 / 3.0L, value = rank ? 0 : third;
    char packed[16];
    MPI_Aint position = 0;
    MPI_Pack_external("external32", &value, 1, MPI_LONG_DOUBLE, packed, sizeof packed, &position);
    MPI_Bcast(packed, sizeof packed, MPI_BYTE, 0, WORLD);
    position = 0;
    MPI_Unpack_external("external32", packed, sizeof packed, &position, &value, 1, MPI_LONG_DOUBLE);
    CHECK(value - third < 1e-18L && third - value < 1e-18L);

    int digits[2] = {__LDBL_MANT_DIG__, -__LDBL_MANT_DIG__};
    MPI_Allreduce(MPI_IN_PLACE, digits, 2, MPI_INT, MPI_MAX, WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    value = 1 + 0x1p-55L;
    FAILS(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD), digits[0] == -digits[1] ? MPI_SUCCESS : MPI_ERR_TYPE);
    CHECK(digits[0] != -digits[1] || value == size * (1 + 0x1p-55L));
}

static void run(void) {
    transpose();
    structs();
    arrays();
    long_double();
}
