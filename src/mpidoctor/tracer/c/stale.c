/* Which registrations are watched, and when a transfer has used a stale one.
 *
 * A cache may keep a registration long after it heard of the unmap, as long as it does not use it.
 * So old pages count only when the adapter writes to them, or when a transfer of a kind that needs
 * a registration ends without a new one. */
#include <string.h>
#include <unistd.h>

#include "stale.h"

enum { RECENT = 256, ROUTE_BITS = 10, REREADS = 16 };
/* Taking samples and reading them each get about 1% of the time, after a start that is free. */
enum { FREE_HOLDS = 256, HOLD_NS = 10000000, FREE_LOOKS = 4096, LOOK_NS = 1000000 };
/* So that busy buffers cannot use up the looks of one that is seldom sent. */
enum { OWN_LOOK_NS = 50000000 };

static struct registration {
    /* NULL once it is released or claimed. */
    const void *handle;
    uintptr_t start, end;
    const char *thread;
} recent[RECENT];
static __thread char this_thread;
uint64_t registration_count;

/* In the order of their samples. */
static struct watched {
    const void *handle;
    uintptr_t start, end, buffer, at[SAMPLES];
    uint64_t serial, next_look_ns;
    unsigned forks;
} watched[MOST_HELD];

/* The smallest transfer of each route that was seen to register its buffer. */
static struct route {
    uint64_t id, least_bytes;
} routes[1 << ROUTE_BITS];

static struct route *route_of(const struct transfer *transfer)
{
    return &routes[mix(transfer->route) >> (64 - ROUTE_BITS)];
}

static void unwatch(int first, int count)
{
    memmove(&watched[first], &watched[first + count],
            (size_t)(held_count - first - count) * sizeof *watched);
    release_samples(first, count);
}

void add_registered(const void *handle, const void *address, size_t bytes)
{
    uintptr_t start = (uintptr_t)address, end = bytes > ~start ? UINTPTR_MAX : start + bytes;
    if (!enter())
        return;
    lock();
    /* From now on we could not tell which of the two is used. */
    for (int i = held_count; i--;)
        if (i < held_count && start < watched[i].end && watched[i].start < end)
            unwatch(i, 1);
    recent[++registration_count % RECENT] = (struct registration){handle, start, end, &this_thread};
    unlock();
    leave();
}

void drop_registered(const void *handle)
{
    if (!enter())
        return;
    lock();
    for (int i = 0; i < RECENT; i++)
        if (recent[i].handle == handle)
            recent[i].handle = NULL;
    for (int i = 0; i < held_count; i++)
        if (watched[i].handle == handle)
            unwatch(i, 1);
    unlock();
    leave();
}

static void watch(const struct transfer *transfer, uint64_t serial, uintptr_t start, uintptr_t end)
{
    static uint64_t holds;
    const struct registration *made = &recent[serial % RECENT];
    struct watched entry = {made->handle, made->start, made->end, transfer->start, {0},
                            serial,       0,           fork_count};
    if (holds >= FREE_HOLDS + trace->elapsed_ns / HOLD_NS)
        return;
    holds++;
    /* An allocator may give back only a part of a block. Aligned, no sample spans two pages. */
    const uintptr_t places[SAMPLES] = {start + SAMPLE_BYTES - 1, start + (end - start) / 2,
                                       end - SAMPLE_BYTES};
    for (int i = 0; i < SAMPLES; i++)
        entry.at[i] = places[i] & ~(uintptr_t)(SAMPLE_BYTES - 1);
    if (held_count == MOST_HELD)
        unwatch(0, MOST_HELD / 4);
    if (hold_samples(entry.at)) {
        watched[held_count - 1] = entry;
        trace->flags |= WATCHED_BUFFERS;
    }
}

/* A call also drives other transfers, and a cache merges their ranges with their neighbours'. */
static bool was_made_for(const struct transfer *transfer, const struct registration *made)
{
    uintptr_t page = (uintptr_t)getpagesize();
    return made->thread == &this_thread && made->start + page > transfer->start &&
           made->end < transfer->end + page && !shares_buffer(transfer);
}

static void learn_route(const struct transfer *transfer)
{
    struct route *route = route_of(transfer);
    uint64_t bytes = transfer->end - transfer->start;
    if (route->id != transfer->route || bytes < route->least_bytes)
        *route = (struct route){transfer->route, bytes};
}

