/* What the generated Fortran entry points are made of. They convert arguments and call the C interface.
 *
 * Handles, statuses and LOGICALs have the same bits in both languages, so most arguments pass untouched. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "mpi.h"

#define LINK(alias, name) __asm__(".weak " alias "\n.set " alias ", " name);
#define ALIAS(alias, name) LINK(#alias, #name)

/* Another Fortran name for an entry point, and for its profiling form. */
#define SYNONYM(synonym, name) ALIAS(synonym##_, name##_) ALIAS(p##synonym##_, p##name##_)

/* The symbols of compilers that do not add exactly one underscore. */
#define SPELLINGS(name, upper) \
    ALIAS(name, name##_) ALIAS(name##__, name##_) LINK(upper, #name "_") \
    ALIAS(p##name, p##name##_) ALIAS(p##name##__, p##name##_) LINK("P" upper, "p" #name "_")

/* mpi_x_ calls MPI_x, and pmpi_x_ calls PMPI_x. So a profiler sees a call once, whichever language's names it wraps. */
#define BINDING(type, name, target, parameters, ...) \
    type p##name##_ parameters { __auto_type call = P##target; __VA_ARGS__ } \
    __attribute__((weak)) type name##_ parameters { __auto_type call = target; __VA_ARGS__ }

/* In mpi_f08, ierror is optional. */
#define RETURN(code) if (ierror) *ierror = code

/* Constants such as MPI_IN_PLACE are variables in these common blocks, and are known by their addresses. */
extern struct first_block { int bottom, in_place; MPI_Status status_ignore; } mpipriv1_;
extern struct second_block { MPI_Status statuses_ignore; int errcodes_ignore; } mpipriv2_;
extern struct character_block { char argvs_null, argv_null; } mpiprivc_;
extern int unweighted __asm__("mpifcmb5_"), weights_empty __asm__("mpifcmb9_"), automatic __asm__("mpifcmba_");

static inline void *c_buffer(void *buffer)
{
    if (buffer == &mpipriv1_.in_place) return MPI_IN_PLACE;
    return buffer == &mpipriv1_.bottom ? MPI_BOTTOM : buffer;
}

static inline void *c_place(void *place)
{
    return place == &automatic ? MPI_BUFFER_AUTOMATIC : c_buffer(place);
}

static inline void *fortran_place(void *place)
{
    return place == MPI_BUFFER_AUTOMATIC ? &automatic : place;
}

static inline MPI_Status *c_status(MPI_Status *status)
{
    return status == &mpipriv1_.status_ignore || status == &mpipriv2_.statuses_ignore ? MPI_STATUS_IGNORE : status;
}

static inline int *c_weights(int *weights)
{
    return weights == &unweighted ? MPI_UNWEIGHTED : weights == &weights_empty ? MPI_WEIGHTS_EMPTY : weights;
}

static inline int *c_errcodes(int *errcodes)
{
    return errcodes == &mpipriv2_.errcodes_ignore ? MPI_ERRCODES_IGNORE : errcodes;
}

/* Fortran's predefined keys are one more than C's, which are odd and above all others. */
static inline int c_key(int key)
{
    return key > MPI_TAG_UB ? (key - 1) | 1 : key;
}

/* Fortran counts from 1. */
static inline void fortran_indices(int *indices, int count)
{
    for (int at = 0; at < count; at++) indices[at] += indices[at] != MPI_UNDEFINED;
}

static inline bool is_root(int root, MPI_Comm comm)
{
    int rank;
    return comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

void mpi_conversion_fn_null_(void);

static inline void *c_conversion(void *function)
{
    return function == (void *)mpi_conversion_fn_null_ ? NULL : function;
}

/* Memory that is freed at the end of its block. */
#define OWNED __attribute__((cleanup(release))) void *

static inline void release(void **owned)
{
    free(*owned);
}

/* Ends the job if there is no memory. */
void *allocate(size_t size);

MPI_Aint *c_addresses(const int *integers, int count);

/* text.c. Fortran pads strings with blanks, and passes their lengths after all other arguments. */

/* Room for any string that a call returns. */
typedef char returned_text[MPI_MAX_LIBRARY_VERSION_STRING];

char *c_name(const char *text, size_t length);
char *c_text(const char *text, size_t length);
char **c_commands(const char *commands, size_t length, int count);
char **c_argv(const char *argv, size_t length);
char ***c_argvs(const char *argvs, size_t length, int count);
void expect_text(returned_text returned);
void fortran_text(char *text, size_t length, const returned_text returned);

/* section.c. mpi_f08 passes a buffer as a descriptor, which may describe an array section with gaps. */

/* As gfortran has laid it out since version 8. */
struct descriptor {
    char *base;
    ptrdiff_t offset;
    size_t element_size;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span;
    struct { ptrdiff_t stride, lower, upper; } dimensions[];
};

/* How a call uses a buffer. */
enum use {
    WRITTEN = 1,
    /* The count and the datatype describe this buffer alone, so others may stand in for them. */
    TYPED = 2,
    /* The library keeps the address, and no request says for how long, so a copy will not do. */
    KEPT = 4,
    /* Only the first element matters. */
    FIRST = 8,
};

/* What the C interface gets in place of a buffer, its count and its datatype. */
struct section {
    void *address;
    MPI_Count count;
    MPI_Datatype datatype;
    bool is_retyped;
    struct copy *copy;
};

const char *open_gaps(struct section *section, const struct descriptor *array, enum use use);
void close_gaps(struct section *section, MPI_Request *request);

/* Gives a reason if the call cannot take this section. */
static inline void open_section(struct section *section, const struct descriptor *array, enum use use,
                                MPI_Count count, MPI_Datatype datatype, const char **refusal)
{
    *section = (struct section){c_buffer(array->base), count, datatype, false, NULL};
    bool is_plain = array->rank == 0 || use & FIRST ||
        (array->rank == 1 && array->dimensions[0].stride == 1 && array->span == (ptrdiff_t)array->element_size);
    if (!is_plain && !*refusal) *refusal = open_gaps(section, array, use);
}

/* With a request, the call has only begun to use the section. */
static inline void close_section(struct section *section, MPI_Request *request)
{
    if (section->is_retyped || section->copy) close_gaps(section, request);
}

/* What a Fortran compiler would have made of the modules' derived types. */

/* gfortran's description of a type, which a program needs to pass a value as CLASS(*). */
struct type_table {
    int hash;
    size_t size;
    void *parent, *initial;
    void (*copy)(const void *from, void *to);
    void *finalize, *deallocate;
};

/* Each also has the name that it has in MPICH's module. */
#define DERIVED_TYPE(name, type, hash) \
    static void copy_##name(const void *from, void *to) { *(type *)to = *(const type *)from; } \
    type __lockstep_mpi_types_MOD___def_init_lockstep_mpi_types_Mpi_##name; \
    struct type_table __lockstep_mpi_types_MOD___vtab_lockstep_mpi_types_Mpi_##name = { \
        hash, sizeof(type), NULL, &__lockstep_mpi_types_MOD___def_init_lockstep_mpi_types_Mpi_##name, copy_##name}; \
    ALIAS(__mpi_constants_MOD___vtab_mpi_constants_Mpi_##name, \
          __lockstep_mpi_types_MOD___vtab_lockstep_mpi_types_Mpi_##name)

#define HANDLE_TYPE(name, hash) \
    DERIVED_TYPE(name, int, hash) \
    int lockstep_##name##_eq_(const int *left, const int *right) { return *left == *right; } \
    int lockstep_##name##_ne_(const int *left, const int *right) { return *left != *right; } \
    ALIAS(__mpi_constants_MOD_##name##eq, lockstep_##name##_eq_) \
    ALIAS(__mpi_constants_MOD_##name##neq, lockstep_##name##_ne_)
