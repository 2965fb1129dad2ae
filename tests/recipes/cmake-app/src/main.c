#include <stdio.h>
#include <zlib.h>

int count(void);

int main(void) { printf("%d ranks, zlib %s\n", count(), zlibVersion()); }
