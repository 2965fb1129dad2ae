/* Messages whose lengths fit neither 31 nor 32 bits. One block is sent over and over, to spare memory. */
#include "check.h"

enum { BLOCK = 251 * 4096 };

static void run(void) {
    static const MPI_Count lengths[] = {(1LL << 31) + 100, (1LL << 32) + 1};
    static unsigned char block[BLOCK];
    fill(block, BLOCK, 1);
    for (int i = 0; i < COUNT(lengths); i++) {
        MPI_Count bytes = lengths[i], count;
        if (rank == 0) {
            MPI_Datatype types[2] = {MPI_DATATYPE_NULL, MPI_BYTE}, whole;
            MPI_Type_create_hvector_c(bytes / BLOCK, BLOCK, 0, MPI_BYTE, types);
            MPI_Type_create_struct_c(2, (MPI_Count[]){1, bytes % BLOCK}, (MPI_Count[]){0, 0}, types, &whole);
            MPI_Type_commit(&whole);
            MPI_Send(block, 1, whole, 1, 0, WORLD);
        } else {
            unsigned char *all = malloc(bytes);
            MPI_Status status;
            MPI_Recv_c(all, bytes, MPI_BYTE, 0, 0, WORLD, &status);
            MPI_Get_count_c(&status, MPI_BYTE, &count);
            CHECK(count == bytes);
            for (MPI_Count at = 0; at < bytes; at += BLOCK) CHECK(!memcmp(all + at, block, bytes - at < BLOCK ? bytes - at : BLOCK));
            free(all);
        }
    }
}
