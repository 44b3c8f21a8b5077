/* A task of srun: task_memory healthy|oom-watcher|oom-sibling|sigkill
 *
 * The victim is the task whose cgroup the watcher shares, or the other one. It finds that out by
 * counting the processes of its cgroup.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int is_beside_watcher(void) {
    char line[512], path[600] = "";
    FILE *file = fopen("/proc/self/cgroup", "r");
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = 0;
        if (strstr(line, ":memory:"))
            snprintf(path, sizeof path, "/sys/fs/cgroup/memory%s/cgroup.procs", strchr(line, '/'));
        else if (line[0] == '0' && !path[0])
            snprintf(path, sizeof path, "/sys/fs/cgroup%s/cgroup.procs", strchr(line, '/'));
    }
    int count = 0;
    for (file = fopen(path, "r"); fgets(line, sizeof line, file);) count++;
    printf("%s holds %d\n", path, count);
    fflush(stdout);
    return count > 1;
}

int main(int argc, char **argv) {
    getchar(); /* Until the watcher has begun its record. */
    int is_victim = is_beside_watcher() == !strcmp(argv[1], "oom-watcher");
    if (is_victim && !strcmp(argv[1], "sigkill")) raise(SIGKILL);
    while (is_victim && !strncmp(argv[1], "oom", 3))
        mmap(NULL, 1 << 22, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (strcmp(argv[1], "healthy")) pause();
}
