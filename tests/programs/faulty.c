/* An MPI program that misbehaves on request: faulty MODE [COUNT [PAUSE_MS]] */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "last_words.h"

enum { KIB = 1024, MIB = 1024 * 1024, BUFFER = 64 * KIB };
static int rank, size, count, pause_ms;

static void rest(void) { if (pause_ms) usleep(pause_ms * 1000); }

static char *map_private(size_t bytes, int protection) {
  void *start = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

static void exchange(void) {
  char *out = calloc(size, MIB), *in = calloc(size, MIB);
  for (int step = 0; step < (count ? count : 1); step++) {
    MPI_Alltoall(out, 256 * KIB, MPI_CHAR, in, 256 * KIB, MPI_CHAR, MPI_COMM_WORLD);
    rest();
  }
  free(out), free(in);
}

/* Gaps between the buffers keep the cache from merging their registrations. */
static void broadcast_from(char *arena, int buffers) {
  for (int i = 0; i < buffers; i++) {
    MPI_Bcast(arena + (size_t)i * 2 * BUFFER, BUFFER, MPI_CHAR, 0, MPI_COMM_WORLD);
    rest();
  }
}

static void new_buffers(void) {
  broadcast_from(map_private((size_t)count * 2 * BUFFER, PROT_READ | PROT_WRITE), count);
}

/* Leave UCX's cache no room for its own bookkeeping, then make it grow. */
static void starve(void (*use_up)(void)) {
  int buffers = 1500;
  char *arena = map_private((size_t)buffers * 2 * BUFFER, PROT_READ | PROT_WRITE);
  size_t skew = (BUFFER + 5000 - (size_t)arena % BUFFER) % BUFFER;
  broadcast_from(arena, 4);
  void *volatile spare[64];
  for (int i = 0; i < 64; i++) spare[i] = malloc(BUFFER);
  for (int i = 0; i < 63; i++) free(spare[i]);
  for (int i = 0; i < buffers; i++) {
    if (rank == 0) use_up(); /* Again and again, since others give a little back. */
    /* An aligned buffer would take a single entry in the cache's page table. */
    broadcast_from(arena + (size_t)i * 2 * BUFFER + skew, 1);
  }
}

static void use_up_mappings(void) {
  for (int i = 0; map_private(4 * KIB, i % 2 ? PROT_READ : PROT_NONE); i++) continue;
}

static void use_up_memory(void) {
  for (size_t bytes = 64 * MIB; bytes >= 128 * KIB; bytes /= 2)
    while (map_private(bytes, PROT_READ | PROT_WRITE)) continue;
}

static void no_mappings(void) { starve(use_up_mappings); }
static void no_memory(void) { starve(use_up_memory); }

static void leak(void) {
  for (int i = 0; i < count; i++) {
    char *volatile block = malloc(MIB);
    if (!block) perror("malloc failed"), abort_when_heard(1);
    memset(block, 1, MIB);
    rest();
  }
}

static void early(void) {
  int pause = pause_ms;
  pause_ms = 2, leak();
  usleep(pause * 1000);
}

static void sawtooth(void) {
  char *volatile blocks[40];
  for (int i = 0; i < count; i++) {
    blocks[i % 40] = memset(map_private(MIB, PROT_READ | PROT_WRITE), 1, MIB);
    if (i % 40 == 39)
      for (int j = 0; j < 40; j++) munmap(blocks[j], MIB);
    rest();
  }
}

static void descriptors(void) {
  for (int i = 0; i < count; i++)
    if (open("/dev/null", O_RDONLY) < 0) perror("open"), exit(1);
}

static void crash(void) {
  int *volatile nowhere = NULL;
  if (rank == size - 1) *nowhere = 1;
}

static void give_up(void) { MPI_Abort(MPI_COMM_WORLD, 3); }
static void undumpable(void) { prctl(PR_SET_DUMPABLE, 0), MPI_Barrier(MPI_COMM_WORLD), exchange(); }

static const struct { const char *name; void (*run)(void); } modes[] = {
  {"exchange", exchange},   {"new-buffers", new_buffers}, {"no-mappings", no_mappings},
  {"no-memory", no_memory}, {"leak", leak},               {"early", early},
  {"sawtooth", sawtooth},   {"descriptors", descriptors}, {"crash", crash},
  {"abort", give_up},       {"undumpable", undumpable},
};

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  count = argc > 2 ? atoi(argv[2]) : 0;
  pause_ms = argc > 3 ? atoi(argv[3]) : 0;
  size_t mode = 0, known = sizeof modes / sizeof *modes;
  while (argc > 1 && mode < known && strcmp(argv[1], modes[mode].name)) mode++;
  if (mode == known) MPI_Abort(MPI_COMM_WORLD, 64);
  modes[mode].run();
  MPI_Barrier(MPI_COMM_WORLD);
  printf("rank %d of %d ok\n", rank, size);
  return MPI_Finalize();
}
