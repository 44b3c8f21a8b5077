/* A preload that fails the Nth call of one kind, and the later ones that a real limit would.
 *
 * FAIL_IN       "ranks" or "launcher": the processes to act in
 * FAIL_JOURNAL  a file that gets the line "failed" at the first failure
 * FAIL_CALL, FAIL_NTH, FAIL_ERRNO
 *
 * Without FAIL_CALL nothing fails, and the journal gets "KIND N PLACE" for the first call from
 * each place in the code. Those are the values of N that can give a new message.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define KINDS(X) \
    X(mmap) X(malloc) X(shmget) X(shmat) X(shm_open) X(ftruncate) X(pthread_create) X(fork) \
    X(socket) X(pipe) X(open) X(eventfd) X(epoll) X(connect) X(getaddrinfo) X(process_vm_readv) \
    X(sched_setaffinity) X(lock) X(mkdir) X(ibv_reg_mr) X(ibv_create_qp)
#define AS_ENUM(name) KIND_##name,
#define AS_NAME(name) #name,
enum kind { KINDS(AS_ENUM) KIND_COUNT };
static const char *const names[] = {KINDS(AS_NAME)};

/* Smaller requests come from memory that the heap already has, so no limit refuses them. */
enum { SMALLEST_MALLOC = 32 * 1024, PLACES = 4096 };

static const char *journal, *chosen;
static int active, nth, error, counts[KIND_COUNT], place_count;
static size_t refused_size;
static void *places[PLACES];

__attribute__((constructor)) static void start(void)
{
    const char *where = getenv("FAIL_IN");
    int is_rank = getenv("PMI_RANK") || getenv("PMIX_RANK");
    journal = getenv("FAIL_JOURNAL");
    chosen = getenv("FAIL_CALL");
    if (chosen) {
        nth = atoi(getenv("FAIL_NTH"));
        error = atoi(getenv("FAIL_ERRNO"));
    }
    active = where && journal && is_rank == !strcmp(where, "ranks");
}

static void note(const char *line)
{
    int file = syscall(SYS_openat, AT_FDCWD, journal, O_WRONLY | O_APPEND);
    syscall(SYS_write, file, line, strlen(line));
    syscall(SYS_close, file);
}

static void note_if_new(enum kind kind, int count, void *place)
{
    char line[64];
    for (int i = 0; i < place_count && i < PLACES; i++)
        if (places[i] == place)
            return;
    places[__sync_fetch_and_add(&place_count, 1) % PLACES] = place;
    /* The offset in the page names a place in every process, wherever its library was loaded. */
    snprintf(line, sizeof line, "%s %d %lx\n", names[kind], count, (unsigned long)place & 0xfff);
    note(line);
}

static int fails(enum kind kind, size_t size, void *place)
{
    if (!active)
        return 0;
    int count = __sync_add_and_fetch(&counts[kind], 1);
    if (!chosen) {
        note_if_new(kind, count, place);
        return 0;
    }
    if (strcmp(chosen, names[kind]) || count < nth)
        return 0;
    if (count == nth) {
        refused_size = size;
        note("failed\n");
    }
    if (size < refused_size)
        return 0;
    errno = error;
    return 1;
}

