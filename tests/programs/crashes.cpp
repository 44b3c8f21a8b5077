// Usage: crashes EDGE. It takes a cube of bytes, and multiplies in 64 bits, or with a second
// argument in 32.
#include <mpi.h>

#include <cstdlib>

extern "C" void until_traced();

int main(int count, char **words) {
    MPI_Init(&count, &words);
    until_traced();
    long edge = atol(words[1]), size = edge * edge * edge;
    char *volatile cube = new char[count > 2 ? static_cast<int>(size) : size];  // the request
    delete[] cube;
    MPI_Finalize();
}
