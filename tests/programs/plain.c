/* A rank without MPI, for comparing a watched job with a bare one. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void tell(int number) {
    char line[] = {'0' + number / 10, '0' + number % 10, '\n'};
    write(1, line, sizeof line);
}

static void *crash(void *unused) {
    *(volatile int *)unused = 1;
    return NULL;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "signals")) { /* Prints its id, then each signal, until its input ends. */
        signal(SIGINT, tell);
        signal(SIGTERM, tell);
        signal(SIGUSR1, tell);
        signal(SIGXCPU, tell);
        printf("%d\n", getpid());
        fflush(stdout);
        while (getchar() != EOF) {}
    } else if (!strcmp(mode, "thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, crash, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(mode, "brief")) {
        memset(malloc(32 << 20), 1, 32 << 20);
        usleep(100000);
        _exit(3);
    }
    return 0;
}
