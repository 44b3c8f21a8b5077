/* Rank 0 overflows a stack, asks for far too much, or crashes in a way that looks like either.
   Usage: crashes WHAT [MIB] [thread]. With "thread", an OpenMP thread does it. */
#include <mpi.h>
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void until_traced(void);

static char *volatile kept;

static void use(char *array, size_t size) {
    memset(array, 1, size);
    kept = array;
}

static void automatic(size_t size) {
    char array[size];
    use(array, size);
}

static long descend(long levels) {
    volatile char frame[200];
    frame[0] = 1;
    return levels ? descend(levels - 1) + frame[0] : 0;
}

static void on_fault(int number) {
    static const char words[] = "Segmentation fault\n";
    _exit(write(2, words, sizeof words - 1) ? 174 : number);
}

static void act(const char *what, size_t size) {
    char local[64];
    if (!strcmp(what, "handled")) { /* As Intel Fortran's runtime does. */
        stack_t own = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
        struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
        sigaltstack(&own, NULL);
        sigaction(SIGSEGV, &action, NULL);
    }
    if (!strcmp(what, "array") || !strcmp(what, "handled")) automatic(size);
    if (!strcmp(what, "deep")) descend(size / 256);
    if (!strcmp(what, "endless")) descend(-1);
    if (!strcmp(what, "null")) {
        automatic(size + 1);
        kept = NULL;
        *kept = 1;
    }
    if (!strcmp(what, "index")) { /* The address is that of an overflow. */
        kept = local;
        *(kept - size) = 1;
    }
    if (!strcmp(what, "probe") && !(kept = malloc(size))) {
        perror("malloc");
        sleep(2);
        exit(3);
    }
}

int main(int count, char **words) {
    int rank, provided;
    size_t size = count > 2 ? strtoull(words[2], NULL, 10) << 20 : 0;
    MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    until_traced();
    if (rank == 0) {
#pragma omp parallel num_threads(2) if (count > 3)
        if (omp_get_thread_num() == omp_get_num_threads() - 1) act(words[1], size);
    }
    MPI_Finalize();
    return 0;
}
