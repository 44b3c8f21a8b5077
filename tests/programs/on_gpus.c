// on_gpus STATE HOW MIB [LAST_MIB]: take memory of the stand-in's GPUs (nvml.c), as CUDA would give it.
// HOW is "first" (the first visible GPU), "own" (that of the rank) or "stray" (both, the first for a
// bare context). Once the file STATE/go appears, rank 0 asks for LAST_MIB more.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *state;

static void take(int gpu, long mib) {
    char path[999];
    snprintf(path, sizeof path, "%s/held/%d", state, getpid());
    FILE *file = fopen(path, "a");
    fprintf(file, "%d -1 %d %ld 0\n", gpu, getpid(), mib);
    fclose(file);
}

static long free_mib(int gpu) {
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW), *device;
    unsigned long long memory[3];
    if (!nvml) return 0;
    ((int (*)(unsigned))dlsym(nvml, "nvmlInitWithFlags"))(0);
    ((int (*)(unsigned, void **))dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2"))(gpu, &device);
    ((int (*)(void *, void *))dlsym(nvml, "nvmlDeviceGetMemoryInfo"))(device, memory);
    return memory[1] >> 20;
}

int main(int argc, char **argv) {
    int rank;
    char path[999];
    state = argv[1];
    snprintf(path, sizeof path, "%s/libcuda.so.1", state);
    dlopen(path, RTLD_NOW);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int first = visible ? atoi(visible) : 0, gpu = strcmp(argv[2], "first") ? rank : first;
    if (!strcmp(argv[2], "stray") && gpu != first) take(first, 500);
    take(gpu, atol(argv[3]));
    printf("rank %d on GPU %d\n", rank, gpu);
    fflush(stdout);
    snprintf(path, sizeof path, "%s/go", state);
    while (access(path, F_OK)) usleep(20000);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && argc > 4 && atol(argv[4]) > free_mib(gpu)) {
        fprintf(stderr, "CUDA out of memory. Tried to allocate %s.00 MiB\n", argv[4]);
        exit(1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
