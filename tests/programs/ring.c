/* ring BYTES [SECONDS]: pass a message round the ranks, again and again for so long. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    int bytes = atoi(words[1]), seconds = count > 2 ? atoi(words[2]) : 0, rank, size, goes_on;
    char *buffer = calloc(1, bytes);
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double end = MPI_Wtime() + seconds;
    for (int round = 0;; round++) {
        MPI_Sendrecv_replace(buffer, bytes, MPI_BYTE, (rank + 1) % size, 0, (rank + size - 1) % size,
                             0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        goes_on = MPI_Wtime() < end;
        MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
        if (!round && !rank) printf("connected %d ranks\n", size), fflush(stdout);
        if (!goes_on) return MPI_Finalize();
    }
}
