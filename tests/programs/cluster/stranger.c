/* Calls a port of a test host several times: with nothing, with junk, and with the start of a hello. It
 * prints `holding`, and keeps the connections until its input ends.
 *
 * usage: stranger ADDRESS PORT */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct sockaddr_in target = {.sin_family = AF_INET};

static int call(const void *bytes, size_t size)
{
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection, (struct sockaddr *)&target, sizeof target) != 0) {
        perror("connect");
        exit(1);
    }
    send(connection, bytes, size, MSG_NOSIGNAL);
    return connection;
}

int main(int argc, char **argv)
{
    static const char huge[] = "\001LOCKSTP\377\377\377\177", cut[] = "\001LOCKSTP\100\0\0\0{", empty[] = "\001LOCKSTP\0\0\0\0";
    char junk[4096], answer;

    if (argc != 3 || inet_pton(AF_INET, argv[1], &target.sin_addr) != 1)
        return 2;
    target.sin_port = htons(atoi(argv[2]));
    for (size_t i = 0; i < sizeof junk; i++)
        junk[i] = rand();

    for (int i = 0; i < 300; i++)
        call("", 0);
    call(cut, sizeof cut - 1);
    close(call("", 0));
    int dropped[] = {call(junk, sizeof junk), call(huge, sizeof huge - 1), call(empty, sizeof empty - 1)};
    for (int i = 0; i < 3; i++) {
        if (recv(dropped[i], &answer, 1, 0) > 0) {
            fputs("junk was answered\n", stderr);
            return 1;
        }
    }

    puts("holding");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
