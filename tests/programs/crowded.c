/* Busy OpenMP threads in each rank, until the file in argv[1] exists. With a second argument,
 * each rank also has a helper thread that sleeps most of the time. */
#include <mpi.h>
#include <pthread.h>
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
    return MPI_Finalize();
}
