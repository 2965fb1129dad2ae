/* Files: views, each kind of position, and external32. */
#include "check.h"

enum { WORDS = 1000 };

/* Merged writes: in several rounds, with runs that cross from one rank's stretch to the next, and gaps to keep. */
static void interleave(MPI_File file) {
    enum { RUN = 1001, RUNS = 5000 };
    int period = size * RUN + 3;
    unsigned char *bytes = malloc((size_t)period * RUNS);
    MPI_Datatype run, spaced;
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    memset(bytes, 255, (size_t)period * RUNS);
    MPI_File_write_at_all(file, 0, bytes, rank ? 0 : period * RUNS, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Type_contiguous(RUN, MPI_BYTE, &run), MPI_Type_create_resized(run, 0, period, &spaced), MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * RUN, MPI_BYTE, spaced, "native", MPI_INFO_NULL);
    fill(bytes, RUN * RUNS, rank);
    MPI_File_write_all(file, bytes, RUN * RUNS, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read(file, bytes, period * RUNS, MPI_BYTE, MPI_STATUS_IGNORE);
    for (int at = 0; at < period * RUNS; at++) {
        int writer = at % period / RUN, index = at / period * RUN + at % period % RUN;
        CHECK(bytes[at] == (writer < size ? (unsigned char)(index % 251 + writer) : 255));
    }
}

static void run(void) {
    const char *path = "/run/shared/files.dat";
    int ours[WORDS], *all = malloc((size * WORDS + 1) * sizeof *all), count;
    unsigned char bytes[4];
    MPI_Datatype spaced;
    MPI_File file;
    MPI_Offset position;
    MPI_Status status;
    for (int i = 0; i < WORDS; i++) ours[i] = i * size + rank;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);

    MPI_Type_create_resized(MPI_INT, 0, size * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, ours, WORDS, MPI_INT, &status);
    MPI_File_read_at(file, 0, all, WORDS, MPI_INT, &status);
    CHECK(!memcmp(all, ours, sizeof ours));
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read(file, all, size * WORDS + 1, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == size * WORDS);
    for (int i = 0; i < count; i++) CHECK(all[i] == i);

    MPI_Barrier(WORLD);
    interleave(file);
    MPI_File_set_size(file, 0);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, &status);
    MPI_File_write_shared(file, &size, 1, MPI_INT, &status);
    MPI_File_sync(file);
    MPI_File_get_position_shared(file, &position);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, next * 4, bytes, 4, MPI_BYTE, &status);
    CHECK(position == 2 * size && bytes[0] == 0 && bytes[3] == next);
    MPI_File_close(&file);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    FAILS(MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
}
