/* remapped RELEASE CALLS [STEPS]: sends from buffers that are released and got again.
 * It counts the messages that arrive wrong, and exits with 0 whatever they are.
 *   RELEASE  munmap, raw (a bare system call), discard (a bare madvise), free, kept,
 *            once (raw, and no address is used again) or receiver (raw, and kept in rank 0)
 *   CALLS    bcast, send, isend, allreduce, or small (every second message is too short for RDMA) */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BYTES = 256 * 1024 };
static const char *release, *calls;
static int rank;

static int is(const char *chosen, const char *name)
{
    return strcmp(chosen, name) == 0;
}

/* Hooks can patch libc's syscall(), too. */
static void bare_call(long number, void *address, long option)
{
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(address), "S"((long)BYTES), "d"(option)
                     : "rcx", "r11", "memory");
#else
    syscall(number, address, (long)BYTES, option);
#endif
}

static char *get(char *last, int step)
{
    if (is(release, "free"))
        return malloc(BYTES + step * 8192);
    if (last && (is(release, "kept") || is(release, "discard")))
        return last;
    char *place = (char *)(1L << 37) + (is(release, "once") ? step : step / 2) * 2L * BYTES;
    return mmap(place, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void give_back(char *buffer)
{
    if (is(release, "munmap"))
        munmap(buffer, BYTES);
    else if (is(release, "free"))
        free(buffer);
    else if (is(release, "discard"))
        bare_call(SYS_madvise, buffer, MADV_DONTNEED);
    else if (!is(release, "kept"))
        bare_call(SYS_munmap, buffer, 0);
}

static void exchange(char *buffer, int bytes)
{
    MPI_Request request;
    if (is(calls, "bcast")) {
        MPI_Bcast(buffer, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    } else if (is(calls, "allreduce")) {
        MPI_Allreduce(MPI_IN_PLACE, buffer, bytes, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    } else if (is(calls, "isend")) {
        if (rank)
            MPI_Irecv(buffer, BYTES, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
        else
            MPI_Isend(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank) {
        MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    int steps = argc > 3 ? atoi(argv[3]) : 8, wrong = 0;
    char *buffer = NULL;
    release = argv[1], calls = argv[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (is(release, "receiver"))
        release = rank ? "raw" : "kept";
    for (int step = 0; step < steps; step++) {
        int bytes = is(calls, "small") && step % 2 ? 100 : BYTES;
        char mark = (char)(step % 100 + 1);
        buffer = get(buffer, step);
        memset(buffer, rank ? 0 : mark, BYTES);
        exchange(buffer, bytes);
        wrong += buffer[bytes / 2] != mark;
        give_back(buffer);
    }
    if (rank)
        printf("%d of %d messages were wrong\n", wrong, steps);
    return MPI_Finalize();
}
