/* The data and procedures that Fortran has and C has not. */
#include <stdio.h>

#include "binding.h"

/* `cargo xtask dist` writes the fingerprints here. */
__attribute__((used, section(".note.lockstep"), aligned(4))) static const struct {
    uint32_t name_size, content_size, type;
    char name[12], content[NOTE_SIZE - 24];
} note = {9, NOTE_SIZE - 24, 1, "Lockstep"};

/* A linker warns if a program asks for more alignment than this, as one built for AVX-512 asks for 64. */
#define COMMON __attribute__((aligned(64)))
COMMON struct first_block mpipriv1_;
COMMON struct second_block mpipriv2_;
COMMON struct character_block mpiprivc_;
COMMON int unweighted, weights_empty, automatic;

__attribute__((constructor)) static void tell_c(void)
{
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpipriv2_.statuses_ignore;
    MPI_F08_STATUS_IGNORE = (MPI_F08_status *)&mpipriv1_.status_ignore;
    MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)&mpipriv2_.statuses_ignore;
}

void *allocate(size_t size)
{
    void *block = malloc(size ? size : 1);
    if (!block) {
        fprintf(stderr, "error: there is no memory for a %zu-byte copy of a Fortran argument\n", size);
        PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
    }
    return block;
}

MPI_Aint *c_addresses(const int *integers, int count)
{
    MPI_Aint *addresses = allocate((count > 0 ? count : 0) * sizeof *addresses);
    for (int at = 0; at < count; at++) addresses[at] = integers[at];
    return addresses;
}

#define PROCEDURE(name, upper, parameters, ...) \
    void name##_ parameters { __VA_ARGS__ } \
    ALIAS(p##name##_, name##_) SPELLINGS(name, upper)

#define CALLBACKS(prefix, upper, value) \
    PROCEDURE(prefix##dup_fn, upper "DUP_FN", \
              (int *object, int *key, value *state, value *in, value *out, int *flag, int *ierror), \
              *out = *in; *flag = true; RETURN(MPI_SUCCESS);) \
    PROCEDURE(prefix##null_copy_fn, upper "NULL_COPY_FN", \
              (int *object, int *key, value *state, value *in, value *out, int *flag, int *ierror), \
              *flag = false; RETURN(MPI_SUCCESS);) \
    PROCEDURE(prefix##null_delete_fn, upper "NULL_DELETE_FN", \
              (int *object, int *key, value *in, value *state, int *ierror), RETURN(MPI_SUCCESS);)

CALLBACKS(mpi_, "MPI_", int)
CALLBACKS(mpi_comm_, "MPI_COMM_", MPI_Aint)
CALLBACKS(mpi_type_, "MPI_TYPE_", MPI_Aint)
CALLBACKS(mpi_win_, "MPI_WIN_", MPI_Aint)

/* Only its address is used. */
PROCEDURE(mpi_conversion_fn_null, "MPI_CONVERSION_FN_NULL", (void))
SYNONYM(mpi_conversion_fn_null_c, mpi_conversion_fn_null)

/* Its whole effect is that the caller's compiler cannot see into it. */
PROCEDURE(mpi_f_sync_reg, "MPI_F_SYNC_REG", (void *buf))
SYNONYM(mpi_f_sync_reg_f08ts, mpi_f_sync_reg)

void lockstep_sizeof_(const struct descriptor *x, int *size, int *ierror)
{
    *size = x->element_size;
    RETURN(MPI_SUCCESS);
}

/* MPICH's module has an MPI_SIZEOF for each type, under names that changed after version 4.0. */
#define SIZEOF(type, bytes) \
    void __mpi_sizeofs_MOD_mpi_sizeof_##type(void *x, int *size, int *ierror) { *size = bytes; RETURN(MPI_SUCCESS); } \
    ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##type##v, __mpi_sizeofs_MOD_mpi_sizeof_##type)
SIZEOF(ch, 1) SIZEOF(i, 4) SIZEOF(l, 4) SIZEOF(r, 4) SIZEOF(d, 8) SIZEOF(cx, 8)
SIZEOF(ch1, 1) SIZEOF(i1, 1) SIZEOF(i2, 2) SIZEOF(i4, 4) SIZEOF(i8, 8) SIZEOF(l4, 4)
SIZEOF(r4, 4) SIZEOF(r8, 8) SIZEOF(cx8, 8) SIZEOF(cx16, 16)

DERIVED_TYPE(status, MPI_Status, 0)
