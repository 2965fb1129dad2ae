/* Spawns two jobs, and joins all three in one communicator, though the two have never met. */
#define _GNU_SOURCE
#include <errno.h>

#include "check.h"

/* Uses a communicator of `expected` ranks in each way that must tell jobs apart, and frees it. */
static void exercise(MPI_Comm all, int expected) {
    static unsigned char out[300000], in[300000];
    int own, count, sum, one = 1, total = 0;
    MPI_Comm_rank(all, &own), MPI_Comm_size(all, &count);
    CHECK(count == expected);
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK(sum == count * (count - 1) / 2);
    for (int step = 1; step < count; step++) {
        int from = (own + count - step) % count;
        fill(out, sizeof out, own);
        MPI_Sendrecv(out, sizeof out, MPI_BYTE, (own + step) % count, 0, in, sizeof in, MPI_BYTE, from, 0, all, MPI_STATUS_IGNORE);
        CHECK(is_filled(in, sizeof in, from));
    }

    MPI_Comm node, world_node, copy;
    MPI_Group group;
    int relation;
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &world_node);
    MPI_Comm_compare(node, world_node, &relation);
    CHECK(relation == MPI_CONGRUENT);
    MPI_Comm_group(all, &group);
    MPI_Comm_create_group(all, group, 7, &copy);

    MPI_Win win;
    MPI_Win_create(&total, sizeof total, 1, MPI_INFO_NULL, copy, &win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(&one, 1, MPI_INT, count - 1, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(total == (own == count - 1 ? count : 0));
    MPI_Win_free(&win), MPI_Group_free(&group);
    MPI_Comm_free(&copy), MPI_Comm_free(&node), MPI_Comm_free(&world_node), MPI_Comm_free(&all);
}

static void join(MPI_Comm local, MPI_Comm bridge, int remote_leader, int high, int expected) {
    MPI_Comm inter, all;
    MPI_Intercomm_create(local, 0, bridge, remote_leader, 0, &inter);
    MPI_Intercomm_merge(inter, high, &all);
    exercise(all, expected);
    MPI_Comm_free(&inter);
}

static void child(MPI_Comm parents) {
    int count, *number, found;
    MPI_Comm merged, again;
    MPI_Comm_remote_size(parents, &count);
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found);
    if (size == 2) {
        CHECK(!strcmp(argument, ":"));
        MPI_Intercomm_merge(parents, 1, &merged);
        join(merged, MPI_COMM_NULL, 0, 0, count + 5);
        MPI_Comm_free(&merged);
    } else {
        CHECK(found && *number == (rank > 0) && !strcmp(argument, rank ? "-n 'b' $c" : ""));
        join(WORLD, parents, 0, 1, count + 5);
    }
    MPI_Comm_disconnect(&parents);
    MPI_Comm_get_parent(&again);
    CHECK(again == MPI_COMM_NULL);
    MPI_Finalize();
    exit(0);
}

static void run(void) {
    MPI_Comm parents, first, second, merged;
    MPI_Comm_get_parent(&parents);
    if (parents != MPI_COMM_NULL) child(parents);

    char *self = program_invocation_name;
    int codes[3] = {-1, -1, -1};
    MPI_Comm_spawn(rank == size - 1 ? self : NULL, (char *[]){":", NULL}, 2, MPI_INFO_NULL, size - 1, WORLD, &first, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == -1);
    char **arguments[] = {(char *[]){NULL}, (char *[]){"-n 'b' $c", NULL}};
    MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Comm_spawn_multiple(2, (char *[]){self, self}, arguments, (int[]){1, 2}, infos, 0, WORLD, &second, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(first, 0, &merged);
    join(merged, second, 0, 0, size + 5);
    MPI_Comm_free(&merged), MPI_Comm_disconnect(&first), MPI_Comm_disconnect(&second);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Comm_spawn("no-such-program", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &first, codes), MPI_ERR_SPAWN);
    CHECK(rank > 0 || codes[0] != MPI_SUCCESS);
}
