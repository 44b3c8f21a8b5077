/* Writable mappings. They are kept as ranges, since any part of one can be unmapped. */
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tracer.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

enum { FIRST_RANGES = 256 };

struct range {
    uintptr_t start;
    struct share share;
};

__thread unsigned mapping_calls;
/* Highest first: the kernel hands out falling addresses, so most are appended. */
static struct range first_ranges[FIRST_RANGES], *ranges = first_ranges;
static size_t range_count, capacity = FIRST_RANGES;

NEXT_FUNCTION(mmap)
NEXT_FUNCTION(mmap64)
NEXT_FUNCTION(munmap)
NEXT_FUNCTION(mremap)

static size_t whole_pages(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    return (bytes + page - 1) & ~(page - 1);
}

static size_t first_below(uintptr_t address)
{
    size_t low = 0, high = range_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool grow(void)
{
    struct range *larger = private_pages(2 * capacity * sizeof *ranges);
    if (!larger)
        return false;
    memcpy(larger, ranges, capacity * sizeof *ranges);
    if (ranges != first_ranges)
        release_pages(ranges, capacity * sizeof *ranges);
    ranges = larger;
    capacity *= 2;
    return true;
}

static void add_range(uintptr_t start, uint64_t bytes, struct share owner)
{
    if (range_count == capacity && !grow()) {
        trace->dropped++;
        return;
    }
    size_t at = first_below(start);
    memmove(&ranges[at + 1], &ranges[at], (range_count++ - at) * sizeof *ranges);
    owner.bytes = bytes;
    owner.count = COUNT_UNIT;
    ranges[at].start = start;
    ranges[at].share = owner;
    recharge(owner);
}

/* Returns the share of a range that it cut, or one with no bytes. */
static struct share cut(uintptr_t start, size_t bytes)
{
    struct share owner = {0, 0, NO_STACK, 0};
    uintptr_t end = start + whole_pages(bytes);
    for (;;) {
        size_t at = first_below(end);
        if (at == range_count || end <= start || ranges[at].start + ranges[at].share.bytes <= start)
            return owner;
        uintptr_t old_start = ranges[at].start, old_end = old_start + ranges[at].share.bytes;
        owner = ranges[at].share;
        refund(owner);
        memmove(&ranges[at], &ranges[at + 1], (--range_count - at) * sizeof *ranges);
        if (old_end > end)
            add_range(end, old_end - end, owner);
        if (old_start < start)
            add_range(old_start, start - old_start, owner);
    }
}

/* Before the real call, after which another thread may be given the same addresses. */
static struct share forget(void *address, size_t bytes)
{
    struct share owner = {0, 0, NO_STACK, 0};
    if ((uintptr_t)address % (size_t)getpagesize() == 0 && enter()) {
        lock();
        owner = cut((uintptr_t)address, bytes);
        unlock();
        leave();
    }
    return owner;
}

static void remember(void *address, size_t bytes, struct share owner)
{
    if (!enter())
        return;
    lock();
    cut((uintptr_t)address, bytes);
    if (owner.bytes)
        add_range((uintptr_t)address, whole_pages(bytes), owner);
    unlock();
    leave();
}

static void *mapped(void *address, size_t bytes, int protection, int flags, const void *caller)
{
    mapping_calls++;
    if (address == MAP_FAILED) {
        FAILED("mmap", errno, "length prot flags", bytes, (unsigned)protection, (unsigned)flags);
    } else if (!(protection & PROT_WRITE)) {
        forget(address, bytes);
    } else if (enter()) {
        struct share owner = charge(lock_with_stack(MAPPED, caller), 0, 0);
        cut((uintptr_t)address, bytes);
        add_range((uintptr_t)address, whole_pages(bytes), owner);
        unlock();
        leave();
    }
    return address;
}

/* These go on to libc and not to the kernel, since registration caches patch libc's code. */
EXPORT void *mmap(void *hint, size_t bytes, int protection, int flags, int file, off_t offset)
{
    void *address = next_mmap()(hint, bytes, protection, flags, file, offset);
    return mapped(address, bytes, protection, flags, CALLER);
}

EXPORT void *mmap64(void *hint, size_t bytes, int protection, int flags, int file, off64_t offset)
{
    void *address = next_mmap64()(hint, bytes, protection, flags, file, offset);
    return mapped(address, bytes, protection, flags, CALLER);
}

EXPORT int munmap(void *address, size_t bytes)
{
    mapping_calls++;
    forget(address, bytes);
    int result = next_munmap()(address, bytes);
    /* Splitting a mapping fails at vm.max_map_count. */
    if (result && errno == ENOMEM)
        FAILED("munmap", errno, "length", bytes);
    return result;
}

EXPORT void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    struct share owner = forget(old, old_bytes);
    void *address = next_mremap()(old, old_bytes, bytes, flags, target);
    if (owner.bytes && (address == MAP_FAILED || flags & MREMAP_DONTUNMAP))
        remember(old, old_bytes < owner.bytes ? old_bytes : owner.bytes, owner);
    if (address != MAP_FAILED)
        remember(address, bytes, owner);
    /* Without MREMAP_MAYMOVE, a failure only says that the next pages are taken. */
    else if (flags & MREMAP_MAYMOVE)
        FAILED("mremap", errno, "length flags", bytes, (unsigned)flags);
    return address;
}
