/* Finds registrations that are used after their memory was unmapped.
 *
 * Unmaps cannot be watched: a bare system call passes every hook, and a hook of ours could change
 * what the library's own hooks hear. So we keep hold of a few bytes of the pages that were pinned.
 * While they are the program's pages, they read the same as its buffer.
 *
 * All of this is called under the lock, unless it says otherwise. */
#ifndef STALE_H
#define STALE_H

#include "calls_format.h"
#include "tracer.h"

#pragma GCC visibility push(hidden)

enum { SAMPLES = 3, SAMPLE_BYTES = 64, MOST_HELD = 64 };
struct samples {
    char bytes[SAMPLES][SAMPLE_BYTES];
};

/* held_pages.c: a list of samples. It is emptied when its sockets fail. */
extern int held_count;
bool hold_samples(const uintptr_t at[SAMPLES]);
void release_samples(int first, int count);
/* What the held pages have now, and what the program has at these addresses. */
bool read_held(int index, struct samples *samples);
bool read_mapped(const uintptr_t at[SAMPLES], struct samples *samples);

enum transfer_kind { NO_TRANSFER, SENDS, RECEIVES, SHARES };

/* One buffer of an MPI call, from its start to its completion. */
struct transfer {
    enum transfer_kind kind;
    uint32_t function;
    struct site site;
    uintptr_t start, end;
    /* With one route, a library moves data in one way for each size. */
    uint64_t route;
    /* How many registrations had been made at its start. */
    uint64_t registrations;
    /* The serial of the registration that it may use, or 0, and hashes of that one's samples. */
    uint64_t suspect, held_before[SAMPLES], mapped_before[SAMPLES];
};

/* stale.c. The first two take the lock themselves. A range without a handle is not watched. */
void add_registered(const void *handle, const void *address, size_t bytes);
void drop_registered(const void *handle);
extern uint64_t registration_count;
void begin_transfer(struct transfer *transfer);
/* Watches a registration that was made for it. False when its buffer got none. */
bool watch_registration(const struct transfer *transfer);
void end_transfer(const struct transfer *transfer);

/* mpi_buffers.c. The first says whether another open request has a part of its buffer. */
bool shares_buffer(const struct transfer *transfer);
void count_stale_use(const struct transfer *transfer, bool was_written);

#pragma GCC visibility pop

#endif
