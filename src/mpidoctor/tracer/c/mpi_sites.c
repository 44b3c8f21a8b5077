/* Where a call was made, as an entry of the table of stacks, and the handles that it holds. */
#include <string.h>

#include "calls.h"

enum { CALLER_BITS = 10, TYPE_SHIFT = 56, FIRST_TYPE_MARK = 0xf0 };

static struct caller {
    const void *address;
    enum function function;
    bool is_binding;
    struct site site;
} callers[1 << CALLER_BITS];

static struct site site_of(uint32_t stack)
{
    return (struct site){stack, stack == NO_STACK ? 0 : (uint32_t)trace->stacks[stack].generation};
}

static bool is_current(struct site site)
{
    return site.stack != NO_STACK && trace->stacks[site.stack].generation == site.generation;
}

/* Whether the frame is in the code that leads from another language to MPI's C. */
static bool is_in_binding(uint64_t frame)
{
    if (!(frame >> ADDRESS_BITS))
        return false;
    const char *path = trace->paths + trace->modules[(frame >> ADDRESS_BITS) - 1].path_at;
    const char *file = strrchr(path, '/');
    return file && (strncmp(file, "/libmpi", 7) == 0 || strncmp(file, "/libboost_mpi", 13) == 0 ||
                    strstr(path, "/mpi4py/"));
}

static void learn(struct caller *known, enum function function, const void *caller)
{
    unlock();
    refresh_modules();
    lock();
    struct frames frames = {1, {locate((uintptr_t)caller)}};
    *known = (struct caller){caller, function, is_in_binding(frames.at[0]), {NO_STACK, 0}};
    if (!known->is_binding)
        known->site = site_of(find_stack((enum kind)(FIRST_CALL_KIND + function), &frames));
}

/* The caller alone gives the line of a call from C, and costs no unwinding. */
struct site lock_with_site(enum function function, const void *caller, bool wants_stack)
{
    if (!wants_stack) {
        struct caller *known = &callers[mix((uintptr_t)caller + function) >> (64 - CALLER_BITS)];
        lock();
        if (known->address != caller || known->function != function ||
            !(known->is_binding || is_current(known->site)))
            learn(known, function, caller);
        if (!known->is_binding)
            return known->site;
        unlock();
    }
    return site_of(lock_with_stack((enum kind)(FIRST_CALL_KIND + function), caller));
}

/* No address has these upper bits. */
static uintptr_t key_of(enum handle_type type, word handle)
{
    return (uintptr_t)(handle ^ (uint64_t)(FIRST_TYPE_MARK + type) << TYPE_SHIFT);
}

void hold_handle(enum handle_type type, word handle, struct site site)
{
    if (is_current(site))
        put_block(key_of(type, handle), charge(site.stack, HANDLE_BYTES, COUNT_UNIT));
}

void drop_handle(enum handle_type type, word handle)
{
    struct share share;
    if (take_block(key_of(type, handle), &share))
        refund(share);
}
