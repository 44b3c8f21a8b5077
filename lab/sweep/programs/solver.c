/* A small two-rank job. $MODE adds a step or a bug; as an argument it would show in the log. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CELLS = 1 << 17 };
static int rank, size;

static int is(const char *mode) { return getenv("MODE") && !strcmp(getenv("MODE"), mode); }

static double *new_field(long cells)
{
    double *field = calloc(cells, sizeof *field);
    if (!field) {
        fprintf(stderr, "solver: failed to allocate %zu bytes\n", cells * sizeof *field);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return field;
}

static void exchange(double *out, double *in, int sent, int expected, int peer)
{
    MPI_Sendrecv(out, sent, MPI_DOUBLE, peer, 0, in, expected, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void share(MPI_Aint bytes)
{
    MPI_Win window;
    char *table;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &table, &window);
    memset(table, 1, 1 << 20);
    MPI_Win_free(&window);
}

/* Atomic mode and the shared file pointer are what make MPI-IO lock. */
static void save(double *field, const char *name)
{
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_atomicity(file, 1);
    MPI_File_write_at(file, rank * 512, field, 64, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_write_shared(file, field, 64, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void smooth(double *field, int cells)
{
    double copy[cells];
    memset(copy, 0, sizeof copy);
    field[0] = copy[rank];
}

int main(int argc, char **argv)
{
    double *none = NULL;
    int side = 1500;
    if (is("before-init"))
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != 2) {
        fprintf(stderr, "solver: rank %d of %d: the grid needs 2 ranks\n", rank, size);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    double *out = new_field(CELLS), *in = new_field(CELLS);
    exchange(out, in, 8, 8, 1 - rank);
    exchange(out, in, CELLS, CELLS, 1 - rank);

    if (is("window")) share(1 << 20);
    if (is("file")) save(out, "field.dat");
    if (is("large-frame")) smooth(out, 1 << 23);
    if (is("huge-malloc")) new_field(1L << 42);
    if (is("overflowed-size")) new_field(side * side * side);
    if (is("huge-alloc-mem")) MPI_Alloc_mem(1L << 48, MPI_INFO_NULL, &none);
    if (is("huge-window")) share(1L << 47);
    if (is("overflowed-count")) MPI_Bcast(out, side * side * side, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (is("null") && rank) *none = 1;
    if (is("divide")) out[0] = side / (size - 2);
    if (is("assert")) assert(out[0] > 0);
    if (is("bad-rank")) exchange(out, in, 8, 8, size);
    if (is("truncate")) exchange(out, in, 64, 8, 1 - rank);
    if (is("bad-path")) save(out, "results/field.dat");
    if (is("exit") && rank) exit(3);
    if (is("wait")) sleep(60);
    if (is("abort") && rank) {
        fprintf(stderr, "solver: residual is nan at step 12\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    MPI_Allreduce(out, in, 1024, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
