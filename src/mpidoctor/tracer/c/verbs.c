/* The bookkeeping around a verbs call: nesting, errno, and the handles that are live. */
#include "verbs.h"

static __thread unsigned depth;

struct verb begin_verb(const char *name, const void *caller)
{
    struct verb verb = {name, caller, errno, 0, depth++ == 0};
    /* Some drivers fail without setting errno, and a stale one would name a false cause. */
    errno = 0;
    return verb;
}

static bool end_verb(struct verb *verb, bool failed)
{
    depth--;
    verb->error = errno;
    if (!errno)
        errno = verb->errno_before;
    return failed && verb->outermost;
}

bool gave_null(struct verb *verb, const void *result)
{
    return end_verb(verb, !result);
}

bool gave_error(struct verb *verb, int status)
{
    bool failed = end_verb(verb, status != 0);
    /* The status is the errno, except from drivers that return -1 or its negative. */
    if (status > 0)
        verb->error = status;
    else if (status < -1 && !verb->error)
        verb->error = -status;
    return failed;
}

/* A handle is also a heap block, which may have been sampled under its own address. */
static uintptr_t key_of(const void *handle)
{
    return (uintptr_t)handle | 1;
}

/* A queue belongs to no stack. Its share has no count, and its type in place of the bytes. */
static void count_object(struct share share, int change)
{
    static uint32_t live_keys;
    if (share.count)
        return;
    if (share.bytes == KEY) {
        live_keys += (uint32_t)change;
        if (live_keys > trace->peak_keys)
            trace->peak_keys = live_keys;
        return;
    }
    trace->live_objects[share.bytes] += (uint64_t)change;
    if (trace->live_objects[share.bytes] > trace->peak_objects[share.bytes])
        trace->peak_objects[share.bytes] = trace->live_objects[share.bytes];
}

static void keep(const void *handle, struct share share)
{
    if (put_block(key_of(handle), share))
        count_object(share, 1);
    publish();
}

void hold_registration(const struct verb *verb, const void *handle, uint64_t bytes)
{
    if (!handle || !verb->outermost || !enter())
        return;
    keep(handle, charge(lock_with_stack(PINNED, verb->caller), bytes, COUNT_UNIT));
    unlock();
    leave();
}

void hold_object(const struct verb *verb, const void *handle, enum object object)
{
    struct share share = {object, 0, NO_STACK, 0};
    if (!handle || !verb->outermost || !enter())
        return;
    lock();
    keep(handle, share);
    unlock();
    leave();
}

static bool forget(const void *handle, struct share *share)
{
    if (!enter())
        return false;
    lock();
    bool found = take_block(key_of(handle), share);
    if (found) {
        refund(*share);
        count_object(*share, -1);
    }
    unlock();
    leave();
    return found;
}

static void restore(const void *handle, struct share share)
{
    if (!enter())
        return;
    lock();
    recharge(share);
    keep(handle, share);
    unlock();
    leave();
}

int release_handle(struct verb *verb, int (*real)(void *), void *handle)
{
    struct share share;
    /* First, because afterwards another thread may be given the same handle. */
    bool was_held = forget(handle, &share);
    int status = real(handle);
    if (gave_error(verb, status))
        FAILED(verb->name, verb->error, "", 0);
    if (status && was_held)
        restore(handle, share);
    return status;
}

void resize_registration(const void *handle, uint64_t bytes)
{
    struct share share;
    if (forget(handle, &share)) {
        share.bytes = bytes;
        restore(handle, share);
    }
}
