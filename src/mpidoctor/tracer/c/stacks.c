/* Live bytes and counts by call stack. */
#include <string.h>

#include "tracer.h"

/* Shells and most helpers stay below this, and so make no file. */
enum { WORTH_A_FILE_BYTES = 8 << 20 };
enum { CANDIDATES = 32 };

static uint64_t hashes[STACKS], total_bytes;
static uint32_t stack_count, hand;

/* The least telling of the next few stacks. The hand gives a new one a whole turn to grow. */
static uint32_t evict(void)
{
    uint32_t victim = NO_STACK;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < STACKS && (i < CANDIDATES || victim == NO_STACK); i++) {
        const struct stack *stack = &trace->stacks[hand];
        uint64_t worth = stack->live_bytes + stack->peak_bytes / 8;
        bool is_kept = (stack->kind == PINNED && stack->live_count) ||
                       stack->kind >= FIRST_STALE_KIND;
        if (worth < least && !is_kept) {
            least = worth;
            victim = hand;
        }
        hand = (hand + 1) % STACKS;
    }
    if (victim == NO_STACK || trace->stacks[victim].live_count)
        trace->dropped++;
    if (victim == NO_STACK)
        return NO_STACK;
    struct stack *stack = &trace->stacks[victim];
    stack->peak_count = 0;
    IN_ORDER();
    total_bytes -= stack->live_bytes;
    stack->live_bytes = stack->live_count = stack->peak_bytes = 0;
    stack->generation++;
    for (int slot = 0; slot < POINTS; slot++)
        trace->history[slot][victim] = 0;
    return victim;
}

uint32_t find_stack(enum kind kind, const struct frames *frames)
{
    uint64_t hash = kind;
    for (uint64_t i = 0; i < frames->depth; i++)
        hash = mix(hash ^ frames->at[i]) + (hash >> 32);
    for (uint32_t i = 0; i < stack_count; i++)
        if (hashes[i] == hash && trace->stacks[i].kind == kind &&
            memcmp(&trace->stacks[i].frames, frames, sizeof *frames) == 0)
            return i;
    uint32_t index = stack_count < STACKS ? stack_count++ : evict();
    if (index != NO_STACK) {
        hashes[index] = hash;
        trace->stacks[index].frames = *frames;
        trace->stacks[index].kind = kind;
        IN_ORDER();
    }
    return index;
}

/* False when the share's stack has since made room for another. */
static bool is_current(struct share share)
{
    return share.stack != NO_STACK && trace->stacks[share.stack].generation == share.generation;
}

bool holds_much(void)
{
    return total_bytes >= WORTH_A_FILE_BYTES;
}

void recharge(struct share share)
{
    if (!is_current(share))
        return;
    advance_history();
    struct stack *stack = &trace->stacks[share.stack];
    stack->live_bytes += share.bytes;
    stack->live_count += share.count;
    if (stack->live_bytes > stack->peak_bytes)
        stack->peak_bytes = stack->live_bytes;
    if (stack->live_count > stack->peak_count)
        stack->peak_count = stack->live_count;
    total_bytes += share.bytes;
    if (holds_much())
        publish_for_now();
}

struct share charge(uint32_t stack, uint64_t bytes, uint32_t count)
{
    struct share share = {bytes, count, stack, 0};
    if (stack != NO_STACK)
        share.generation = (uint32_t)trace->stacks[stack].generation;
    recharge(share);
    return share;
}

void refund(struct share share)
{
    if (!is_current(share))
        return;
    advance_history();
    trace->stacks[share.stack].live_bytes -= share.bytes;
    trace->stacks[share.stack].live_count -= share.count;
    total_bytes -= share.bytes;
}
