/* Starts MPI, with MPI_THREAD_MULTIPLE if it has an argument, and tells the level that it got. */
#include <mpi.h>
#include <stdio.h>

int main(int count, char **words) {
    int provided, cell = 0, is_threaded = count > 1;
    MPI_Win window;
    MPI_Init_thread(&count, &words, is_threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    /* Some components refuse threads only when a window is made. */
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_free(&window);
    printf("@mpidoctor-threads:%s@\n", provided == MPI_THREAD_MULTIPLE     ? "multiple"
                                       : provided == MPI_THREAD_SERIALIZED ? "serialized"
                                       : provided == MPI_THREAD_FUNNELED   ? "funneled"
                                                                           : "single");
    return MPI_Finalize();
}
