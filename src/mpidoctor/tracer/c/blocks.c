/* What each sampled block and verbs object was charged: a hash table in private memory. */
#include "tracer.h"

enum { FIRST_BITS = 10 };

struct block {
    uintptr_t key;
    struct share share;
};

static struct block first_table[1 << FIRST_BITS], *table = first_table;
static unsigned bits = FIRST_BITS;
static size_t used;

static size_t capacity(void)
{
    return (size_t)1 << bits;
}

static size_t home(uintptr_t key)
{
    uint64_t hash = mix(key);
    return mix(hash ^ hash >> 32) >> (64 - bits);
}

static size_t slot_for(uintptr_t key)
{
    size_t slot = home(key);
    while (table[slot].key && table[slot].key != key)
        slot = (slot + 1) & (capacity() - 1);
    return slot;
}

static bool grow(void)
{
    struct block *old = table, *larger = private_pages(2 * capacity() * sizeof *table);
    size_t old_capacity = capacity();
    if (!larger)
        return false;
    table = larger;
    bits++;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].key)
            table[slot_for(old[i].key)] = old[i];
    if (old != first_table)
        release_pages(old, old_capacity * sizeof *old);
    return true;
}

/* True when the key is new to the table. With no room, the share is refunded. */
bool put_block(uintptr_t key, struct share share)
{
    if (used >= capacity() / 4 * 3 && !grow()) {
        trace->dropped++;
        refund(share);
        return false;
    }
    struct block *block = &table[slot_for(key)];
    bool is_new = !block->key;
    /* The address is in use again, so its release went past us. */
    if (!is_new)
        refund(block->share);
    used += is_new;
    block->key = key;
    block->share = share;
    return is_new;
}

bool take_block(uintptr_t key, struct share *share)
{
    size_t mask = capacity() - 1, gap = slot_for(key);
    if (!table[gap].key)
        return false;
    *share = table[gap].share;
    for (size_t next = (gap + 1) & mask; table[next].key; next = (next + 1) & mask) {
        if (((next - home(table[next].key)) & mask) >= ((next - gap) & mask)) {
            table[gap] = table[next];
            gap = next;
        }
    }
    table[gap].key = 0;
    used--;
    return true;
}
