/* An MPI program that holds ever more memory: holders MODE STEPS [kill]
   Each rank prints how many bytes it came to hold. Tests find the call sites by their comments. */
#include <malloc.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK = 16 * 1024, MESSAGE = 2048, PAUSE_US = 20000, UNREAD = 1, READ = 2 };
static int rank;
static void **blocks;

static void leak(void) {
  for (int i = 0; i < 64; i++) {
    void **block = malloc(BLOCK); /* site: leak */
    memset(block, 1, BLOCK);
    *block = blocks, blocks = block;
  }
}

static void give_back(void) {
  while (blocks) {
    void **next = *blocks;
    free(blocks), blocks = next;
  }
}

static void churn(void) {
  MPI_Comm copy;
  leak(), give_back();
  MPI_Comm_dup(MPI_COMM_WORLD, &copy), MPI_Comm_free(&copy);
}

static void communicators(void) {
  MPI_Comm copy;
  for (int i = 0; i < 40; i++) MPI_Comm_dup(MPI_COMM_SELF, &copy); /* site: communicators */
}

static void requests(void) {
  static char in;
  MPI_Request request;
  for (int i = 0; i < 500; i++) {
    MPI_Irecv(&in, 1, MPI_CHAR, 0, READ, MPI_COMM_SELF, &request); /* site: requests */
    MPI_Send("", 1, MPI_CHAR, 0, READ, MPI_COMM_SELF);
  }
}

static void unexpected(void) {
  static char data[MESSAGE];
  if (rank == 0) {
    MPI_Recv(data, 1, MPI_CHAR, 1, READ, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* site: unexpected */
  } else if (rank == 1) {
    for (int i = 0; i < 100; i++) MPI_Send(data, MESSAGE, MPI_CHAR, 0, UNREAD, MPI_COMM_WORLD);
    MPI_Ssend(data, 1, MPI_CHAR, 0, READ, MPI_COMM_WORLD);
  }
}

static const struct { const char *name; void (*step)(void); } modes[] = {
  {"leak", leak},         {"tidy", leak},
  {"churn", churn},       {"communicators", communicators},
  {"requests", requests}, {"unexpected", unexpected},
};

static long long heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  size_t mode = 0, known = sizeof modes / sizeof *modes;
  while (argc > 2 && mode < known && strcmp(argv[1], modes[mode].name)) mode++;
  if (argc < 3 || mode == known) MPI_Abort(MPI_COMM_WORLD, 64);
  long long before = heap_bytes();
  for (int steps = atoi(argv[2]); steps > 0; steps--) modes[mode].step(), usleep(PAUSE_US);
  printf("rank %d holds %lld\n", rank, heap_bytes() - before);
  fflush(stdout);
  if (!strcmp(argv[1], "tidy")) give_back();
  MPI_Barrier(MPI_COMM_WORLD);
  if (argc > 3) usleep(10 * PAUSE_US), raise(SIGKILL);
  return MPI_Finalize();
}
