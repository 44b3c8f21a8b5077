/* Busy OpenMP threads in each rank, until the file in argv[1] exists. Then each thread prints
 * its CPUs. With a second argument, a rank also has a helper thread that mostly sleeps. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

static void *doze(void *unused) {
    for (;;) usleep(10000);
    return unused;
}

int main(int count, char **words) {
    int provided;
    pthread_t helper;
    MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &provided);
    if (count > 2) pthread_create(&helper, NULL, doze, NULL);
    alarm(100);
    while (access(words[1], F_OK)) {
#pragma omp parallel
        for (volatile long i = 0; i < 5000000; i++) {}
    }
#pragma omp parallel
#pragma omp critical
    {
        cpu_set_t mask;
        sched_getaffinity(0, sizeof mask, &mask);
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &mask)) printf("%d ", cpu);
        printf("\n");
    }
    return MPI_Finalize();
}
