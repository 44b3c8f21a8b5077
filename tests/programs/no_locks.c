/* Preloaded, it answers as NFS does without its lock daemon. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int fcntl(int file, int command, void *argument) {
    if (command != F_SETLK && command != F_SETLKW) return syscall(SYS_fcntl, file, command, argument);
    errno = ENOLCK;
    return -1;
}

int fcntl64(int file, int command, void *argument) { return fcntl(file, command, argument); }
