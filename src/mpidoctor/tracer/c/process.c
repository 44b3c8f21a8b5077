/* Start, exit, fork, and the way in and out of the tracer. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

enum { SHORT_LIFE_NS = 1000000000 };

struct trace *trace;
bool has_python;
__thread bool is_main_thread;
volatile unsigned fork_count;
static bool never;
static bool *tracing = &never;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread volatile bool inside;
static __thread int callers_errno;

bool enter(void)
{
    if (inside || !*__atomic_load_n(&tracing, __ATOMIC_ACQUIRE))
        return false;
    inside = true;
    callers_errno = errno;
    return true;
}

void leave(void)
{
    errno = callers_errno;
    inside = false;
}

void lock(void)
{
    pthread_mutex_lock(&mutex);
}

void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* Direct system calls: memory hooks take locks of their own, and may be our caller. */
void *private_pages(size_t bytes)
{
    long pages = syscall(SYS_mmap, NULL, bytes, (long)(PROT_READ | PROT_WRITE),
                         (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
    return pages == -1 ? NULL : (void *)pages;
}

void release_pages(void *pages, size_t bytes)
{
    syscall(SYS_munmap, pages, bytes);
}

static int64_t rank_from_environment(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                                        "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = getenv(names[i]);
        if (value && *value && !value[strspn(value, "0123456789")])
            return strtol(value, NULL, 10);
    }
    return -1;
}

static void describe_process(void)
{
    const char *node = getenv("SLURMD_NODENAME");
    memcpy(trace->magic, MAGIC, sizeof trace->magic);
    trace->pid = getpid();
    trace->rank = rank_from_environment();
    if (node && *node)
        snprintf(trace->node, sizeof trace->node, "%s", node);
    else
        gethostname(trace->node, sizeof trace->node - 1);
}

/* A child shares its parent's file, and may have inherited a held lock. An exec starts afresh. */
static void stop_in_child(void)
{
    *tracing = false;
}

static void count_fork(void)
{
    fork_count++;
}

static bool prepare(const char *folder)
{
    bool *flag = private_pages(sizeof *flag);
    has_python = find_python();
    is_main_thread = true;
    trace = private_pages(trace_bytes());
    if (!flag || !trace || !choose_file(folder) ||
        pthread_atfork(count_fork, count_fork, stop_in_child))
        return false;
    /* From Linux 4.14 this also covers the forks that run no handlers. */
    syscall(SYS_madvise, flag, sizeof *flag, (long)MADV_WIPEONFORK);
    describe_process();
    start_clock();
    *flag = true;
    __atomic_store_n(&tracing, flag, __ATOMIC_RELEASE);
    return true;
}

__attribute__((constructor)) static void start(void)
{
    int error = errno;
    const char *folder = getenv("MPIDOCTOR_TRACE_DIR");
    if (folder && *folder && prepare(folder) && enter()) {
        test_mmap();
        refresh_modules();
        leave();
    }
    errno = error;
}

__attribute__((destructor)) static void finish(void)
{
    if (!enter())
        return;
    refresh_modules();
    lock();
    advance_history();
    recheck_mmap();
    /* A helper such as sort, which took a large buffer and gave it back. */
    if (trace->elapsed_ns < SHORT_LIFE_NS && !holds_much())
        withdraw();
    unlock();
    leave();
}
