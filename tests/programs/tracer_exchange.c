/* Pairs of ranks swap small and large messages from one buffer: tracer_exchange ROUNDS */
#include <mpi.h>
#include <stdlib.h>

enum { LARGE = 1 << 20 };

int main(int count, char **words)
{
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *buffer = calloc(2, LARGE);
    int size, rounds = atoi(words[1]);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < rounds; i++) {
        int bytes = i % 10 ? 64 << i % 10 : LARGE, peer = size - 1 - rank;
        MPI_Sendrecv(buffer, bytes, MPI_BYTE, peer, 0, buffer + LARGE, bytes, MPI_BYTE, peer, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    free(buffer);
    return MPI_Finalize();
}
