/* gathers CELLS [root|all|none]: a field of doubles and its next step, shared out among the ranks.
   At the end rank 0 gathers the whole field, as for output; or every rank does; or none. */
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
    const char *who = count > 2 ? words[2] : "root";
    int own = atol(words[1]) / ranks, is_all = !strcmp(who, "all"), is_root = !strcmp(who, "root");
    double *field = malloc(own * sizeof *field), *next = malloc(own * sizeof *next), *whole = NULL;
    for (int i = 0; i < own; i++) field[i] = rank + i;
    for (int i = 0; i < own; i++) next[i] = (field[i] + field[(i + 1) % own]) / 2;
    if (is_all || (is_root && rank == 0)) whole = malloc((size_t)own * ranks * sizeof *whole);
    if (is_all) MPI_Allgather(next, own, MPI_DOUBLE, whole, own, MPI_DOUBLE, MPI_COMM_WORLD);
    if (is_root) MPI_Gather(next, own, MPI_DOUBLE, whole, own, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%g\n", whole ? whole[(size_t)own * ranks - 1] : next[0]);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
