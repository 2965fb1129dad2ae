/* Each rank writes every size-th column of a dataset, plain and compressed, and reads all of it back. */
#include <assert.h>
#include <hdf5.h>
#include <string.h>

enum { ROWS = 300, COLUMNS = 120 };

int main(int argc, char **argv) {
    static int values[ROWS * COLUMNS];
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, size, length, count = 0;
    MPI_Init(&argc, &argv);
    MPI_Get_library_version(version, &length);
    assert(!strncmp(version, "Lockstep", 8));
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER), chunked = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    H5Pset_chunk(chunked, 2, (hsize_t[]){50, 50}), H5Pset_deflate(chunked, 1);

    for (int compressed = 0; compressed < 2; compressed++, count = 0) {
        hid_t file = H5Fcreate("slabs.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
        hid_t all = H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL);
        hid_t set = H5Dcreate(file, "x", H5T_NATIVE_INT, all, H5P_DEFAULT, compressed ? chunked : H5P_DEFAULT, H5P_DEFAULT);
        for (int at = rank; at < ROWS * COLUMNS; at += size) values[count++] = at;
        H5Sselect_hyperslab(all, H5S_SELECT_SET, (hsize_t[]){0, rank}, (hsize_t[]){1, size}, (hsize_t[]){ROWS, COLUMNS / size}, NULL);
        assert(H5Dwrite(set, H5T_NATIVE_INT, H5Screate_simple(1, (hsize_t[]){count}, NULL), all, transfer, values) >= 0);
        assert(H5Dclose(set) >= 0 && H5Fclose(file) >= 0);

        file = H5Fopen("slabs.h5", H5F_ACC_RDONLY, access), set = H5Dopen(file, "x", H5P_DEFAULT);
        assert(H5Dread(set, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, transfer, values) >= 0);
        for (int at = 0; at < ROWS * COLUMNS; at++) assert(values[at] == at);
        assert(H5Dclose(set) >= 0 && H5Fclose(file) >= 0);
    }
    return MPI_Finalize();
}
