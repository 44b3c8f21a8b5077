/* Samples of pages that stay readable when the pages are unmapped.
 *
 * What is spliced into a socket refers to its page and is not copied, so a peek gives the page's
 * present content. The adapter has pinned these pages already. System calls are direct, since
 * libc's are cancellation points and may be another tool's. */
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "stale.h"

enum { OUT, IN, ENDS };
enum { ENTRY_BYTES = sizeof(struct samples), USUAL_FILE_LIMIT = 1024, OWN_DESCRIPTORS = 8 };

static struct queue {
    int ends[ENDS];
    ino_t inodes[ENDS];
} queue = {{-1, -1}, {0, 0}};
int held_count;

static ino_t socket_inode(int file)
{
    struct stat status;
    return file >= 0 && fstat(file, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

/* The program may have closed our descriptor, and been given its number. */
static bool is_ours(const struct queue *pair, int end)
{
    return pair->inodes[end] && socket_inode(pair->ends[end]) == pair->inodes[end];
}

static void close_queue(struct queue *pair)
{
    for (int end = 0; end < ENDS; end++)
        if (is_ours(pair, end))
            syscall(SYS_close, pair->ends[end]);
    *pair = (struct queue){{-1, -1}, {0, 0}};
}

/* With high numbers, so that the program's files get the ones that they would have got. */
static bool open_queue(struct queue *pair)
{
    struct rlimit limit;
    int low[ENDS];
    if (getrlimit(RLIMIT_NOFILE, &limit) ||
        syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, low))
        return false;
    long top = limit.rlim_cur < USUAL_FILE_LIMIT ? (long)limit.rlim_cur : USUAL_FILE_LIMIT;
    for (int end = 0; end < ENDS; end++) {
        pair->ends[end] = (int)syscall(SYS_fcntl, low[end], F_DUPFD_CLOEXEC, top - OWN_DESCRIPTORS);
        pair->inodes[end] = socket_inode(pair->ends[end]);
        syscall(SYS_close, low[end]);
    }
    return pair->inodes[OUT] && pair->inodes[IN];
}

static bool give_up(void)
{
    close_queue(&queue);
    held_count = 0;
    trace->flags |= MISSED_BUFFERS;
    return false;
}

static long splice_bytes(int from, int to, long bytes)
{
    return syscall(SYS_splice, from, NULL, to, NULL, bytes, (long)SPLICE_F_NONBLOCK);
}

static void close_pipe(const int pipe[ENDS])
{
    syscall(SYS_close, pipe[OUT]);
    syscall(SYS_close, pipe[IN]);
}

static bool append(const uintptr_t at[SAMPLES])
{
    struct iovec parts[SAMPLES];
    int pipe[ENDS];
    if (held_count ? !is_ours(&queue, OUT) || !is_ours(&queue, IN) : !open_queue(&queue))
        return give_up();
    if (syscall(SYS_pipe2, pipe, O_CLOEXEC | O_NONBLOCK))
        return give_up();
    for (int i = 0; i < SAMPLES; i++)
        parts[i] = (struct iovec){(void *)at[i], SAMPLE_BYTES};
    /* A GPU's memory is refused here, which leaves the other samples as they are. */
    long taken = syscall(SYS_vmsplice, pipe[IN], parts, (long)SAMPLES, (long)SPLICE_F_NONBLOCK);
    long added = taken == ENTRY_BYTES ? splice_bytes(pipe[OUT], queue.ends[IN], taken) : 0;
    close_pipe(pipe);
    if (added == ENTRY_BYTES)
        return ++held_count;
    trace->flags |= MISSED_BUFFERS;
    return (added || !held_count) && give_up();
}

static bool move_entries(int count, const int pipe[ENDS], const struct queue *to)
{
    for (long left = (long)count * ENTRY_BYTES, moved; left; left -= moved) {
        moved = splice_bytes(queue.ends[OUT], pipe[IN], left);
        if (moved <= 0 || splice_bytes(pipe[OUT], to->ends[IN], moved) != moved)
            return false;
    }
    return true;
}

static bool skip_entries(int count)
{
    struct samples unused;
    while (count--)
        if (syscall(SYS_read, queue.ends[OUT], &unused, sizeof unused) != ENTRY_BYTES)
            return false;
    return true;
}

/* The others move to a new socket: one that is partly read still holds the pages that were read. */
void release_samples(int first, int count)
{
    struct queue next = {{-1, -1}, {0, 0}};
    int pipe[ENDS], kept = held_count - count;
    bool works = is_ours(&queue, OUT);
    if (works && !kept) {
        /* A forked child has the socket too, so closing it is not enough. */
        skip_entries(count);
    } else if (works && (works = !syscall(SYS_pipe2, pipe, O_CLOEXEC | O_NONBLOCK))) {
        works = open_queue(&next) && move_entries(first, pipe, &next) && skip_entries(count) &&
                move_entries(kept - first, pipe, &next);
        close_pipe(pipe);
    }
    close_queue(&queue);
    queue = next;
    held_count = kept;
    if (!works)
        give_up();
}

bool read_held(int index, struct samples *samples)
{
    int file = queue.ends[OUT], offset = index * ENTRY_BYTES;
    return (is_ours(&queue, OUT) &&
            !syscall(SYS_setsockopt, file, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset) &&
            syscall(SYS_recvfrom, file, samples, sizeof *samples, MSG_PEEK, NULL, NULL) ==
                ENTRY_BYTES) ||
           give_up();
}

/* Through the kernel, since the program's buffer may not be valid. */
bool read_mapped(const uintptr_t at[SAMPLES], struct samples *samples)
{
    struct iovec to = {samples, sizeof *samples}, from[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        from[i] = (struct iovec){(void *)at[i], SAMPLE_BYTES};
    return syscall(SYS_process_vm_readv, trace->pid, &to, 1L, from, (long)SAMPLES, 0L) ==
           ENTRY_BYTES;
}

/* A kernel that copied the bytes at any step would make every buffer look stale. */
static bool follows_pages(void)
{
    static struct samples own __attribute__((aligned(SAMPLE_BYTES)));
    struct samples held, mapped;
    uintptr_t at[SAMPLES];
    memset(&own, 1, sizeof own);
    for (int i = 0; i < SAMPLES; i++)
        at[i] = (uintptr_t)own.bytes[i];
    if (!append(at) || !append(at))
        return give_up();
    release_samples(0, 1);
    memset(&own, 2, sizeof own);
    if (!read_mapped(at, &mapped) || !read_held(0, &held) || memcmp(&held, &mapped, sizeof held))
        return give_up();
    release_samples(0, 1);
    return true;
}

bool hold_samples(const uintptr_t at[SAMPLES])
{
    static bool is_tested, works;
    if (!is_tested)
        works = follows_pages();
    is_tested = true;
    return works && append(at);
}
