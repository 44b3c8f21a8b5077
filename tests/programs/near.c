/* Rank 0 takes all that a limit allows, and the job then ends as told: near RESOURCE ENDING
   Only with the ending "refused" does the limit end it. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "last_words.h"

enum { PAGE = 4096, MIB = 1 << 20, MOST = 1 << 20 };
static struct { void *start; size_t bytes; } maps[MOST];
static int mapped, opened[MOST], files;
static const char *call;

static int map(size_t bytes, int protection) {
  void *start = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start != MAP_FAILED) maps[mapped].start = start, maps[mapped++].bytes = bytes;
  call = "mmap";
  return start != MAP_FAILED && mapped < MOST;
}

static void *rest(void *nothing) { return pause(), nothing; }

static int take_memory(void) { return map(MIB, PROT_READ | PROT_WRITE); }
static int take_mapping(void) { return map(PAGE, mapped % 2 ? PROT_READ : PROT_NONE); }

static int take_descriptor(void) {
  call = "open";
  return (opened[files] = open("/dev/null", O_RDONLY)) >= 0 && ++files;
}

static int take_lock(void) {
  map(16 * PAGE, PROT_READ | PROT_WRITE), call = "mlock";
  return !mlock(maps[mapped - 1].start, 16 * PAGE);
}

static int take_thread(void) {
  pthread_t thread;
  call = "pthread_create";
  return !(errno = pthread_create(&thread, NULL, rest, NULL));
}

static void give_back(void) {
  while (mapped) mapped--, munmap(maps[mapped].start, maps[mapped].bytes);
  while (files) close(opened[--files]);
}

static const struct { const char *name; int (*take)(void); } resources[] = {
  {"memory", take_memory}, {"mappings", take_mapping}, {"descriptors", take_descriptor},
  {"locks", take_lock},    {"threads", take_thread},
};

int main(int argc, char **argv) {
  int rank;
  volatile int zero = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  const char *ending = argv[2];
  for (size_t i = 0; rank == 0 && i < sizeof resources / sizeof *resources; i++)
    while (!strcmp(argv[1], resources[i].name) && resources[i].take()) continue;
  if (rank == 0 && !strcmp(ending, "refused")) perror(call), exit(1);
  sleep(1);
  if (rank == 1 && !strcmp(ending, "crash")) *(volatile int *)(size_t)zero = 1;
  if (rank == 0 && !strcmp(ending, "division")) return argc / zero;
  if (rank == 0 && !strcmp(ending, "input")) {
    fputs("deck.in, line 7: the time step must be positive\n", stderr);
    abort_when_heard(2);
  }
  if (strcmp(ending, "success")) pause();
  give_back();
  return MPI_Finalize();
}
