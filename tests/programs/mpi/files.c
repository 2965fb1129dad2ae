/* Files: views, each kind of position, and external32. */
#include "check.h"

enum { WORDS = 1000 };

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
