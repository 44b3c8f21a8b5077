/* Connects every pair of ranks, prints what that costs, and ends without a slow shutdown. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int rank, size;
  char command[200];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  char *out = calloc(size, 1024), *in = calloc(size, 1024);
  MPI_Alltoall(out, 1024, MPI_CHAR, in, 1024, MPI_CHAR, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) sleep(600);
  snprintf(command, sizeof command, "echo measured $(grep VmPin /proc/%d/status) $(rdma resource)",
           (int)getpid());
  _exit(system(command) ? 1 : 9);
}
