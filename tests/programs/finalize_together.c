/* Link it into a program for lab/two-nodes, whose nodes share /run.
 *
 * MPICH 4.0 over UCX's TCP hangs in MPI_Finalize when one rank disconnects while another is still in
 * its last call. MPICH 4.2 has the ranks meet outside MPI first, and so does this. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int MPI_Finalize(void) {
    int job = getpid(), size;
    char path[64];
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    PMPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(path, sizeof path, "/run/finalize.%d", job);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (write(file, "", 1) != 1) PMPI_Abort(MPI_COMM_WORLD, 1);
    while (lseek(file, 0, SEEK_END) < size) usleep(1000);
    return PMPI_Finalize();
}