bool watch_registration(const struct transfer *transfer)
{
    bool was_registered = registration_count - transfer->registrations > RECENT, is_watched = false;
    for (uint64_t serial = registration_count;
         serial > transfer->registrations && registration_count - serial < RECENT; serial--) {
        struct registration *made = &recent[serial % RECENT];
        uintptr_t start = made->start > transfer->start ? made->start : transfer->start;
        uintptr_t end = made->end < transfer->end ? made->end : transfer->end;
        was_registered |= start < end;
        /* A neighbour's registration can reach one page into the buffer. */
        if (!made->handle || start + (uintptr_t)getpagesize() >= end)
            continue;
        if (!is_watched) {
            watch(transfer, serial, start, end);
            if (was_made_for(transfer, made))
                learn_route(transfer);
        }
        is_watched = true;
        made->handle = NULL;
    }
    return was_registered;
}

static bool is_in_buffer(const struct transfer *transfer, uintptr_t sample)
{
    return transfer->start <= sample && sample + SAMPLE_BYTES <= transfer->end;
}

/* A collective may register only a part of its buffer, which then has to be the same part. */
static bool needs_registration(const struct transfer *transfer, const struct watched *entry)
{
    const struct route *route = route_of(transfer);
    return transfer->kind != RECEIVES && route->id == transfer->route &&
           transfer->end - transfer->start >= route->least_bytes &&
           (transfer->kind == SENDS || transfer->start == entry->buffer);
}

static bool look(int index, uint64_t held[SAMPLES], uint64_t mapped[SAMPLES])
{
    struct samples both[2];
    uint64_t *const hashes[2] = {held, mapped}, value;
    /* Without fork protection, a fork gives the parent new pages: another fault than ours. */
    if (watched[index].forks != fork_count || !read_held(index, &both[0]) ||
        !read_mapped(watched[index].at, &both[1]))
        return false;
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < SAMPLES; i++) {
            hashes[side][i] = 0;
            for (size_t at = 0; at < SAMPLE_BYTES; at += sizeof value) {
                memcpy(&value, &both[side].bytes[i][at], sizeof value);
                hashes[side][i] = mix(hashes[side][i] ^ value) + (hashes[side][i] >> 32);
            }
        }
    return true;
}

void begin_transfer(struct transfer *transfer)
{
    static uint64_t looks;
    transfer->suspect = 0;
    for (int index = held_count; index--;) {
        struct watched *entry = &watched[index];
        if (transfer->end <= entry->at[0] || entry->at[SAMPLES - 1] < transfer->start)
            continue;
        if (transfer->kind == SENDS && !needs_registration(transfer, entry))
            return;
        if (trace->elapsed_ns < entry->next_look_ns &&
            looks >= FREE_LOOKS + trace->elapsed_ns / LOOK_NS)
            return;
        looks++;
        entry->next_look_ns = trace->elapsed_ns + OWN_LOOK_NS;
        if (transfer->kind == SENDS || look(index, transfer->held_before, transfer->mapped_before))
            transfer->suspect = entry->serial;
        return;
    }
}

/* Another thread may write to the gaps of a datatype between our two reads. */
static bool is_steady(int index, int sample, uint64_t held, uint64_t mapped)
{
    uint64_t held_now[SAMPLES], mapped_now[SAMPLES];
    for (int i = 0; i < REREADS; i++)
        if (!look(index, held_now, mapped_now) || held_now[sample] != held ||
            mapped_now[sample] != mapped)
            return false;
    return true;
}

static void judge(const struct transfer *transfer, int index)
{
    uint64_t held[SAMPLES], mapped[SAMPLES];
    int stale = -1;
    bool old_changed = false, new_changed = false;
    if (!look(index, held, mapped))
        return;
    for (int i = 0; i < SAMPLES; i++) {
        if (held[i] == mapped[i] || !is_in_buffer(transfer, watched[index].at[i]))
            continue;
        stale = i;
        old_changed |= transfer->kind != SENDS && held[i] != transfer->held_before[i];
        new_changed |= transfer->kind != SENDS && mapped[i] != transfer->mapped_before[i];
    }
    /* After mremap the program itself can write to the old pages, at their new address. */
    bool was_written = old_changed && !new_changed;
    if (stale >= 0 && (was_written || needs_registration(transfer, &watched[index])) &&
        is_steady(index, stale, held[stale], mapped[stale]))
        count_stale_use(transfer, was_written);
}

void end_transfer(const struct transfer *transfer)
{
    if (watch_registration(transfer) || !transfer->suspect)
        return;
    for (int index = 0; index < held_count; index++)
        if (watched[index].serial == transfer->suspect)
            judge(transfer, index);
}
