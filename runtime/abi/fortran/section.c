/* Array sections with gaps. A call must act as if the section's elements lay side by side.
 *
 * Where it can, the call gets a datatype that skips the gaps. Otherwise it gets a copy without them. */
#include <string.h>

#include "binding.h"

enum { MAX_RANK = 15, MAX_SPAN = 1 << 20, CHARACTER = 6 };
enum step { BEGIN, END, RELEASE };

int PMPIR_F_Stage(MPI_Request request, void (*stage)(void *copy, int step), void *copy);

/* Runs of `run` bytes, in a grid of `rank` dimensions, of which the first varies fastest. */
struct shape {
    char *base;
    size_t run, size;
    int rank;
    ptrdiff_t extents[MAX_RANK], strides[MAX_RANK];
};

struct copy {
    struct shape shape;
    /* What `bytes` held before the call, if the call may write. */
    char *before;
    _Alignas(16) char bytes[];
};

/* The span is the bytes in a stride of 1. It exceeds an element only in a pointer to one component of each
 * element of an array. But in an array that `a = reshape(...)` or the like has allocated, every gfortran but 12
 * leaves it as it found it on the stack. So a span that no derived type would have is ignored. */
static bool has_span(const struct descriptor *array)
{
    ptrdiff_t size = array->element_size;
    ptrdiff_t alignment = size % 4 || array->type == CHARACTER ? 1 : size % 16 ? 4 : 8;
    return array->span > size && array->span <= MAX_SPAN && array->span % alignment == 0;
}

/* It is in the program if gfortran 12 compiled mpi_f08. */
extern int lockstep_sound_spans_ __attribute__((weak));

/* Its rank is 0 if the array has no gaps. */
static struct shape shape_of(const struct descriptor *array)
{
    struct shape shape = {array->base, array->element_size, array->element_size, 0};
    ptrdiff_t unit = has_span(array) ? array->span : (ptrdiff_t)array->element_size;
    for (int at = 0; at < array->rank; at++) {
        ptrdiff_t extent = array->dimensions[at].upper - array->dimensions[at].lower + 1;
        ptrdiff_t stride = array->dimensions[at].stride * unit;
        /* It is empty, or of assumed size. */
        if (extent <= 0 || !shape.run) return (struct shape){0};
        shape.size *= extent;
        if (extent == 1) continue;
        if (!shape.rank && stride == (ptrdiff_t)shape.run) {
            shape.run *= extent;
        } else {
            shape.extents[shape.rank] = extent;
            shape.strides[shape.rank++] = stride;
        }
    }
    return shape;
}

/* A new datatype for the first `count` items of a block of `rank` dimensions, which holds `held` in all. */
static int skipping(const struct shape *shape, int rank, MPI_Count held, MPI_Count count, MPI_Datatype item,
                    MPI_Datatype *made)
{
    if (!rank) return PMPI_Type_contiguous_c(count, item, made);
    MPI_Count in_slice = held / shape->extents[rank - 1], slices = count / in_slice, rest = count % in_slice;
    MPI_Count stride = shape->strides[rank - 1];
    MPI_Datatype slice, parts[2];
    int code = skipping(shape, rank - 1, in_slice, in_slice, item, &slice);
    if (code) return code;
    code = PMPI_Type_create_hvector_c(slices, 1, stride, slice, rest ? &parts[0] : made);
    PMPI_Type_free(&slice);
    if (code || !rest) return code;
    code = skipping(shape, rank - 1, in_slice, rest, item, &parts[1]);
    if (!code) {
        code = PMPI_Type_create_struct_c(2, (MPI_Count[]){1, 1}, (MPI_Count[]){0, slices * stride}, parts, made);
        PMPI_Type_free(&parts[1]);
    }
    PMPI_Type_free(&parts[0]);
    return code;
}

/* Only bytes that the call changed go back: the rest may be another call's buffer by now. */
static void give_back(char *to, const char *now, const char *before, size_t size)
{
    for (size_t at = 0; at < size; at++)
        if (now[at] != before[at]) to[at] = now[at];
}

static void transfer(struct copy *copy, enum step step)
{
    const struct shape *shape = &copy->shape;
    ptrdiff_t position[MAX_RANK] = {0};
    char *run = shape->base;
    for (size_t done = 0; done < shape->size; done += shape->run) {
        if (step == BEGIN) memcpy(copy->bytes + done, run, shape->run);
        else give_back(run, copy->bytes + done, copy->before + done, shape->run);
        for (int at = 0; at < shape->rank; at++) {
            run += shape->strides[at];
            if (++position[at] < shape->extents[at]) break;
            run -= shape->strides[at] * shape->extents[at];
            position[at] = 0;
        }
    }
}

static void stage(void *state, int step)
{
    struct copy *copy = state;
    if (step == RELEASE) free(copy);
    else if (step == BEGIN || copy->before) transfer(copy, step);
    if (step == BEGIN && copy->before) memcpy(copy->before, copy->bytes, copy->shape.size);
}

const char *open_gaps(struct section *section, const struct descriptor *array, enum use use)
{
    /* Programs pass unallocated arrays for buffers that only the root uses. */
    if (!array->base) return NULL;
    struct shape shape = shape_of(array);
    if (!shape.rank) return NULL;
    if (has_span(array) && !&lockstep_sound_spans_)
        return "this version of gfortran does not say whether the array has gaps; if it is a pointer to a component, "
               "pass a copy, and if an assignment allocated it, ALLOCATE it first";
    if (use & TYPED) {
        /* The call itself complains of these. */
        if (section->count <= 0 || section->datatype == MPI_DATATYPE_NULL) return NULL;
        MPI_Count lower, extent, first, length, reach;
        if (PMPI_Type_get_extent_c(section->datatype, &lower, &extent) ||
            PMPI_Type_get_true_extent_c(section->datatype, &first, &length) || !length)
            return NULL;
        if (__builtin_mul_overflow(section->count - 1, extent, &reach) || first + (reach < 0 ? reach : 0) < 0 ||
            (reach > 0 ? reach : 0) > (MPI_Count)shape.size - first - length)
            return "the count and datatype reach outside the array section; lower the count";
        if (first + length <= extent && shape.run % extent == 0) {
            section->is_retyped = !skipping(&shape, shape.rank, shape.size / extent, section->count,
                                            section->datatype, &section->datatype);
            section->count = 1;
            bool is_made = section->is_retyped && !PMPI_Type_commit(&section->datatype);
            return is_made ? NULL : "no datatype could be made for the array section";
        }
    }
    if (use & KEPT)
        return use & TYPED
            ? "items of the datatype cross the gaps of the array section; pass a contiguous array"
            : "the array section has gaps, and this call needs a contiguous array";
    struct copy *copy = section->copy = allocate(sizeof *copy + shape.size * (use & WRITTEN ? 2 : 1));
    *copy = (struct copy){shape, use & WRITTEN ? copy->bytes + shape.size : NULL};
    stage(copy, BEGIN);
    section->address = copy->bytes;
    return NULL;
}

void close_gaps(struct section *section, MPI_Request *request)
{
    if (section->is_retyped) {
        PMPI_Type_free(&section->datatype);
    } else if (request) {
        PMPIR_F_Stage(*request, stage, section->copy);
    } else {
        stage(section->copy, END);
        stage(section->copy, RELEASE);
    }
}
