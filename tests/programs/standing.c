/* For two ranks. Rank 0 prints "STEP PID" and stands in that step's MPI call, which rank 1 joins
   once a file of the step's name exists. The tests find the lines by their comments. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char large[1 << 22];
static int rank;

static void step(const char *name) {
    if (rank == 0) printf("%s %d\n", name, getpid());
    fflush(stdout);
    while (rank && access(name, F_OK)) usleep(10000);
}

/* With optimisation this leaves the stack by a tail call. */
__attribute__((noinline)) void synchronise(void) { MPI_Barrier(MPI_COMM_WORLD); }

static inline __attribute__((always_inline)) void pass_one(void) {
    if (rank) MPI_Send(large, 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    else MPI_Recv(large, 1, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* Recv */
}

static void *in_thread(void *unused) {
    pass_one(); /* thread */
    return unused;
}

int main(int argc, char **argv) {
    int one = 1, sum, provided;
    MPI_Request request;
    pthread_t thread;

    alarm(120);
    rank = atoi(getenv("PMI_RANK") ?: getenv("OMPI_COMM_WORLD_RANK"));
    if (argc > 1) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
        step("thread");
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL); /* join */
        step("tail");
        synchronise(); /* tail */
        return MPI_Finalize();
    }
    step("Init");
    MPI_Init(&argc, &argv); /* Init */
    step("Recv");
    pass_one();
    step("Send");
    if (rank) MPI_Recv(large, sizeof large, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(large, sizeof large, MPI_CHAR, 1, 0, MPI_COMM_WORLD); /* Send */
    step("Barrier");
    MPI_Barrier(MPI_COMM_WORLD); /* Barrier */
    step("Allreduce");
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* Allreduce */
    step("Bcast");
    MPI_Bcast(&one, 1, MPI_INT, 1, MPI_COMM_WORLD); /* Bcast */
    if (!rank) MPI_Irecv(&one, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    step("Wait");
    if (rank) MPI_Send(&one, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    else MPI_Wait(&request, MPI_STATUS_IGNORE); /* Wait */
    step("Finalize");
    MPI_Finalize(); /* Finalize */
    return 0;
}
