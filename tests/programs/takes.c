/* Asks for so many MiB at once, and says so if it is refused. With a second argument, not how many. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    size_t size = (size_t)atoi(argv[1]) << 20;
    sleep(1);
    if (malloc(size)) return 0;
    if (argc > 2) perror("malloc");
    else fprintf(stderr, "malloc of %zu bytes failed: %m\n", size);
    return 1;
}
