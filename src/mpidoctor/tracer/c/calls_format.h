/* The file of a rank's MPI calls, which call_tables.py reads. Change the magic with the layout. */
#ifndef CALLS_FORMAT_H
#define CALLS_FORMAT_H

#include <stdint.h>

#define CALLS_MAGIC "MPIDCAL1"
enum { RECENT_CALLS = 8, COMMUNICATORS = 256, RECENT_COLLECTIVES = 16, REQUESTS = 4096 };
enum { CHANNELS = 8192, LANES = 61, FUNCTION_SLOTS = 256, NAME_BYTES = 32, THREAD_STARTS = 16 };
/* Of a peer, a tag or a lane. */
enum { ANY = -1 };
/* The stack of a call has this kind plus its function's number, and holds the handles made there.
 * Each counts as so many bytes, which keeps the stack in a full table. */
enum { FIRST_CALL_KIND = 256, HANDLE_BYTES = 16384 };

enum action { NOTHING, RECEIVE, PROBE, SEND, SYNCHRONOUS_SEND, COLLECTIVE, UNKNOWN };
enum call_flag { RETURNED = 1, OPAQUE = 2, AWAITS_UNKNOWN = 4 };
enum request_flag { ACTIVE = 1, PERSISTENT = 2, BUFFERED = 4 };
enum rank_flag {
    ALLOWS_THREADS = 1,
    CALLS_FROM_THREADS = 2,
    /* Its counts of messages, or its open requests, are not complete. */
    UNCOUNTED = 4,
};

struct site {
    uint32_t stack, generation;
};

/* The peer is a rank of the world. A collective has its root there, as it was given, and for a
 * count its number on the communicator. */
struct operation {
    uint64_t communicator, count;
    int32_t peer, tag;
    uint32_t action, unused;
};

struct call {
    uint64_t serial, began_ns;
    uint32_t function, flags;
    struct site site;
    struct operation operations[2];
};

struct collective {
    int32_t function, root;
    struct site site;
};

/* The id is the same on all its ranks, and 0 in a free slot. */
struct communicator {
    uint64_t id, size, collectives;
    struct collective recent[RECENT_COLLECTIVES];
};

struct request {
    uint64_t handle;
    /* The low bits of the serial of the last call that waited for it. */
    uint32_t awaited, flags;
    struct operation operation;
};

/* The messages to and from one peer whose communicator and tag add up to one lane. */
struct channel {
    int32_t peer;
    int16_t lane, is_used;
    uint32_t sent, received;
    /* Of the last one that was sent. */
    uint64_t communicator;
    int64_t tag;
};

struct calls {
    char magic[8];
    int64_t rank, size;
    uint64_t job, flags, serial;
    /* Frames: the first function of threads, one for each module. */
    uint64_t thread_starts[THREAD_STARTS];
    char names[FUNCTION_SLOTS][NAME_BYTES];
    struct call recent[RECENT_CALLS];
    struct communicator communicators[COMMUNICATORS];
    struct request requests[REQUESTS];
    struct channel channels[CHANNELS];
};

#endif
