// A stand-in for libnvidia-ml.so.1, after NVIDIA's nvml.h. The folder STATE holds its world:
//   gpus      a line a GPU: total MiB, then MIG instances (which share that evenly) or -1 if denied
//   held/*    a line an allocation: GPU, MIG instance, pid, MiB (-1: not available), MPS client
//   fault     a function's name and a return code, "hang" or "crash"
// An allocation counts while its process lives. A pid below 0 is given as it is, less the sign,
// like that of another namespace. -DOLDEST and -DNEWEST leave one version of the lists.
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION };
enum { NOT_FOUND = 6, INSUFFICIENT_SIZE };
enum { MOST_GPUS = 8, MIG_SLOTS = 7, MOST_PROCESSES = 512, RESERVED_MIB = 400 };

typedef struct { int gpu, instance, instances; unsigned long long total; } device_t;
typedef struct { unsigned long long total, free, used; } memory_t;
typedef struct { unsigned pid; unsigned long long used; } info_v1_t;
typedef struct { unsigned pid; unsigned long long used; unsigned gpu_id, compute_id; } info_v2_t;

static device_t gpus[MOST_GPUS], instances[MOST_GPUS][MIG_SLOTS];
static unsigned count;
static int is_initialised;

static int fault(const char *function) {
    char name[99], what[9];
    FILE *file = fopen(STATE "/fault", "r");
    int is_ours = file && fscanf(file, "%98s %8s", name, what) == 2 && !strcmp(name, function);
    if (file) fclose(file);
    if (!is_ours) return is_initialised ? SUCCESS : UNINITIALIZED;
    if (!strcmp(what, "crash")) raise(SIGSEGV);
    while (!strcmp(what, "hang")) pause();
    return atoi(what);
}
#define ENTER() do { int code = fault(__func__); if (code) return code; } while (0)

// `mps` is 0 or 1, or -1 for both.
static unsigned holders(const device_t *device, int mps, info_v2_t *found) {
    unsigned n = 0;
    DIR *folder = opendir(STATE "/held");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char path[999];
        snprintf(path, sizeof path, STATE "/held/%s", entry->d_name);
        FILE *file = fopen(path, "r");
        int gpu, instance, pid, is_client;
        long long mib;
        while (file && fscanf(file, "%d %d %d %lld %d", &gpu, &instance, &pid, &mib, &is_client) == 5) {
            if (gpu != device->gpu || (device->instance >= 0 && instance != device->instance)) continue;
            if ((mps >= 0 && mps != is_client) || (pid > 0 && getpgid(pid) < 0)) continue;
            unsigned i = 0, id = device->instance;
            while (i < n && found[i].pid != (unsigned)abs(pid)) i++;
            if (i == n) found[n++] = (info_v2_t){abs(pid), 0, id, device->instance < 0 ? id : 0};
            found[i].used = mib < 0 ? (unsigned long long)-1 : found[i].used + (mib << 20);
        }
        if (file) fclose(file);
    }
    closedir(folder);
    return n;
}

int nvmlInitWithFlags(unsigned flags) {
    (void)flags;
    FILE *file = fopen(STATE "/gpus", "r");
    unsigned long long mib;
    int parts;
    for (count = 0; fscanf(file, "%llu %d", &mib, &parts) == 2; count++) {
        gpus[count] = (device_t){count, -1, parts, mib << 20};
        for (int i = 0; i < parts; i++) instances[count][i] = (device_t){count, i, 0, (mib << 20) / parts};
    }
    fclose(file);
    is_initialised = 1;
    return SUCCESS;
}

int nvmlInit_v2(void) {
    puts("A library may print.");
    fflush(stdout);
    nvmlInitWithFlags(0);
    return fault(__func__);
}

int nvmlDeviceGetCount_v2(unsigned *found) { ENTER(); *found = count; return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device_t **device) {
    ENTER();
    if (index >= count) return INVALID_ARGUMENT;
    if (gpus[index].instances < 0) return NO_PERMISSION;
    *device = &gpus[index];
    return SUCCESS;
}

int nvmlDeviceGetName(device_t *device, char *name, unsigned length) {
    ENTER();
    snprintf(name, length, "Stand-in%s", device->instance < 0 ? "" : " MIG");
    return SUCCESS;
}

int nvmlDeviceGetUUID(device_t *device, char *uuid, unsigned length) {
    ENTER();
    snprintf(uuid, length, "%s-%d%dc0ffee-1234-5678-9abc-def012345678",
             device->instance < 0 ? "GPU" : "MIG", device->gpu, device->instance + 1);
    return SUCCESS;
}

int nvmlDeviceGetMigMode(device_t *device, unsigned *current, unsigned *pending) {
    ENTER();
    if (!device->instances) return NOT_SUPPORTED;
    *current = *pending = 1;
    return SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(device_t *device, unsigned *slots) {
    ENTER();
    *slots = device->instances ? MIG_SLOTS : 0;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(device_t *device, unsigned index, device_t **instance) {
    ENTER();
    if ((int)index >= device->instances) return NOT_FOUND;
    *instance = &instances[device->gpu][index];
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(device_t *device, memory_t *memory) {
    ENTER();
    if (device->instances) return NO_PERMISSION;
    info_v2_t found[MOST_PROCESSES];
    unsigned long long used = (unsigned long long)RESERVED_MIB << 20;
    for (unsigned i = 0, n = holders(device, -1, found); i < n; i++)
        used += found[i].used == (unsigned long long)-1 ? 1 << 30 : found[i].used;
    if (used > device->total) used = device->total;
    *memory = (memory_t){device->total, device->total - used, used};
    return SUCCESS;
}

static int list(device_t *device, int mps, unsigned *room, void *infos, size_t entry_bytes) {
    if (device->instances) return NO_PERMISSION;
    info_v2_t found[MOST_PROCESSES];
    unsigned given = *room, n = *room = holders(device, mps, found);
    if (n > given) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < n; i++) memcpy((char *)infos + i * entry_bytes, &found[i], entry_bytes);
    return SUCCESS;
}

#define LISTS(version, entry) \
    int nvmlDeviceGetComputeRunningProcesses##version(device_t *device, unsigned *n, entry *infos) { \
        ENTER(); \
        return list(device, 0, n, infos, sizeof(entry)); \
    } \
    int nvmlDeviceGetMPSComputeRunningProcesses##version(device_t *device, unsigned *n, entry *infos) { \
        ENTER(); \
        return list(device, 1, n, infos, sizeof(entry)); \
    }

#ifndef NEWEST
LISTS(, info_v1_t)
#endif
#if !defined OLDEST && !defined NEWEST
LISTS(_v2, info_v2_t)
#endif
#ifndef OLDEST
LISTS(_v3, info_v2_t)
#endif
