/* Moves the tables from private memory into a mapped file, once a process proves worth it. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tracer.h"

/* From linux/magic.h and linux/fs.h. */
#define BTRFS_MAGIC 0x9123683eu
#define SET_FILE_FLAGS _IOW('f', 2, long)
#define NO_COPY_ON_WRITE 0x00800000

static char path[PATH_MAX], partial[PATH_MAX];
static bool in_file, for_good;

size_t trace_bytes(void)
{
    return has_python ? sizeof *trace : offsetof(struct trace, python_names);
}

bool choose_file(const char *folder)
{
    char host[HOST_NAME_MAX + 1] = "", here[PATH_MAX] = "";
    gethostname(host, sizeof host - 1);
    /* The program may change directory before the file is made. */
    if (*folder != '/' && !getcwd(here, sizeof here))
        return false;
    return snprintf(path, PATH_MAX, "%s/%s/%s-%d.trace", here, folder, host, getpid()) < PATH_MAX &&
           snprintf(partial, PATH_MAX, "%s.new", path) < PATH_MAX;
}

/* A store to a page that has no block behind it gives SIGBUS when the disk is full. */
static bool fill(int file, const void *content, size_t bytes)
{
    struct statfs system;
    int flags = NO_COPY_ON_WRITE;
    if (fstatfs(file, &system) == 0 && (uint32_t)system.f_type == BTRFS_MAGIC &&
        ioctl(file, SET_FILE_FLAGS, &flags))
        return false;
    if (fallocate(file, 0, 0, bytes) && (errno == ENOSPC || errno == EDQUOT))
        return false;
    return write(file, content, bytes) == (ssize_t)bytes;
}

/* The file's descriptor, or -1. It gets its name only when it is whole. */
static int create(const char *name, const void *content, size_t bytes)
{
    struct rlimit limit;
    /* Writing past this limit raises SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < bytes)
        return -1;
    int file = open(partial, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || (fill(file, content, bytes) && rename(partial, name) == 0))
        return file;
    unlink(partial);
    close(file);
    return -1;
}

static void *map(int file, size_t bytes)
{
    long pages = syscall(SYS_mmap, NULL, bytes, (long)(PROT_READ | PROT_WRITE), (long)MAP_SHARED,
                         (long)file, 0L);
    return pages == -1 ? NULL : (void *)pages;
}

static void move_to_file(void)
{
    int file = create(path, trace, trace_bytes());
    if (file < 0)
        return;
    struct trace *mapped = map(file, trace_bytes());
    if (mapped) {
        release_pages(trace, trace_bytes());
        trace = mapped;
        in_file = true;
    } else {
        /* Out of address space or mappings. What was written says so, but ends here. */
        trace->dropped++;
        if (pwrite(file, trace, offsetof(struct trace, node), 0) < 0)
            unlink(path);
    }
    close(file);
}

void *map_beside(const char *suffix, const void *content, size_t bytes)
{
    char name[PATH_MAX];
    int cancel_state, stem = (int)(strrchr(path, '.') - path);
    if (!in_file || snprintf(name, PATH_MAX, "%.*s%s", stem, path, suffix) >= PATH_MAX)
        return NULL;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int file = create(name, content, bytes);
    void *mapped = file < 0 ? NULL : map(file, bytes);
    if (file >= 0)
        close(file);
    if (!mapped)
        unlink(name);
    pthread_setcancelstate(cancel_state, NULL);
    return mapped;
}

void publish_for_now(void)
{
    static bool tried;
    int cancel_state;
    if (tried)
        return;
    tried = true;
    /* open and write are cancellation points, and we hold the lock. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    move_to_file();
    pthread_setcancelstate(cancel_state, NULL);
}

void publish(void)
{
    for_good = true;
    publish_for_now();
}

void withdraw(void)
{
    if (in_file && !for_good)
        unlink(path);
}
