#include <mpi.h>
#include <stdio.h>
#include <zlib.h>

#define GREETING "unpatched"

int main(void) {
    int one = 1, ranks;
    MPI_Init(NULL, NULL);
    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    unsigned long checksum = CHECKSUM ? crc32(0, (const Bytef *)"123456789", 9) : 0;
    printf("%s, %s: %d ranks, checksum %lx\n", GREETING, NOTE, ranks, checksum);
    return MPI_Finalize();
}
