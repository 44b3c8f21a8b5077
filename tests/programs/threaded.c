/* Asks for MPI_THREAD_MULTIPLE and makes a window. With an argument, it then blames the level. */
#include <mpi.h>
#include <stdio.h>

int main(int count, char **words) {
    int provided, cell = 0;
    MPI_Win window;
    MPI_Init_thread(&count, &words, MPI_THREAD_MULTIPLE, &provided);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_free(&window);
    fprintf(stderr, "%s\n", count > 1 ? words[1] : "threads work");
    MPI_Finalize();
    return count > 1;
}
