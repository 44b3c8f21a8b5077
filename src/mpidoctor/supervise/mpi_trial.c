/* Exchanges some megabytes in a ring, then says what carried them. The kernel's own counters
 * decide that, since a library can announce one transport and fall back to another.
 * Then sends from addresses that were unmapped and mapped again, and compares the data. */
#define _GNU_SOURCE
#include <dirent.h>
#include <glob.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MESSAGE_BYTES = 256 * 1024, ROUNDS = 8 };
/* Above the sizes from which libraries register a buffer and malloc maps one. */
enum { REUSED_BYTES = 1024 * 1024, REUSES = 3 };
/* <netinet/tcp.h> stops short of tcpi_bytes_received, the 17th 64-bit word of tcp_info. */
enum { PROTOCOL_TCP = 6, OPTION_TCP_INFO = 11, BYTES_RECEIVED = 16 };

struct traffic { unsigned long long tcp_bytes, rdma_count; int has_adapter; };

static void add_counters(const char *pattern, struct traffic *seen) {
  glob_t files;
  size_t i;
  if (glob(pattern, 0, NULL, &files)) return;
  for (i = 0; i < files.gl_pathc; i++) {
    unsigned long long count;
    FILE *file = fopen(files.gl_pathv[i], "r");
    if (file && fscanf(file, "%llu", &count) == 1) seen->rdma_count += count;
    if (file) fclose(file);
  }
  globfree(&files);
}

static struct traffic traffic_so_far(void) {
  struct traffic seen = {0, 0, 0};
  struct dirent *entry;
  DIR *descriptors = opendir("/proc/self/fd");
  while (descriptors && (entry = readdir(descriptors))) {
    uint64_t info[BYTES_RECEIVED + 1] = {0};
    socklen_t length = sizeof info;
    char target[64] = "";
    if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) < 0) continue;
    if (strstr(target, "/uverbs") || strstr(target, "/dev/hfi1") || strstr(target, "/dev/cxi"))
      seen.has_adapter = 1;
    if (!getsockopt(atoi(entry->d_name), PROTOCOL_TCP, OPTION_TCP_INFO, info, &length))
      seen.tcp_bytes += info[BYTES_RECEIVED];
  }
  if (descriptors) closedir(descriptors);
  add_counters("/sys/class/infiniband/*/ports/*/counters/port_rcv_packets", &seen);
  add_counters("/sys/class/infiniband/*/ports/*/hw_counters/rcvd_pkts", &seen);
  return seen;
}

/* Sends the first half of the block on, and receives into the second. No two rounds are alike. */
static int arrives_wrong(unsigned char *block, int rank, int size) {
  static unsigned char round;
  unsigned char *in = block + REUSED_BYTES;
  int i, is_wrong = 0;
  memset(block, ++round, REUSED_BYTES);
  memset(in, 0, REUSED_BYTES);
  MPI_Sendrecv(block, REUSED_BYTES, MPI_BYTE, (rank + 1) % size, 1, in, REUSED_BYTES, MPI_BYTE,
               (rank + size - 1) % size, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (i = 0; i < REUSED_BYTES; i++) is_wrong |= in[i] != round;
  return is_wrong;
}

static void tell_reuse(const char *step, int is_wrong) {
  printf("@mpidoctor-reuse:%s:%d@\n", step, is_wrong);
  fflush(stdout);
}

static unsigned char *needed(void *block) {
  if (!block || block == MAP_FAILED) {
    perror("the MPI trial cannot allocate its buffers");
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return (unsigned char *)block;
}

static unsigned char *mapped_at(void *hint) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  return needed(mmap(hint, 2 * REUSED_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0));
}

/* Only through the C library, as programs do: no cache that relies on hooks hears a bare call. */
static void reuse_addresses(int rank, int size) {
  unsigned char *block = mapped_at(NULL);
  int i, is_wrong = 0;
  for (i = 0; i < REUSES; i++) is_wrong |= arrives_wrong(block, rank, size);
  tell_reuse("kept", is_wrong);
  for (i = is_wrong = 0; i < REUSES; i++) {
    munmap(block, 2 * REUSED_BYTES);
    block = mapped_at(block);
    is_wrong |= arrives_wrong(block, rank, size);
  }
  tell_reuse("munmap", is_wrong);
  munmap(block, 2 * REUSED_BYTES);
  /* glibc keeps blocks of a size that it has once unmapped, so each is a little larger. */
  for (i = is_wrong = 0; i < REUSES; i++) {
    block = needed(malloc(2 * REUSED_BYTES + (size_t)i * 2 * (size_t)getpagesize()));
    is_wrong |= arrives_wrong(block, rank, size);
    free(block);
  }
  tell_reuse("free", is_wrong);
}

int main(int argc, char **argv) {
  static char out[MESSAGE_BYTES], in[MESSAGE_BYTES];
  struct traffic before, after;
  const char *transport = "other";
  int rank, size, round;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  before = traffic_so_far();
  MPI_Barrier(MPI_COMM_WORLD);
  for (round = 0; round < ROUNDS; round++)
    MPI_Sendrecv(out, MESSAGE_BYTES, MPI_CHAR, (rank + 1) % size, 0, in, MESSAGE_BYTES, MPI_CHAR,
                 (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  after = traffic_so_far();
  if (size == 1) transport = "none";
  else if (after.tcp_bytes >= before.tcp_bytes + ROUNDS * MESSAGE_BYTES / 2) transport = "tcp";
  else if (after.has_adapter) transport = after.rdma_count > before.rdma_count ? "rdma" : "adapter";
  printf("@mpidoctor-rank:%d:%d:%s@\n", rank, size, transport);
  fflush(stdout);
  if (size > 1) reuse_addresses(rank, size);
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
