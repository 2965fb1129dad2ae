/* Converts strings, and lists of them. Each result is one block, for `free`. */
#include <string.h>

#include "binding.h"

static size_t unpadded(const char *text, size_t length)
{
    while (length && text[length - 1] == ' ') length--;
    return length;
}

static char *terminated(char *into, const char *text, size_t length)
{
    length = unpadded(text, length);
    into[length] = 0;
    return memcpy(into, text, length);
}

static char *stripped(char *into, const char *text, size_t length)
{
    while (length && *text == ' ') text++, length--;
    return terminated(into, text, length);
}

/* In a name, leading blanks count. */
char *c_name(const char *text, size_t length)
{
    return terminated(allocate(length + 1), text, length);
}

char *c_text(const char *text, size_t length)
{
    return stripped(allocate(length + 1), text, length);
}

/* `count` strings of `length` characters, which start `step` characters apart. */
struct words {
    const char *first;
    size_t length, step, count;
};

/* A list of arguments ends before a blank one. */
static struct words arguments(const char *first, size_t length, size_t step)
{
    struct words words = {first, length, step, 0};
    while (unpadded(first + words.count * step, length)) words.count++;
    return words;
}

static size_t list_size(struct words words)
{
    size_t pointers = words.count + 1, characters = words.count * (words.length + 1);
    return (pointers + characters / sizeof(char *) + 1) * sizeof(char *);
}

static char **list(void *room, struct words words)
{
    char **pointers = room, *characters = (char *)(pointers + words.count + 1);
    for (size_t at = 0; at < words.count; at++)
        pointers[at] = stripped(characters + at * (words.length + 1), words.first + at * words.step, words.length);
    pointers[words.count] = NULL;
    return pointers;
}

char **c_commands(const char *commands, size_t length, int count)
{
    struct words words = {commands, length, length, count > 0 ? count : 0};
    return list(allocate(list_size(words)), words);
}

char **c_argv(const char *argv, size_t length)
{
    if (argv == &mpiprivc_.argv_null) return MPI_ARGV_NULL;
    struct words words = arguments(argv, length, length);
    return list(allocate(list_size(words)), words);
}

/* Row I of the matrix has the arguments of command I. */
char ***c_argvs(const char *argvs, size_t length, int count)
{
    if (argvs == &mpiprivc_.argvs_null || count <= 0) return MPI_ARGVS_NULL;
    size_t size = count * sizeof(char **);
    for (int row = 0; row < count; row++) size += list_size(arguments(argvs + row * length, length, count * length));
    char ***lists = allocate(size), *room = (char *)(lists + count);
    for (int row = 0; row < count; row++) {
        struct words words = arguments(argvs + row * length, length, count * length);
        lists[row] = list(room, words);
        room += list_size(words);
    }
    return lists;
}

/* A call that returns no string must leave Fortran's alone. It shows by the lack of a terminator. */
void expect_text(returned_text returned)
{
    memset(returned, ' ', sizeof(returned_text));
}

void fortran_text(char *text, size_t length, const returned_text returned)
{
    size_t used = strnlen(returned, sizeof(returned_text));
    if (used == sizeof(returned_text)) return;
    memset(text, ' ', length);
    memcpy(text, returned, used < length ? used : length);
}
