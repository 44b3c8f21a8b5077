/* gathers CELLS root|sends|all [SECONDS]: a field and its next step, shared out among the ranks.
   At the end rank 0 gathers the whole field, as for output, with MPI_Gather or from each rank
   in turn; or every rank gathers it. Writing it out takes SECONDS. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank, ranks;
    alarm(300);
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const char *who = words[2];
    int own = atol(words[1]) / ranks, is_all = !strcmp(who, "all"), is_root = !strcmp(who, "root");
    double *field = malloc(own * sizeof *field), *next = malloc(own * sizeof *next), *whole = NULL;
    for (int i = 0; i < own; i++) field[i] = rank + i;
    for (int i = 0; i < own; i++) next[i] = (field[i] + field[(i + 1) % own]) / 2;
    if (is_all || rank == 0) whole = malloc((size_t)own * ranks * sizeof *whole);
    if (is_all) MPI_Allgather(next, own, MPI_DOUBLE, whole, own, MPI_DOUBLE, MPI_COMM_WORLD);
    if (is_root) MPI_Gather(next, own, MPI_DOUBLE, whole, own, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (!is_all && !is_root) {
        if (rank) MPI_Send(next, own, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        else memcpy(whole, next, own * sizeof *next);
        for (int from = 1; rank == 0 && from < ranks; from++)
            MPI_Recv(whole + (size_t)from * own, own, MPI_DOUBLE, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    if (rank == 0) printf("%g\n", whole[(size_t)own * ranks - 1]);
    if (rank == 0 && count > 3) sleep(atoi(words[3]));
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
