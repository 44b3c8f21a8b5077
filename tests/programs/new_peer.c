/* new_peer none | address-space | rdma-cgroup [FOLDER]
   Rank 0 reaches every rank but the last, lowers the limit to what it now uses, and then reaches
   the last. A connection is made at first contact, so the limit falls on its queue pair. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Enough to ask for the connection, and too little for the rings of its queue pairs. */
#define SPARE_PAGES 8

static void fill_address_space(void) {
  long pages;
  FILE *statm = fopen("/proc/self/statm", "r");
  fscanf(statm, "%ld", &pages);
  fclose(statm);
  rlim_t bytes = (pages + SPARE_PAGES) * sysconf(_SC_PAGESIZE);
  setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes});
}

static void fill_cgroup(const char *folder) {
  long objects;
  chdir(folder);
  FILE *current = fopen("rdma.current", "r"), *max = fopen("rdma.max", "w");
  fscanf(current, "%*s %*s hca_object=%ld", &objects);
  fprintf(max, "rxe0 hca_object=%ld\n", objects);
  fclose(current);
  fclose(max);
}

/* The ranks share a core, so they sleep as they wait. */
static void await(MPI_Request *request) {
  for (int done = 0; !done; usleep(1000)) MPI_Test(request, &done, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int rank, size, word = 0;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank) {
    MPI_Irecv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    await(&request);
    return MPI_Finalize();
  }
  for (int peer = 1; peer < size; peer++) {
    if (peer == size - 1 && !strcmp(argv[1], "address-space")) fill_address_space();
    if (peer == size - 1 && !strcmp(argv[1], "rdma-cgroup")) fill_cgroup(argv[2]);
    MPI_Issend(&word, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &request);
    await(&request);
    printf("rank 0 reached rank %d\n", peer);
    fflush(stdout);
  }
  return MPI_Finalize();
}
