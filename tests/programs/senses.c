/* Small programs that would notice a watcher: senses NAME [plain]
   Each prints what it saw. Unless it is to be plain, it runs between MPI_Init and MPI_Finalize. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;
static volatile sig_atomic_t caught;
static sigjmp_buf way_back;
static int uses_mpi;

static void say(long result) { printf("%ld %s\n", result, result < 0 ? strerror(errno) : ""); }
static void count(int number) { (void)number, caught++; }
static void jump(int number) { siglongjmp(way_back, number); }
static void *nothing(void *argument) { return argument; }
static void on(int number, void (*handler)(int)) {
  sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL);
}

/* Its SIGCHLD is ignored, and under ptrace interrupts the parent all the same. */
static void child_ends_soon(void) { if (!fork()) usleep(30000), _exit(0); }

static void epoll(void) {
  struct epoll_event event;
  child_ends_soon(), say(epoll_wait(epoll_create1(0), &event, 1, 150));
}

static void *epoll_there(void *argument) { return epoll(), argument; }

static void epoll_in_a_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, epoll_there, NULL), pthread_join(thread, NULL);
}

static void long_write(void) {
  static char data[1000000];
  int ends[2];
  pipe(ends), child_ends_soon();
  if (!fork()) {
    close(ends[1]), usleep(120000);
    while (read(ends[0], data, sizeof data) > 0) continue;
    _exit(0);
  }
  say(write(ends[1], data, sizeof data)), close(ends[1]);
}

static void timed_receive(void) {
  int ends[2];
  char byte;
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(*ends, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 150000}, sizeof(struct timeval));
  child_ends_soon(), say(recv(*ends, &byte, 1, 0));
}

static void timed_signal_wait(void) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGRTMIN + 3), child_ends_soon();
  say(sigtimedwait(&set, NULL, &(struct timespec){0, 150000000}));
}

static void ignored_signal(void) {
  struct epoll_event event;
  if (!fork()) usleep(30000), kill(getppid(), SIGWINCH), usleep(200000), _exit(0);
  say(epoll_wait(epoll_create1(0), &event, 1, 150));
}

static void sleep_through_an_exit(void) { child_ends_soon(), say(usleep(100000)); }

static void alarm_interrupts(void) {
  on(SIGALRM, count), ualarm(200000, 0), say(pause()), say(caught);
}

static void interval_timer(void) {
  on(SIGALRM, count), setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  while (caught < 100) continue;
  ualarm(0, 0), puts("ticked");
}

static void profiling_timer(void) {
  on(SIGPROF, count), setitimer(ITIMER_PROF, &(struct itimerval){{0, 4000}, {0, 4000}}, NULL);
  while (caught < 10) free(malloc(100000));
  signal(SIGPROF, SIG_IGN), puts("profiled");
}

static void timer_descriptor(void) {
  int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  unsigned long expirations;
  timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {0, 80000000}}, NULL);
  child_ends_soon(), say(read(timer, &expirations, sizeof expirations));
}

static void signal_storm(void) {
  on(SIGUSR1, count);
  for (int i = 0; i < 20000; i++) raise(SIGUSR1);
  say(caught);
}

/* The library's thread is then the only one that can take it. */
static void blocked_signal(void) {
  sigset_t set;
  on(SIGUSR2, count), sigemptyset(&set), sigaddset(&set, SIGUSR2);
  pthread_sigmask(SIG_BLOCK, &set, NULL), kill(getpid(), SIGUSR2), usleep(50000);
  pthread_sigmask(SIG_UNBLOCK, &set, NULL);
  while (!caught) usleep(1000);
  say(caught);
}

static void handled_fault(void) {
  char *volatile page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  on(SIGSEGV, jump);
  int number = sigsetjmp(way_back, 1);
  if (!number) *page = 1;
  say(number);
}

static void handled_trap(void) { on(SIGTRAP, count), raise(SIGTRAP), say(caught); }

static void stop_and_continue(void) {
  static char state[256];
  pid_t parent = getpid(), child = fork();
  if (!child) {
    snprintf(state, sizeof state, "until grep -q stopped /proc/%d/status; do sleep .01; done", parent);
    system(state), kill(parent, SIGCONT), _exit(0);
  }
  raise(SIGSTOP), say(waitpid(child, NULL, 0) == child);
}

