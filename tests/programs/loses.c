/* A PMPI tool, to be preloaded. It loses rank 1's tenth message, as a link that is cut would. */
#include <mpi.h>

int MPI_Send(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {
    static int sent;
    int rank;
    PMPI_Comm_rank(comm, &rank);
    return rank == 1 && ++sent == 10 ? MPI_SUCCESS : PMPI_Send(data, count, type, peer, tag, comm);
}
