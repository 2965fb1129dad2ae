/* Each rank writes its working folder, its arguments and the variable REPORTED to `report.RANK` in that
 * folder, with a zero byte after each. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char name[32], folder[4096];
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(name, sizeof name, "report.%d", rank);
    FILE *report = fopen(name, "w");
    if (!report || !getcwd(folder, sizeof folder) || !getenv("REPORTED"))
        MPI_Abort(MPI_COMM_WORLD, 1);
    fprintf(report, "%s%c", folder, 0);
    for (int i = 1; i < argc; i++)
        fprintf(report, "%s%c", argv[i], 0);
    fprintf(report, "%s%c", getenv("REPORTED"), 0);
    fclose(report);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
