/* waits WAY [FILE]: prints "ready", then waits in one way. It uses no MPI.
   The tests find the lines by their comments. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static char large[1 << 20];
static volatile sig_atomic_t signals;
static volatile int never;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void *spin(void *unused) {
    while (!never) now(); /* spin */
    return unused;
}

static void count_signal(int number) { signals += number > 0; }

static void pause_in_handler(int number) {
    while (number) pause(); /* handler */
}

static void descend(int depth) {
    if (depth) descend(depth - 1);
}

/* The array keeps old return addresses, and hides how far away the frame pointer is. */
static void sleep_below_array(int size) {
    descend(100);
    volatile char array[size];
    pause(); /* array */
    array[0] = 0;
}

static void check(int is_right, const char *call) {
    if (!is_right) printf("%s was cut short: %s\n", call, strerror(errno)), exit(1);
}

static void *serve_slowly(void *ends) {
    static char block[sizeof large / 8];
    for (int *pipes = ends;;) {
        for (size_t left = sizeof large; left; left -= read(pipes[0], block, sizeof block)) usleep(1000);
        usleep(20000);
        check(write(pipes[3], "", 1) == 1, "write");
    }
}

/* Every call must run its full time, until the file exists. */
static void wait_in_every_call(const char *file) {
    struct timespec time = {0, 20000000};
    struct epoll_event event;
    int pipes[4], epoll = epoll_create1(0), rounds = 0;
    pthread_t thread;
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    check(!pipe(pipes) && !pipe(pipes + 2), "pipe");
    pthread_create(&thread, NULL, serve_slowly, pipes);
    for (; access(file, F_OK); rounds++) {
        double start = now();
        check(epoll_wait(epoll, &event, 1, 20) == 0, "epoll_wait");
        check(nanosleep(&time, NULL) == 0, "nanosleep");
        check(sigtimedwait(&set, NULL, &time) < 0 && errno == EAGAIN, "sigtimedwait");
        check(poll(NULL, 0, 20) == 0, "poll");
        check(now() - start >= 0.08, "a wait");
        check(write(pipes[1], large, sizeof large) == sizeof large, "write");
        check(read(pipes[2], large, 1) == 1, "read");
        for (start = now(); now() - start < 0.05;) continue;
    }
    printf("%d rounds\n", rounds);
}

int main(int argc, char **argv) {
    const char *way = argv[1], *file = argv[argc - 1];
    struct epoll_event event = {EPOLLIN};
    pthread_t thread;
    int ends[2];

    alarm(120);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (!strcmp(file, "private")) prctl(PR_SET_DUMPABLE, 0);
    signal(SIGRTMIN, count_signal);
    signal(SIGUSR1, pause_in_handler);
    if (!strcmp(way, "join")) pthread_create(&thread, NULL, spin, NULL);
    check(!pipe(ends), "pipe");
    puts("ready");
    fflush(stdout);

    if (!strcmp(way, "spin")) spin(NULL); /* spinner */
    if (!strcmp(way, "join")) pthread_join(thread, NULL);
    if (!strcmp(way, "open")) open(file, O_RDONLY); /* open */
    if (!strcmp(way, "read")) return read(open(file, O_RDWR), large, 1);
    if (!strcmp(way, "write")) return write(ends[1], large, sizeof large);
    if (!strcmp(way, "poll")) poll(&(struct pollfd){ends[0], POLLIN}, 1, -1);
    if (!strcmp(way, "timed-poll")) poll(&(struct pollfd){ends[0], POLLIN}, 1, 100000);
    if (!strcmp(way, "sleep")) sleep(100); /* sleep */
    if (!strcmp(way, "array")) sleep_below_array(100000); /* arrays */
    if (!strcmp(way, "calls")) wait_in_every_call(file);
    if (!strcmp(way, "epoll")) {
        int epoll = epoll_create1(0);
        epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
        printf("%d\n", epoll_wait(epoll, &event, 1, -1));
    }
    if (!strcmp(way, "signals")) {
        while (access(file, F_OK)) continue;
        printf("%d\n", signals);
    }
    return 0;
}
