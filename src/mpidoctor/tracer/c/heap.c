/* The malloc family, sampled by size.
 *
 * Each thread's allocated bytes are cut into strata, with one random point in each. A block is
 * charged a stratum for every point in it. That is unbiased for any pattern of sizes, and 30 MB
 * have a standard error of at most 2.3%. Blocks of two strata or more are charged exactly. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tracer.h"

enum { STRATUM_BITS = 14, STRATUM = 1 << STRATUM_BITS, FILTER_BITS = 20, EARLY_BYTES = 8192 };

static __thread struct {
    size_t until_point, after_point;
    uint64_t random;
} sampler;

/* How many sampled blocks have each hash, so that nearly every free needs no lock. */
static uint8_t filter[1 << FILTER_BITS];

static void *first_malloc(size_t size);
static void *first_calloc(size_t count, size_t size);
static void *first_realloc(void *block, size_t size);
static void first_free(void *block);
static void *(*real_malloc)(size_t) = first_malloc;
static void *(*real_calloc)(size_t, size_t) = first_calloc;
static void *(*real_realloc)(void *, size_t) = first_realloc;
static void (*real_free)(void *) = first_free;

NEXT_FUNCTION(posix_memalign)
NEXT_FUNCTION(aligned_alloc)
NEXT_FUNCTION(memalign)
NEXT_FUNCTION(valloc)
NEXT_FUNCTION(pvalloc)

/* dlsym may allocate while it finds the allocator. Those few blocks come from here. */
static char early[EARLY_BYTES] __attribute__((aligned(16)));

ALWAYS_INLINE uint8_t *filter_for(const void *block)
{
    uintptr_t address = (uintptr_t)block;
    return &filter[(address >> 4 ^ address >> (4 + FILTER_BITS)) & ((1 << FILTER_BITS) - 1)];
}

ALWAYS_INLINE bool may_be_ours(const void *block)
{
    return __atomic_load_n(filter_for(block), __ATOMIC_RELAXED);
}

/* A counter that reaches its maximum stays there. */
static void count_in_filter(const void *block, int change)
{
    uint8_t *counter = filter_for(block);
    if (*counter != UINT8_MAX)
        __atomic_store_n(counter, (uint8_t)(*counter + change), __ATOMIC_RELAXED);
}

static bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early < EARLY_BYTES;
}

static void *early_block(size_t size)
{
    static size_t used;
    if (size >= EARLY_BYTES - used)
        return NULL;
    void *block = early + used;
    used += (size + 16) & ~(size_t)15;
    count_in_filter(block, 1);
    return block;
}

/* The first call comes before a second thread exists, since making one allocates. */
static bool find_allocator(void)
{
    static volatile bool searching;
    if (searching)
        return false;
    searching = true;
    real_malloc = dlsym(RTLD_NEXT, "malloc");
    real_calloc = dlsym(RTLD_NEXT, "calloc");
    real_realloc = dlsym(RTLD_NEXT, "realloc");
    real_free = dlsym(RTLD_NEXT, "free");
    return true;
}

static void *first_malloc(size_t size)
{
    return find_allocator() ? real_malloc(size) : early_block(size);
}

static void *first_calloc(size_t count, size_t size)
{
    return find_allocator() ? real_calloc(count, size) : early_block(count * size);
}

static void *first_realloc(void *block, size_t size)
{
    return find_allocator() ? real_realloc(block, size) : block ? NULL : early_block(size);
}

static void first_free(void *block)
{
    if (find_allocator())
        real_free(block);
}

static void draw_point(void)
{
    sampler.random = sampler.random * 6364136223846793005u + 1442695040888963407u;
    size_t place = (sampler.random >> (64 - STRATUM_BITS)) + 1;
    sampler.until_point += sampler.after_point + place;
    sampler.after_point = STRATUM - place;
}

static uint64_t bytes_to_charge(size_t size)
{
    uint64_t bytes = 0;
    if (size >= 2 * STRATUM)
        return size;
    if (!sampler.until_point) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        sampler.random = mix((uintptr_t)&sampler ^ (uint64_t)now.tv_nsec);
        draw_point();
    }
    for (; size >= sampler.until_point; bytes += STRATUM)
        draw_point();
    sampler.until_point -= size;
    return bytes;
}

static void keep(void *block, struct share share)
{
    if (put_block((uintptr_t)block, share))
        count_in_filter(block, 1);
}

static NOINLINE void *sample(void *block, size_t size, const char *call, const void *caller)
{
    if (!block) {
        if (size)
            FAILED(call, errno, "length", size);
        return NULL;
    }
    uint64_t bytes = bytes_to_charge(size);
    if (bytes && enter()) {
        uint32_t count = bytes == size ? COUNT_UNIT : (uint32_t)(bytes * COUNT_UNIT / size);
        keep(block, charge(lock_with_stack(HEAP, caller), bytes, count));
        unlock();
        leave();
    }
    return block;
}

ALWAYS_INLINE void *allocated(void *block, size_t size, const char *call)
{
    if (UNLIKELY(!block || size >= sampler.until_point))
        return sample(block, size, call, CALLER);
    sampler.until_point -= size;
    return block;
}

/* Before the real call, after which another thread may be given the same address. */
static bool forget(void *block, struct share *share)
{
    if (!block || !enter())
        return false;
    lock();
    bool found = take_block((uintptr_t)block, share);
    if (found) {
        count_in_filter(block, -1);
        refund(*share);
    }
    unlock();
    leave();
    return found;
}

static NOINLINE void free_ours(void *block)
{
    struct share share;
    if (is_early(block))
        return;
    forget(block, &share);
    real_free(block);
}

static NOINLINE void *realloc_ours(void *block, size_t size)
{
    struct share share;
    if (is_early(block)) {
        size_t rest = (size_t)(early + EARLY_BYTES - (char *)block);
        void *copy = real_malloc(size);
        return copy ? memmove(copy, block, size < rest ? size : rest) : NULL;
    }
    bool was_sampled = forget(block, &share);
    void *moved = real_realloc(block, size);
    if (!moved && size && was_sampled && enter()) {
        lock();
        recharge(share);
        keep(block, share);
        unlock();
        leave();
    }
    return moved;
}

EXPORT void *malloc(size_t size)
{
    return allocated(real_malloc(size), size, "malloc");
}

EXPORT void *calloc(size_t count, size_t size)
{
    void *block = real_calloc(count, size);
    bool overflows = !block && size && count > SIZE_MAX / size;
    return allocated(block, overflows ? SIZE_MAX : count * size, "calloc");
}

EXPORT void *realloc(void *block, size_t size)
{
    void *moved = may_be_ours(block) ? realloc_ours(block, size) : real_realloc(block, size);
    return allocated(moved, size, "realloc");
}

EXPORT void free(void *block)
{
    if (UNLIKELY(may_be_ours(block)))
        free_ours(block);
    else
        real_free(block);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    int error = next_posix_memalign()(block, alignment, size);
    if (error)
        FAILED("posix_memalign", error, "length alignment", size, alignment);
    else
        allocated(*block, size, "posix_memalign");
    return error;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return allocated(next_aligned_alloc()(alignment, size), size, "aligned_alloc");
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return allocated(next_memalign()(alignment, size), size, "memalign");
}

EXPORT void *valloc(size_t size)
{
    return allocated(next_valloc()(size), size, "valloc");
}

EXPORT void *pvalloc(size_t size)
{
    return allocated(next_pvalloc()(size), size, "pvalloc");
}
