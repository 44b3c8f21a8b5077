/* Jobs that stand still, and healthy ones that look like them. Usage: hangs MODE [SECONDS]
 * Tests find a line by the word in its comment. */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TAG = 7, LARGE = 1 << 22 };
static int rank, size, next, previous;
static double seconds = 1e6;
static char buffer[LARGE];

static void receive_cycle(void) {
    MPI_Recv(buffer, 1, MPI_CHAR, next, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* recv-cycle */
    MPI_Send(buffer, 1, MPI_CHAR, previous, TAG, MPI_COMM_WORLD);
}

static void send_cycle(void) {
    MPI_Send(buffer, LARGE, MPI_CHAR, next, TAG, MPI_COMM_WORLD); /* send-cycle */
    MPI_Recv(buffer, LARGE, MPI_CHAR, previous, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void wait_cycle(void) {
    MPI_Request request;
    MPI_Irecv(buffer, 1, MPI_CHAR, next, TAG, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* wait-cycle */
    MPI_Send(buffer, 1, MPI_CHAR, previous, TAG, MPI_COMM_WORLD);
}

static void mismatch(void) {
    int one = 1, sum;
    if (rank == 1)
        MPI_Bcast(buffer, 1, MPI_CHAR, 3 % size, MPI_COMM_WORLD); /* mismatch-odd */
    else
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* mismatch-rest */
}

static void fifo(void) {
    if (rank == 1) {
        mkfifo("input.fifo", 0600);
        close(open("input.fifo", O_RDONLY)); /* fifo-open */
    }
}

/* srun, unless it is told to, does not end the job for that. */
static void vanish(void) {
    if (rank == 1)
        raise(SIGKILL);
}

static void stop(void) {
    if (rank == 1)
        raise(SIGSTOP); /* stop */
}

static void collectives(void) {
    double end = MPI_Wtime() + seconds;
    for (int goes_on = 1, all; goes_on; goes_on = all) {
        goes_on = MPI_Wtime() < end;
        MPI_Allreduce(&goes_on, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
}

/* Every look finds the same stacks, and no byte of the program's changes. */
static void barriers(void) {
    for (;;)
        MPI_Barrier(MPI_COMM_WORLD);
}

static void ring(void) {
    for (;;) {
        if (rank)
            MPI_Recv(buffer, 1, MPI_CHAR, previous, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(buffer, 1, MPI_CHAR, next, TAG, MPI_COMM_WORLD);
        if (!rank)
            MPI_Recv(buffer, 1, MPI_CHAR, previous, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void serial(void) {
    volatile double sum = 0;
    for (double end = MPI_Wtime() + seconds; rank == 0 && MPI_Wtime() < end;)
        for (int i = 0; i < 10000000; i++)
            sum += i; /* serial */
}

static void serial_sleep(void) {
    if (rank == 0)
        sleep(seconds); /* serial-sleep */
}

static void serial_child(void) {
    if (rank == 0 && system("while :; do :; done") != 0) /* serial-child */
        exit(1);
}

static const struct {
    const char *name;
    void (*run)(void);
} modes[] = {
    {"recv-cycle", receive_cycle}, {"send-cycle", send_cycle},     {"wait-cycle", wait_cycle},
    {"mismatch", mismatch},        {"fifo", fifo},                 {"vanish", vanish},
    {"stop", stop},                {"collectives", collectives},   {"barriers", barriers},
    {"ring", ring},                {"serial", serial},             {"serial-sleep", serial_sleep},
    {"serial-child", serial_child},
};

static int is_rank_one(void) {
    const char *told = getenv("OMPI_COMM_WORLD_RANK");
    told = told ? told : getenv("PMI_RANK");
    return told && atoi(told) == 1;
}

int main(int argc, char **argv) {
    if (argc > 2)
        seconds = atof(argv[2]);
    if (!strcmp(argv[1], "init") && is_rank_one())
        pause();            /* before-init */
    MPI_Init(&argc, &argv); /* in-init */
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("started"), fflush(stdout);
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (!strcmp(argv[1], modes[i].name))
            modes[i].run();
    MPI_Barrier(MPI_COMM_WORLD); /* last-barrier */
    MPI_Finalize();
    return 0;
}
