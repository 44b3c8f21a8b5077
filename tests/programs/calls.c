/* Waits that only the tracer can tell apart, for four ranks, and handles that are kept or freed.
 * Usage: calls MODE. Tests find a line by the word in its comment. */
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { TAG = 7, STEPS = 250, PAUSE_US = 10000, HELD = 2000 };
static int rank, next, previous, in[2], out;

static void receive(int source, int tag, MPI_Comm communicator) {
    MPI_Recv(in, 1, MPI_INT, source, tag, communicator, MPI_STATUS_IGNORE); /* receive */
}

/* Every way to send and to complete, after which nothing may seem to be on its way. */
static void exchange_in_every_way(void) {
    MPI_Request two[2];
    MPI_Message message;
    int flag = 0, index, indices[2];
    MPI_Sendrecv_replace(in, 1, MPI_INT, next, TAG, MPI_ANY_SOURCE, TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv_init(in, 1, MPI_INT, previous, TAG, WORLD, &two[0]);
    MPI_Send_init(&out, 1, MPI_INT, next, TAG, WORLD, &two[1]);
    MPI_Startall(2, two), MPI_Waitall(2, two, MPI_STATUSES_IGNORE);
    MPI_Start(&two[0]), MPI_Start(&two[1]);
    for (int left = 2; left; left -= index)
        MPI_Waitsome(2, two, &index, indices, MPI_STATUSES_IGNORE);
    MPI_Request_free(&two[0]), MPI_Request_free(&two[1]);
    MPI_Irecv(in, 1, MPI_INT, previous, rank == 1 ? TAG : MPI_ANY_TAG, WORLD, &two[0]);
    MPI_Issend(&out, 1, MPI_INT, next, TAG, WORLD, &two[1]);
    MPI_Waitany(2, two, &index, MPI_STATUS_IGNORE);
    while (!flag)
        MPI_Testall(2, two, &flag, MPI_STATUSES_IGNORE);
    MPI_Isend(&out, 1, MPI_INT, next, TAG, WORLD, &two[0]);
    for (flag = 0; !flag;)
        MPI_Improbe(previous, TAG, WORLD, &flag, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&two[0], MPI_STATUS_IGNORE);
    MPI_Send(&out, 1, MPI_INT, MPI_PROC_NULL, TAG, WORLD);
}

static void wrong_tag(void) {
    exchange_in_every_way();
    if (rank == 0)
        MPI_Send(&out, 1, MPI_INT, 1, TAG + 1, WORLD);
    if (rank < 2)
        receive(1 - rank, TAG, WORLD);
}

/* The odd ranks, in reverse: 3 and 1 are 0 and 1 there. */
static void halves(void) {
    MPI_Comm half, copy;
    MPI_Request two[2];
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_dup(half, &copy);
    MPI_Barrier(copy);
    if (rank == 1)
        MPI_Barrier(copy);
    if (rank == 3) {
        MPI_Isend(&out, 1, MPI_INT, 1, TAG, half, &two[0]);
        MPI_Irecv(in, 1, MPI_INT, 1, TAG, copy, &two[1]);
        MPI_Waitall(2, two, MPI_STATUSES_IGNORE); /* halves */
    }
}

static void anyone(void) {
    receive(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
}

static void roots(void) {
    MPI_Bcast(in, 1, MPI_INT, rank == 2 ? 1 : 0, WORLD); /* roots */
}

static void early_end(void) {
    if (rank == 0)
        receive(1, TAG, WORLD);
    else
        MPI_Finalize(), exit(0);
}

/* Ranks 0 and 1 wait for each other only if rank 3 is forgotten. */
static void anyone_but_one_sleeps(void) {
    if (rank == 3)
        pause();
    receive(rank ? 0 : MPI_ANY_SOURCE, TAG, WORLD);
}

/* Rank 0's send is buffered and done. Only its receive, from a rank that sleeps, holds it up. */
static void buffered(void) {
    MPI_Request two[2];
    if (rank == 0) {
        MPI_Isend(&out, 1, MPI_INT, 1, TAG + 1, WORLD, &two[0]);
        MPI_Irecv(in, 1, MPI_INT, 3, TAG, WORLD, &two[1]);
        MPI_Waitall(2, two, MPI_STATUSES_IGNORE);
    }
    if (rank == 1)
        receive(0, TAG, WORLD);
    if (rank == 3)
        pause();
}

static void *send_later(void *unused) {
    pause();
    MPI_Send(&out, 1, MPI_INT, previous, TAG, WORLD);
    return unused;
}

static void thread(void) {
    pthread_t sender;
    pthread_create(&sender, NULL, send_later, NULL);
    receive(next, TAG, WORLD);
}

/* Each step makes eight of a kind, on a single rank. */
static void make_handles(const char *kind, int frees) {
    static MPI_Request held[HELD];
    MPI_Datatype type;
    MPI_Comm copy;
    MPI_Request request;
    for (int i = 0; i < HELD; i++)
        MPI_Recv_init(in, 1, MPI_INT, 0, i, MPI_COMM_SELF, &held[i]);
    for (int step = 0; step < STEPS; step++, usleep(PAUSE_US)) {
        for (int i = 0; i < 8; i++) {
            if (frees || !strcmp(kind, "datatypes"))
                MPI_Type_vector(2, 1, 2, MPI_INT, &type); /* datatypes */
            if (frees || !strcmp(kind, "requests")) {
                MPI_Irecv(in, 1, MPI_INT, 0, TAG, MPI_COMM_SELF, &request); /* requests */
                MPI_Send(&out, 1, MPI_INT, 0, TAG, MPI_COMM_SELF);
            }
            if (frees) {
                MPI_Comm_dup(MPI_COMM_SELF, &copy), MPI_Comm_free(&copy);
                MPI_Type_free(&type), MPI_Wait(&request, MPI_STATUS_IGNORE);
            }
        }
    }
}

static void datatypes(void) { make_handles("datatypes", 0); }
static void requests(void) { make_handles("requests", 0); }
static void tidy(void) { make_handles("", 1); }

static void windows(void) {
    MPI_Win window;
    for (;;)
        MPI_Win_create(in, sizeof in, 1, MPI_INFO_NULL, MPI_COMM_SELF, &window); /* windows */
}

static const struct {
    const char *name;
    void (*run)(void);
} modes[] = {
    {"wrong-tag", wrong_tag}, {"halves", halves},       {"anyone", anyone},
    {"roots", roots},         {"early-end", early_end}, {"one-sleeps", anyone_but_one_sleeps},
    {"buffered", buffered},   {"thread", thread},       {"datatypes", datatypes},
    {"requests", requests},   {"tidy", tidy},           {"windows", windows},
};

int main(int argc, char **argv) {
    int level = strcmp(argv[1], "thread") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % 4, previous = (rank + 3) % 4;
    MPI_Barrier(WORLD);
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (!strcmp(argv[1], modes[i].name))
            modes[i].run();
    MPI_Barrier(WORLD); /* last-barrier */
    return MPI_Finalize();
}