#define FAILS(kind, size) fails(KIND_##kind, size, __builtin_return_address(0))
#define REAL(name) \
    ({ \
        static __typeof__(name) *real; \
        real ? real : (real = dlsym(RTLD_NEXT, #name)); \
    })
#define WRAP(type, name, parameters, arguments, refused, result) \
    type name parameters { return (refused) ? (result) : REAL(name) arguments; }

/* dlsym allocates, so the allocator is reached by glibc's other names for it. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
#define NO_MEMORY(size) ((size) >= SMALLEST_MALLOC && FAILS(malloc, size))
void *malloc(size_t size) { return NO_MEMORY(size) ? NULL : __libc_malloc(size); }
void *calloc(size_t n, size_t size) { return NO_MEMORY(n * size) ? NULL : __libc_calloc(n, size); }
void *realloc(void *old, size_t size) { return NO_MEMORY(size) ? NULL : __libc_realloc(old, size); }
WRAP(int, posix_memalign, (void **to, size_t step, size_t size), (to, step, size),
     NO_MEMORY(size), error)

/* Huge pages are tried and done without, and their shortage is another cause. */
WRAP(void *, mmap, (void *at, size_t size, int mode, int flags, int file, off_t from),
     (at, size, mode, flags, file, from), !(flags & MAP_HUGETLB) && FAILS(mmap, size), MAP_FAILED)
WRAP(int, shmget, (key_t key, size_t size, int flags), (key, size, flags),
     flags & IPC_CREAT && !(flags & SHM_HUGETLB) && FAILS(shmget, size), -1)
WRAP(void *, shmat, (int id, const void *at, int flags), (id, at, flags), FAILS(shmat, 0),
     (void *)-1)
WRAP(int, shm_open, (const char *name, int flags, mode_t mode), (name, flags, mode),
     flags & O_CREAT && FAILS(shm_open, 0), -1)
WRAP(int, ftruncate, (int file, off_t size), (file, size), FAILS(ftruncate, size), -1)
WRAP(int, posix_fallocate, (int file, off_t from, off_t size), (file, from, size),
     FAILS(ftruncate, size), error)
WRAP(int, pthread_create, (pthread_t *id, const pthread_attr_t *how, void *run(void *), void *with),
     (id, how, run, with), FAILS(pthread_create, 0), error)
WRAP(pid_t, fork, (void), (), FAILS(fork, 0), -1)
WRAP(int, socket, (int family, int type, int protocol), (family, type, protocol),
     FAILS(socket, 0), -1)
WRAP(int, socketpair, (int family, int type, int protocol, int ends[2]),
     (family, type, protocol, ends), FAILS(socket, 0), -1)
WRAP(int, pipe, (int ends[2]), (ends), FAILS(pipe, 0), -1)
WRAP(int, pipe2, (int ends[2], int flags), (ends, flags), FAILS(pipe, 0), -1)
WRAP(int, eventfd, (unsigned count, int flags), (count, flags), FAILS(eventfd, 0), -1)
WRAP(int, epoll_create, (int size), (size), FAILS(epoll, 0), -1)
WRAP(int, epoll_create1, (int flags), (flags), FAILS(epoll, 0), -1)
WRAP(ssize_t, process_vm_readv,
     (pid_t pid, const struct iovec *to, unsigned long n, const struct iovec *from,
      unsigned long m, unsigned long flags),
     (pid, to, n, from, m, flags), FAILS(process_vm_readv, 0), -1)
WRAP(int, sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t *cpus), (pid, size, cpus),
     FAILS(sched_setaffinity, 0), -1)
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode),
     !strncmp(path, "/tmp/", 5) && access(path, F_OK) && FAILS(mkdir, 0), -1)
WRAP(int, getaddrinfo,
     (const char *name, const char *port, const struct addrinfo *hints, struct addrinfo **found),
     (name, port, hints, found), name && *name > '9' && FAILS(getaddrinfo, 0), EAI_NONAME)
WRAP(struct hostent *, gethostbyname, (const char *name), (name), FAILS(getaddrinfo, 0),
     (h_errno = HOST_NOT_FOUND, NULL))

/* No firewall or route stands between a process and 127.0.0.1. */
static int is_routed(const struct sockaddr_in *to)
{
    return to->sin_family == AF_INET && ntohl(to->sin_addr.s_addr) >> 24 != IN_LOOPBACKNET;
}
WRAP(int, connect, (int file, __CONST_SOCKADDR_ARG to, socklen_t size), (file, to, size),
     is_routed(to.__sockaddr_in__) && FAILS(connect, 0), -1)

/* RTLD_NEXT does not see a library that a plugin brought in. Every argument fits a register. */
#define WRAP_VERB(name, kind) \
    void *name(long a, long b, long c, long d, long e) \
    { \
        __typeof__(name) *real = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), #name); \
        return fails(kind, 0, __builtin_return_address(0)) ? NULL : real(a, b, c, d, e); \
    }
WRAP_VERB(ibv_reg_mr, KIND_ibv_reg_mr)
WRAP_VERB(ibv_reg_mr_iova2, KIND_ibv_reg_mr)
WRAP_VERB(ibv_create_qp, KIND_ibv_create_qp)

#define LAST_ARGUMENT(after) \
    ({ \
        va_list rest; \
        va_start(rest, after); \
        long last = va_arg(rest, long); \
        va_end(rest); \
        last; \
    })
WRAP(int, open, (const char *path, int flags, ...), (path, flags, LAST_ARGUMENT(flags)),
     FAILS(open, 0), -1)
#define IS_LOCK(command) ((command) == F_SETLK || (command) == F_SETLKW)
WRAP(int, fcntl, (int file, int command, ...), (file, command, LAST_ARGUMENT(command)),
     IS_LOCK(command) && FAILS(lock, 0), -1)
WRAP(int, fcntl64, (int file, int command, ...), (file, command, LAST_ARGUMENT(command)),
     IS_LOCK(command) && FAILS(lock, 0), -1)
