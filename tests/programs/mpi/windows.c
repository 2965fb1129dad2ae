/* Each flavour of window under each kind of synchronisation. */
#include "check.h"

enum { WORDS = 40000 };
static long ours[WORDS], fetched[WORDS];

/* Around each length at which a put changes how it moves, at odd places, and often enough to try each way to store. */
static void odd_puts(MPI_Win win, unsigned char *memory, MPI_Aint base) {
    static const int LENGTHS[] = {1, 1999, 2000, 2001, 16383, 16384, 300001};
    for (int round = 0; round < 10 * COUNT(LENGTHS); round++) {
        int length = LENGTHS[round % COUNT(LENGTHS)], place = 1 + round;
        fill((unsigned char *)ours, length, round + rank);
        memset(memory, 0, place + length + 1);
        MPI_Win_fence(0, win);
        MPI_Put(ours, length, MPI_BYTE, next, base + place, length, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK(is_filled(memory + place, length, round + previous) && !memory[place - 1] && !memory[place + length]);
    }
}

static void exercise(MPI_Win win, volatile long *memory, const MPI_Aint *bases) {
    MPI_Group everyone, origin, target;
    MPI_Datatype alternate;
    long one = 1, zero = 0, old;
    MPI_Type_vector(WORDS / 2, 1, 2, MPI_LONG, &alternate);
    MPI_Type_commit(&alternate);
    odd_puts(win, (unsigned char *)memory, bases[next]);
    for (int i = 0; i < WORDS; i++) ours[i] = rank + i, memory[i] = 0;

    MPI_Win_fence(0, win);
    MPI_Put(ours, WORDS, MPI_LONG, next, bases[next], WORDS, MPI_LONG, win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(ours, WORDS / 2, MPI_LONG, rank, bases[rank], 1, alternate, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < WORDS; i++) CHECK(memory[i] == previous + i + (i % 2 ? 0 : rank + i / 2));

    MPI_Win_get_group(win, &everyone);
    MPI_Group_incl(everyone, 1, &previous, &origin);
    MPI_Group_incl(everyone, 1, &next, &target);
    MPI_Win_post(origin, 0, win);
    MPI_Win_start(target, 0, win);
    MPI_Get(fetched, WORDS / 2, MPI_LONG, next, bases[next] + sizeof one, 1, alternate, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    for (int i = 0; i < WORDS / 2; i++) CHECK(fetched[i] == rank + 2 * i + 1);

    /* Rank 0 makes no call until the others have counted up: a passive target needs none. */
    memory[0] = memory[1] = 0;
    MPI_Barrier(WORLD);
    for (int i = 0; rank > 0 && i < 20; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&old, 1, MPI_LONG, 0, bases[0], 1, MPI_LONG, win);
        MPI_Win_flush(0, win);
        old++;
        MPI_Put(&old, 1, MPI_LONG, 0, bases[0], 1, MPI_LONG, win);
        MPI_Win_unlock(0, win);
    }
    while (rank == 0 && memory[0] < 20 * (size - 1)) {}

    MPI_Win_lock_all(0, win);
    MPI_Compare_and_swap(&one, &zero, &old, MPI_LONG, 0, bases[0] + sizeof one, win);
    MPI_Win_unlock_all(win);
    MPI_Allreduce(MPI_IN_PLACE, &old, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(old == size - 1);
    MPI_Group_free(&everyone), MPI_Group_free(&origin), MPI_Group_free(&target);
    MPI_Type_free(&alternate);
    MPI_Win_free(&win);
}

static void flavours(void) {
    static long memory[WORDS];
    long *allocated;
    MPI_Aint bases[size], own;
    MPI_Win win;
    memset(bases, 0, sizeof bases);
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &win);
    exercise(win, memory, bases);
    MPI_Win_allocate(sizeof memory, 1, MPI_INFO_NULL, WORLD, &allocated, &win);
    exercise(win, allocated, bases);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, memory, sizeof memory);
    MPI_Get_address(memory, &own);
    MPI_Allgather(&own, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
    exercise(win, memory, bases);
}

/* Larger than a container's /dev/shm, and all touched. */
static void large_shared(void) {
    unsigned char *own, *first;
    int members, place, unit;
    MPI_Aint bytes;
    MPI_Comm node;
    MPI_Win win;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &members);
    MPI_Comm_rank(node, &place);
    MPI_Win_allocate_shared((128 << 20) / members, 1, MPI_INFO_NULL, node, &own, &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &first);
    memset(own, place + 1, bytes);
    MPI_Win_fence(0, win);
    for (int member = 0; member < members; member++) CHECK(first[member * bytes + bytes / 2] == member + 1);
    MPI_Win_free(&win);
    MPI_Comm_set_errhandler(node, MPI_ERRORS_RETURN);
    FAILS(MPI_Win_allocate_shared((MPI_Aint)1 << 50, 1, MPI_INFO_NULL, node, &own, &win), MPI_ERR_NO_MEM);
}

/* Pairs make and free windows at the same time, and none sees another's. */
static void churn(void) {
    MPI_Comm pair;
    MPI_Comm_split(WORLD, rank / 2, 0, &pair);
    for (int round = 0; round < 1000; round++) {
        int created, *cell = &created, mark = round * size + rank;
        MPI_Win win;
        if (round % 2) MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, pair, &cell, &win);
        else MPI_Win_create(cell, sizeof *cell, 1, MPI_INFO_NULL, pair, &win);
        MPI_Win_fence(0, win);
        MPI_Put(&mark, 1, MPI_INT, 1 - rank % 2, 0, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        CHECK(*cell == round * size + (rank ^ 1));
        MPI_Win_free(&win);
    }
}

static void run(void) {
    if (!strcmp(argument, "churn")) churn();
    else flavours(), large_shared();
}