static void fork_storm(void) {
  int sum = 0, status;
  for (int i = 0; i < 150; i++) {
    if (!fork()) _exit(i % 7);
    wait(&status), sum += WEXITSTATUS(status);
  }
  say(sum);
}

static void spawn_storm(void) {
  int failures = 0, status;
  for (pid_t i = 0, child; i < 40; i++) {
    posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ);
    waitpid(child, &status, 0), failures += status != 0;
  }
  say(failures);
}

static void thread_storm(void) {
  pthread_t thread;
  int failures = 0;
  for (int i = 0; i < 2000; i++)
    failures += pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL);
  say(failures);
}

static void no_strange_child(void) { say(waitpid(-1, NULL, WNOHANG | __WALL)); }

static void child_signal(void) {
  int status;
  if (!fork()) signal(SIGTERM, SIG_DFL), raise(SIGTERM);
  wait(&status), say(status);
}

static void tracer_pid(void) { fflush(stdout), system("grep TracerPid /proc/$PPID/status"); }
static void trace_me(void) {
  if (!fork()) _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0);
  int status;
  wait(&status), say(status);
}

static void attach_to_a_child(void) {
  pid_t child = fork();
  if (!child) pause();
  usleep(50000), say(ptrace(PTRACE_SEIZE, child, NULL, NULL));
  kill(child, SIGKILL), waitpid(child, NULL, 0);
}

static void entries(const char *folder) {
  int found = 0;
  for (DIR *listing = opendir(folder); readdir(listing);) found++;
  say(found);
}

static void threads(void) { entries("/proc/self/task"); }
static void descriptors(void) { entries("/proc/self/fd"); }
static void privileges(void) { say(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)), say(prctl(PR_GET_DUMPABLE)); }

static void leave_mpi(void) { fflush(stdout); if (uses_mpi) MPI_Finalize(); }
static void exec_afterwards(void) { leave_mpi(), execlp("echo", "echo", "became", NULL); }
static void fail_afterwards(void) { leave_mpi(), exit(5); }
static void *last_words(void *argument) { return usleep(100000), puts("last"), argument; }

static void main_ends_first(void) {
  pthread_t thread;
  leave_mpi(), pthread_create(&thread, NULL, last_words, NULL), pthread_exit(NULL);
}

static void many_lines(void) {
  for (int i = 0; i < 60000; i++) printf("open /data/%x.h5 failed: Cannot allocate memory\n", i * 40503);
}

static void one_long_line(void) { for (int i = 0; i < 3000000; i++) putchar('x'); }
static void binary_output(void) { for (int i = 0; i < 500000; i++) putchar(i * 7919 >> 3); }
static void killed(void) { raise(SIGKILL); }
static void crashed(void) { signal(SIGSEGV, SIG_DFL), raise(SIGSEGV); }

#define SENSE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } senses[] = {
  SENSE(epoll), SENSE(epoll_in_a_thread), SENSE(long_write), SENSE(timed_receive),
  SENSE(timed_signal_wait), SENSE(ignored_signal), SENSE(sleep_through_an_exit),
  SENSE(alarm_interrupts), SENSE(interval_timer), SENSE(profiling_timer), SENSE(timer_descriptor),
  SENSE(signal_storm), SENSE(blocked_signal), SENSE(handled_fault), SENSE(handled_trap),
  SENSE(stop_and_continue), SENSE(fork_storm), SENSE(spawn_storm), SENSE(thread_storm),
  SENSE(no_strange_child), SENSE(child_signal), SENSE(tracer_pid), SENSE(trace_me),
  SENSE(attach_to_a_child), SENSE(threads), SENSE(descriptors), SENSE(privileges),
  SENSE(exec_afterwards), SENSE(fail_afterwards), SENSE(main_ends_first), SENSE(many_lines),
  SENSE(one_long_line), SENSE(binary_output), SENSE(killed), SENSE(crashed),
};

int main(int argc, char **argv) {
  if ((uses_mpi = argc < 3)) MPI_Init(&argc, &argv);
  usleep(50000); /* For the watcher to find the library's thread. */
  for (size_t i = 0; i < sizeof senses / sizeof *senses; i++)
    if (!strcmp(argv[1], senses[i].name)) return senses[i].run(), leave_mpi(), 0;
  return 64;
}
