/* Uses memory in known ways, without MPI: tracer_heap MODE [ARGUMENT...] */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline))
#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "not so: %s\n", #holds), exit(1)))
enum { MB = 1000000, MIB = 1 << 20 };

static __thread void *volatile kept;
static int worker_rounds = 20000;
static const char *allocator = "malloc";

SITE static void *take(size_t size)
{
    void *block = NULL;
    if (!strcmp(allocator, "malloc"))
        block = malloc(size);
    else if (!strcmp(allocator, "calloc"))
        block = calloc(size / 4, 4);
    else if (!strcmp(allocator, "realloc"))
        block = realloc(kept = malloc(size / 2), size);
    else if (!strcmp(allocator, "aligned_alloc"))
        block = aligned_alloc(16, size);
    else if (!strcmp(allocator, "memalign"))
        block = memalign(64, size);
    else if (!strcmp(allocator, "valloc"))
        block = valloc(size);
    else
        CHECK(posix_memalign(&block, 64, size) == 0);
    return kept = block;
}

/* Twins: they reach the allocator at the same depth, from the same place. */
SITE static void leaky(size_t size)
{
    kept = take(size);
}

SITE static void tidy(size_t size)
{
    free(take(size));
}

static void leak(size_t size, size_t total)
{
    for (size_t held = 0; held < total; held += size) {
        leaky(size);
        tidy(size);
    }
}

static void *worker(void *unused)
{
    static void *passed;
    for (int i = 0; i < worker_rounds; i++) {
        leaky(400);
        free(__atomic_exchange_n(&passed, malloc(100 + i * 7 % 50000), __ATOMIC_ACQ_REL));
        if (i % 50 == 0)
            munmap(mmap(NULL, 8192, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8192);
    }
    return unused;
}

static void threads(int forks)
{
    pthread_t ids[8];
    for (int i = 0; i < 8; i++)
        CHECK(pthread_create(&ids[i], NULL, worker, NULL) == 0);
    for (int i = 0, status; i < forks; i++) {
        if (fork() == 0) {
            leak(MB, 20 * MB);
            exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    for (int i = 0; i < 8; i++)
        pthread_join(ids[i], NULL);
}

static void child_frees(int with_handlers)
{
    void *block = take(30 * MB);
    if ((with_handlers ? fork() : syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L)) == 0) {
        free(block);
        leak(MB, 50 * MB);
        exit(0);
    }
    wait(NULL);
}

SITE static void refused(void)
{
    volatile size_t huge = (size_t)1 << 60;
    void *block = take(30 * MB), *aligned;
    for (int i = 0; i < 3; i++)
        CHECK(!(kept = malloc(huge)) && errno == ENOMEM);
    CHECK(!(kept = realloc(block, huge)) && errno == ENOMEM);
    CHECK(!(kept = calloc(huge, huge)) && errno == ENOMEM);
    CHECK(posix_memalign(&aligned, 3, 10) == EINVAL);
    CHECK(mmap(NULL, 4096, PROT_READ, MAP_SHARED, -1, 0) == MAP_FAILED && errno == EBADF);
    errno = EDOM;
    tidy(MB);
    CHECK(errno == EDOM);
}

SITE static void maps(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *area = mmap(NULL, 64 * MIB, PROT_WRITE, flags, -1, 0);
    kept = mmap(NULL, 512 * MIB, PROT_NONE, flags, -1, 0);
    munmap(area, 4 * MIB);
    munmap(area + 20 * MIB, 10 * MIB);
    kept = mmap(area + 10 * MIB, 2 * MIB, PROT_NONE, flags | MAP_FIXED, -1, 0);
    CHECK(mremap(area + 30 * MIB, 34 * MIB, 40 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

/* Each value of `path` is another call stack. */
SITE static void branch(unsigned path, int depth)
{
    if (!depth)
        leaky(40000);
    else if (path & 1)
        branch(path >> 1, depth - 1), kept = NULL;
    else
        branch(path >> 1, depth - 1), kept = &allocator;
}

static void plugins(char **paths)
{
    for (; *paths; paths++) {
        void *plugin = dlopen(*paths, RTLD_NOW | RTLD_LOCAL);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "run"))();
        dlclose(plugin);
    }
}

static void churn(long rounds, size_t largest)
{
    static void *slots[1024];
    uint32_t random = 1;
    for (long i = 0; i < rounds; i++) {
        random = random * 1664525 + 1013904223;
        free(slots[i % 1024]);
        slots[i % 1024] = malloc(16 + (random >> 8) % largest);
        *(char *)slots[i % 1024] = 1;
    }
}

int main(int count, char **words)
{
    const char *mode = words[1];
    long number = count > 2 ? atol(words[2]) : 0;
    if (!strcmp(mode, "leak")) {
        allocator = words[3];
        leak(number, 30 * MB);
    } else if (!strcmp(mode, "killed")) {
        for (int i = 0; i < 100; i++) {
            leak(1000, 300000);
            usleep(number);
        }
        raise(SIGKILL);
    } else if (!strcmp(mode, "crowd")) {
        for (unsigned path = 0; path < 4096; path++) {
            branch(path, 12);
            if (path >= 2048)
                leak(20000, 20000);
        }
    } else if (!strcmp(mode, "endless")) {
        for (;;)
            leak(MB, MB), free(take(20 * MB)), usleep(1000);
    } else if (!strcmp(mode, "threads")) {
        threads(number);
    } else if (!strcmp(mode, "brief-threads")) {
        worker_rounds = 200;
        leak(MB, 31 * MB);
        threads(0);
    } else if (!strcmp(mode, "fork")) {
        child_frees(number);
    } else if (!strcmp(mode, "refused")) {
        refused();
    } else if (!strcmp(mode, "maps")) {
        maps();
    } else if (!strcmp(mode, "plugins")) {
        plugins(words + 2);
    } else {
        churn(number, atol(words[3]));
    }
    return 0;
}
