/* Writes every other word of a file through MPI-IO, for which ROMIO takes a lock. */
#include <mpi.h>
#include <stdio.h>

int main(int count, char **words) {
    int rank, numbers[8] = {0};
    MPI_File file;
    MPI_Datatype every_other;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_vector(8, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "scattered.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, rank * 1024, MPI_INT, every_other, "native", MPI_INFO_NULL);
    MPI_File_write(file, numbers, 8, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    if (!rank) puts("written");
    return MPI_Finalize();
}
