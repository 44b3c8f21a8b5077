/* For a program that fails at once: wait until the watcher holds one of its threads. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int is_traced(void) {
    glob_t found;
    char line[256];
    int tracer = 0;
    if (glob("/proc/self/task/*/status", 0, NULL, &found)) return 0;
    for (size_t at = 0; at < found.gl_pathc && !tracer; at++) {
        FILE *status = fopen(found.gl_pathv[at], "r");
        while (status && fgets(line, sizeof line, status)) sscanf(line, "TracerPid: %d", &tracer);
        if (status) fclose(status);
    }
    globfree(&found);
    return tracer;
}

#ifdef __cplusplus
extern "C"
#endif
void until_traced(void) {
    for (int tries = getenv("UNWATCHED") ? 0 : 500; tries > 0 && !is_traced(); tries--) usleep(20000);
}
