/* Groups, communicators, intercommunicators, attributes and topologies. */
#include "check.h"

static int sum_of_ranks(MPI_Comm comm) {
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

static int sum_with_parity(int parity) {
    int sum = 0;
    for (int r = parity; r < size; r += 2) sum += r;
    return sum;
}

static void halves(void) {
    int place, members, result;
    MPI_Comm half, same, inter, merged;
    MPI_Group group;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_rank(half, &place);
    MPI_Comm_size(half, &members);
    CHECK(place == members - 1 - rank / 2 && sum_of_ranks(half) == sum_with_parity(rank % 2));
    MPI_Comm_group(half, &group);
    MPI_Comm_create_group(WORLD, group, 3, &same);
    MPI_Comm_compare(half, same, &result);
    CHECK(result == MPI_CONGRUENT);

    MPI_Intercomm_create(half, members - 1, WORLD, 1 - rank % 2, 0, &inter);
    CHECK(sum_of_ranks(inter) == sum_with_parity(1 - rank % 2));
    MPI_Intercomm_merge(inter, rank % 2, &merged);
    MPI_Comm_rank(merged, &result);
    CHECK(result == place + rank % 2 * ((size + 1) / 2));
    MPI_Comm_compare(merged, WORLD, &result);
    CHECK(result == MPI_SIMILAR);
    MPI_Group_free(&group);
    MPI_Comm_free(&half), MPI_Comm_free(&same), MPI_Comm_free(&inter), MPI_Comm_free(&merged);
    MPI_Comm_split(WORLD, rank ? MPI_UNDEFINED : 0, 0, &half);
    CHECK((half == MPI_COMM_NULL) == (rank != 0));
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *deletions) {
    ++*(int *)deletions;
    return MPI_SUCCESS;
}

static void duplicates(void) {
    int key, found, deletions = 0, *value, first = 1, second = 2;
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &key, &deletions);
    MPI_Comm_set_attr(WORLD, key, &size);
    MPI_Comm_idup(WORLD, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_get_attr(copy, key, &value, &found);
    CHECK(found && value == &size);
    MPI_Comm_get_attr(WORLD, MPI_IO, &value, &found);
    CHECK(found && *value == MPI_ANY_SOURCE);

    MPI_Send(&first, 1, MPI_INT, next, 0, WORLD);
    MPI_Sendrecv_replace(&second, 1, MPI_INT, next, 0, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, MPI_STATUS_IGNORE);
    MPI_Recv(&first, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(first == 1 && second == 2);
    MPI_Comm_free(&copy);
    MPI_Comm_delete_attr(WORLD, key);
    CHECK(deletions == 2);
}

static void topologies(void) {
    int dims[3] = {0}, wraps = 1, below, above, around[2];
    MPI_Comm ring, graph;
    MPI_Dims_create(360, 3, dims);
    CHECK(dims[0] == 10 && dims[1] == 6 && dims[2] == 6);
    int five[5] = {0};
    MPI_Dims_create(98784, 5, five);
    CHECK(five[0] == 14 && five[1] == 14 && five[2] == 9 && five[3] == 8 && five[4] == 7);
    MPI_Cart_create(WORLD, 1, &size, &wraps, 0, &ring);
    MPI_Cart_shift(ring, 0, 1, &below, &above);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, around, 1, MPI_INT, ring);
    CHECK(below == previous && above == next && around[0] == previous && around[1] == next);
    MPI_Dist_graph_create(WORLD, 1, &rank, &wraps, &next, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Neighbor_alltoall(&rank, 1, MPI_INT, around + 1, 1, MPI_INT, graph);
    CHECK(around[1] == previous);
    MPI_Comm_free(&ring), MPI_Comm_free(&graph);
}

static void run(void) {
    halves();
    duplicates();
    topologies();
}
