/* Solves Poisson's equation on a grid, for a known answer. */
#include <assert.h>
#include <petscksp.h>
#include <string.h>

enum { SIDE = 60, POINTS = SIDE * SIDE };

int main(int argc, char **argv) {
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    Mat matrix;
    Vec known, found, right;
    KSP solver;
    PetscInt first, end;
    PetscReal error;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    MPI_Get_library_version(version, &(int){0});
    assert(!strncmp(version, "Lockstep", 8));
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, POINTS, POINTS, 5, NULL, 5, NULL, &matrix));
    PetscCall(MatGetOwnershipRange(matrix, &first, &end));
    for (PetscInt at = first; at < end; at++) {
        PetscInt near[] = {at, at % SIDE ? at - 1 : -1, (at + 1) % SIDE ? at + 1 : -1, at - SIDE, at + SIDE < POINTS ? at + SIDE : -1};
        PetscCall(MatSetValues(matrix, 1, &at, 5, near, (PetscScalar[]){4, -1, -1, -1, -1}, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatCreateVecs(matrix, &known, &right));
    PetscCall(VecDuplicate(known, &found));
    PetscCall(VecSetRandom(known, NULL));
    PetscCall(MatMult(matrix, known, right));

    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetTolerances(solver, 1e-11, 0, 1e5, 5000));
    PetscCall(KSPSetFromOptions(solver));
    PetscCall(KSPSolve(solver, right, found));
    PetscCall(VecAXPY(found, -1, known));
    PetscCall(VecNorm(found, NORM_INFINITY, &error));
    assert(error < 1e-6);
    return PetscFinalize();
}
