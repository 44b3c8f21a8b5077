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
static bool fill(int file)
{
    struct statfs system;
    int flags = NO_COPY_ON_WRITE;
    if (fstatfs(file, &system) == 0 && (uint32_t)system.f_type == BTRFS_MAGIC &&
        ioctl(file, SET_FILE_FLAGS, &flags))
        return false;
    if (fallocate(file, 0, 0, trace_bytes()) && (errno == ENOSPC || errno == EDQUOT))
        return false;
    return write(file, trace, trace_bytes()) == (ssize_t)trace_bytes();
}

static void move_to_file(void)
{
    struct rlimit limit;
    /* Writing past this limit raises SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < trace_bytes())
        return;
    int file = open(partial, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    if (fill(file) && rename(partial, path) == 0) {
        long pages = syscall(SYS_mmap, NULL, trace_bytes(), (long)(PROT_READ | PROT_WRITE),
                             (long)MAP_SHARED, (long)file, 0L);
        if (pages != -1) {
            release_pages(trace, trace_bytes());
            trace = (struct trace *)pages;
            in_file = true;
        } else {
            /* Out of address space or mappings. What was written says so, but ends here. */
            trace->dropped++;
            if (pwrite(file, trace, offsetof(struct trace, node), 0) < 0)
                unlink(path);
        }
    } else {
        unlink(partial);
    }
    close(file);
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
