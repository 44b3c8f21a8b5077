/* Rank 0 sends 4 MiB to rank 1 from a buffer in some state: buffers sound|short|read-only|constant|private */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { BYTES = 4 << 20 };

int main(int count, char **words) {
    int rank;
    const char *state = words[1];
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *buffer = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(buffer, 1, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    /* Not munmap, since a later mapping could land in the hole. */
    if (!strcmp(state, "short") && rank == 0) mprotect(buffer + BYTES / 2, BYTES / 2, PROT_NONE);
    if (!strcmp(state, "read-only") && rank == 1) mprotect(buffer, BYTES, PROT_READ);
    if (!strcmp(state, "constant") && rank == 0) mprotect(buffer, BYTES, PROT_READ);
    if (!strcmp(state, "private")) prctl(PR_SET_DUMPABLE, 0);
    if (rank == 0) MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) puts("delivered");
    return MPI_Finalize();
}
