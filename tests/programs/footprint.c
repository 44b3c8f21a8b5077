/* Ranks that hold a known amount of memory: footprint SHAPE MIB [MILLISECONDS TO HOLD IT]
 *
 *   private  each rank holds MIB
 *   skew     the last rank holds MIB, the others a thirtieth
 *   window   one shared window of MIB, all of which every rank reads
 *   parts    the same, but each rank touches only its own part
 *   spike    all ranks hold MIB at once, for 50 ms
 *   turns    the ranks hold MIB for 50 ms, one after another
 */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *take(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED) MPI_Abort(MPI_COMM_WORLD, 1);
    return memory;
}

/* A barrier that does not spin. */
static void meet(void) {
    MPI_Request request;
    int is_done = 0;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done) usleep(1000);
}

static void share(size_t bytes, int size, int reads_all, int hold) {
    MPI_Win window;
    MPI_Aint part = bytes / size;
    char *own, *first;
    int unit;
    MPI_Win_allocate_shared(part, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window);
    for (MPI_Aint at = 0; at < part; at += 4096) own[at] = 1;
    meet();
    MPI_Win_shared_query(window, 0, &part, &unit, &first);
    for (size_t at = 0; reads_all && at < (size_t)part * size; at += 4096) ((volatile char *)first)[at];
    meet();
    usleep(hold * 1000);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *shape = argv[1];
    size_t bytes = (size_t)atoi(argv[2]) << 20;
    int hold = argc > 3 ? atoi(argv[3]) : 500;

    if (!strcmp(shape, "window") || !strcmp(shape, "parts")) {
        share(bytes, size, !strcmp(shape, "window"), hold);
    } else if (!strcmp(shape, "spike")) {
        usleep(hold * 1000);
        void *memory = take(bytes);
        meet();
        usleep(50000);
        munmap(memory, bytes);
        usleep(hold * 1000);
    } else if (!strcmp(shape, "turns")) {
        for (int turn = 0; turn < size; turn++) {
            if (turn == rank) {
                void *memory = take(bytes);
                usleep(50000);
                munmap(memory, bytes);
            }
            meet();
            usleep(hold * 1000);
        }
    } else {
        take(!strcmp(shape, "skew") && rank < size - 1 ? bytes / 30 : bytes);
        meet();
        usleep(hold * 1000);
    }
    meet();
    MPI_Finalize();
    return 0;
}
