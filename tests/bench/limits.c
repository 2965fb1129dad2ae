/* What the machine allows for operations.c's ping_pong, on two ranks. MPI only sets the stage.
 *
 * bare_memory: a sender writes its data in shared memory, and the receiver copies it once.
 * bare_socket: both spin on one TCP connection. */
#include "timing.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* A flag, and then the data, so that a short message is one cache line. */
static struct box {
    atomic_long step;
    long words[];
} *boxes[2];
static int connection;

static void bare_memory(long words) {
    struct box *own = boxes[rank], *other = boxes[partner];
    for (int turn = 0; turn < 2; turn++)
        if (turn != is_first) {
            for (long at = 0; at < words; at += 8) own->words[at] = step;
            atomic_store_explicit(&own->step, step, memory_order_release);
        } else {
            while (atomic_load_explicit(&other->step, memory_order_acquire) != step) {}
            memcpy(theirs, other->words, words * sizeof(long)), read_lines(theirs, words, step);
        }
}

static void bare_socket(long words) {
    long bytes = words ? words * sizeof(long) : 1, moved;
    for (int turn = 0; turn < 2; turn++) {
        int sends = turn != is_first;
        if (sends) write_lines(words);
        for (long done = 0; done < bytes; done += moved > 0 ? moved : 0)
            moved = sends ? send(connection, (char *)ours + done, bytes - done, MSG_DONTWAIT)
                          : recv(connection, (char *)theirs + done, bytes - done, MSG_DONTWAIT);
        if (!sends) read_lines(theirs, words, step);
    }
}

static void share_memory(MPI_Win *window) {
    void *own;
    MPI_Aint bytes;
    int unit;
    MPI_Win_allocate_shared(ROOM + 4096, 1, MPI_INFO_NULL, WORLD, &own, window);
    for (int owner = 0; owner < 2; owner++) MPI_Win_shared_query(*window, owner, &bytes, &unit, boxes + owner);
}

static void connect_ranks(void) {
    struct sockaddr_in address = {AF_INET};
    socklen_t length = sizeof address;
    char host[256] = "";
    connection = socket(AF_INET, SOCK_STREAM, 0);
    if (is_first) {
        gethostname(host, sizeof host - 1);
        memcpy(&address.sin_addr, gethostbyname(host)->h_addr, sizeof address.sin_addr);
        if (bind(connection, (void *)&address, length) || listen(connection, 1)) MPI_Abort(WORLD, 1);
        getsockname(connection, (void *)&address, &length);
    }
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, WORLD);
    if (is_first) connection = accept(connection, NULL, NULL);
    else if (connect(connection, (void *)&address, length)) MPI_Abort(WORLD, 1);
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

int main(int argc, char **argv) {
    static const struct operation LIMITS[] = {{"bare_memory", bare_memory, 1}, {"bare_socket", bare_socket, 1}};
    MPI_Win window = MPI_WIN_NULL;
    MPI_Init(&argc, &argv);
    prepare();
    int has_socket = argc > 1 && !strcmp(argv[1], LIMITS[1].name);
    if (has_socket) connect_ranks();
    else share_memory(&window);
    measure_all(LIMITS + has_socket, 1, argc, argv);
    if (!has_socket) MPI_Win_free(&window);
    return MPI_Finalize();
}
