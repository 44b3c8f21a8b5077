/* With -DDRIVER, a stand-in for libibverbs whose "adapter" keeps the pages that it registered.
 * With -DLIBRARY, an MPI of MPICH's ABI on top of it, with a registration cache and one rank.
 * Otherwise a program: stand_in_cache CACHE CALL [ROUNDS]
 *   CACHE  deaf, lazy (hears of unmaps, and deregisters at its next use), paging (on demand), off.
 *          The variable of that name overrides it. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORLD = 0x44000000, BYTE = 0x4c00010d, NO_REQUEST = 0x2c000000, ON_DEMAND = 1 << 6 };
enum { EAGER_BYTES = 16384, BYTES = 65536, REGIONS = 256 };
/* Messages to the near peer go through shared memory. */
enum { FAR = 1, NEAR = 2 };
struct region {
    char *start, *pages;
    size_t bytes;
};
struct region *ibv_reg_mr(void *pd, void *start, size_t bytes, int access);
int ibv_dereg_mr(struct region *region);

#if defined(DRIVER)
/* The buffers are shared mappings, of which mremap makes a second view. */
struct region *ibv_reg_mr(void *pd, void *start, size_t bytes, int access)
{
    struct region *region = malloc(sizeof *region);
    *region = (struct region){start, access & ON_DEMAND ? start : mremap(start, 0, bytes, MREMAP_MAYMOVE), bytes};
    return region;
}

int ibv_dereg_mr(struct region *region)
{
    if (region->pages != region->start)
        munmap(region->pages, region->bytes);
    return free(region), 0;
}
#elif defined(LIBRARY)
const char *cache_kind;
char MPIR_Dup_fn, incoming;
int incoming_bytes;
static struct region *cache[REGIONS];
static char is_unmapped[REGIONS];
static struct { char *buffer; int bytes, peer; } posted;

void cache_hears(char *start)
{
    for (int i = 0; i < REGIONS; i++)
        is_unmapped[i] |= !strcmp(cache_kind, "lazy") && cache[i] && cache[i]->start == start;
}

static char *pages_of(char *buffer, int bytes, int peer)
{
    int place = 0;
    if (bytes <= EAGER_BYTES || peer == NEAR)
        return buffer;
    for (int i = REGIONS; i--;) {
        if (cache[i] && (is_unmapped[i] || !strcmp(cache_kind, "off")))
            ibv_dereg_mr(cache[i]), cache[i] = NULL, is_unmapped[i] = 0;
        if (cache[i] && cache[i]->start == buffer)
            return cache[i]->pages;
        place = cache[i] ? place : i;
    }
    cache[place] = ibv_reg_mr(NULL, buffer, bytes, strcmp(cache_kind, "paging") ? 0 : ON_DEMAND);
    return cache[place]->pages;
}

int PMPI_Initialized(int *flag) { return *flag = 1, 0; }
int PMPI_Finalized(int *flag) { return *flag = 0; }
int PMPI_Query_thread(int *level) { return *level = 0; }
int PMPI_Comm_rank(int comm, int *rank) { return *rank = 0; }
int PMPI_Comm_size(int comm, int *size) { return *size = 3, 0; }
int PMPI_Type_size(int type, int *bytes) { return *bytes = 1, 0; }
int PMPI_Comm_group(void) { return 1; }
int PMPI_Group_translate_ranks(void) { return 1; }
int PMPI_Group_free(void) { return 1; }

int MPI_Send(char *buffer, int bytes, int type, int peer, int tag, int comm)
{
    incoming = pages_of(buffer, bytes, peer)[bytes / 2];
    return 0;
}

int MPI_Irecv(char *buffer, int bytes, int type, int peer, int tag, int comm, int *request)
{
    posted.buffer = buffer, posted.bytes = incoming_bytes, posted.peer = peer;
    return *request = 7, 0;
}

int MPI_Wait(int *request, void *status)
{
    memset(pages_of(posted.buffer, posted.bytes, posted.peer), incoming, posted.bytes);
    return *request = NO_REQUEST, 0;
}
#else
extern const char *cache_kind;
extern char incoming;
extern int incoming_bytes;
void cache_hears(char *start);
int MPI_Send(char *, int, int, int, int, int), MPI_Wait(int *, void *);
int MPI_Irecv(char *, int, int, int, int, int, int *);
static int wrong;
static char mark;

static char *mapped_anew(char *old)
{
    int flags = MAP_SHARED | MAP_ANONYMOUS | (old ? MAP_FIXED : 0);
    cache_hears(old);
    return mmap(old, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
}

static void send_from(char *buffer, int bytes, int peer)
{
    memset(buffer, mark = mark % 100 + 1, BYTES);
    MPI_Send(buffer, bytes, BYTE, peer, 0, WORLD);
    wrong += incoming != mark;
}

static void receive_into(char *buffer, int bytes)
{
    int request;
    memset(buffer, 0, BYTES);
    incoming = mark = mark % 100 + 1, incoming_bytes = bytes;
    MPI_Irecv(buffer, BYTES, BYTE, FAR, 0, WORLD, &request);
    MPI_Wait(&request, NULL);
    wrong += buffer[0] != mark;
}

/* As a program that closes all that it did not open, and then gets these numbers. */
static void take_high_descriptors(void)
{
    int own = open("own", O_RDWR | O_CREAT, 0600);
    for (int file = 1016; file < 1024; file++)
        assert(dup2(own, file) == file);
}

int main(int argc, char **argv)
{
    const char *call = argv[2];
    int lowest = dup(0);
    close(lowest);
    cache_kind = getenv("CACHE") ?: argv[1];
    char *buffer = mapped_anew(NULL), *others[100];
    send_from(buffer, BYTES, FAR);
    if (!strcmp(call, "crowd")) {
        /* More than are watched at once. All but the last are released from among the others. */
        for (int i = 0; i < 100; i++)
            send_from(others[i] = mapped_anew(NULL), BYTES, FAR);
        const char *kind = cache_kind;
        cache_kind = "lazy";
        for (int i = 70; i < 90; i++)
            send_from(mapped_anew(others[i]), BYTES, FAR);
        cache_kind = kind, buffer = others[95];
    }
    if (!strcmp(call, "descriptors"))
        take_high_descriptors();
    for (int round = argc > 3 ? atoi(argv[3]) : 3; round--;) {
        if (strcmp(call, "kept"))
            buffer = mapped_anew(buffer);
        if (!strcmp(call, "receive") || !strcmp(call, "short-receive"))
            receive_into(buffer, *call == 'r' ? BYTES : 100);
        else if (strcmp(call, "unused"))
            send_from(buffer, strcmp(call, "short") ? BYTES : EAGER_BYTES, strcmp(call, "near") ? FAR : NEAR);
    }
    assert(dup(0) == lowest + !strcmp(call, "descriptors"));
    for (int file = 1016; file < 1024 && !strcmp(call, "descriptors"); file++)
        assert(lseek(file, 0, SEEK_END) == 0);
    printf("%d\n", wrong);
    return 0;
}
#endif
