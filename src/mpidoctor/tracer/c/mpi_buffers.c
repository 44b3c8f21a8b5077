/* The buffers of MPI calls, as transfers for stale.c. */
#include <unistd.h>

#include "calls.h"

enum { TYPE_BITS = 6, OPEN_BITS = 9 };

/* The places of a buffer, its count and its datatype. Those that only a root gives are left out,
 * unless count and type hold for all ranks. */
static const struct buffer {
    uint8_t kind, address, count, type;
} buffers[FUNCTIONS][BUFFERS] = {
    [F_Send] = {{SENDS, 0, 1, 2}},
    [F_Ssend] = {{SENDS, 0, 1, 2}},
    [F_Rsend] = {{SENDS, 0, 1, 2}},
    [F_Isend] = {{SENDS, 0, 1, 2}},
    [F_Issend] = {{SENDS, 0, 1, 2}},
    [F_Irsend] = {{SENDS, 0, 1, 2}},
    [F_Recv] = {{RECEIVES, 0, 1, 2}},
    [F_Irecv] = {{RECEIVES, 0, 1, 2}},
    [F_Sendrecv] = {{SENDS, 0, 1, 2}, {RECEIVES, 5, 6, 7}},
    [F_Sendrecv_replace] = {{RECEIVES, 0, 1, 2}},
    [F_Bcast] = {{SHARES, 0, 1, 2}},
    [F_Ibcast] = {{SHARES, 0, 1, 2}},
    [F_Reduce] = {{SHARES, 0, 2, 3}, {SHARES, 1, 2, 3}},
    [F_Allreduce] = {{SHARES, 0, 2, 3}, {SHARES, 1, 2, 3}},
    [F_Gather] = {{SHARES, 0, 1, 2}},
    [F_Scatter] = {{SHARES, 3, 4, 5}},
    [F_Allgather] = {{SHARES, 0, 1, 2}, {SHARES, 3, 4, 5}},
    [F_Alltoall] = {{SHARES, 0, 1, 2}, {SHARES, 3, 4, 5}},
};

/* The serial tells apart the types that have had one handle. */
static struct type {
    word handle;
    uint64_t serial, bytes;
} types[1 << TYPE_BITS];

/* A request takes the place of an older one with the same hash. */
static struct open_transfer {
    word request;
    struct transfer transfer;
} open_transfers[1 << OPEN_BITS];

static struct type *type_entry(word handle)
{
    return &types[mix(handle) >> (64 - TYPE_BITS)];
}

void forget_type(word handle)
{
    if (type_entry(handle)->handle == handle)
        type_entry(handle)->handle = 0;
}

/* Only once a call has accepted the type, so that a bad one fails where it would have. */
static void learn_type(word handle)
{
    static uint64_t serial;
    int bytes = 0;
    unlock();
    int error = !mpi.type_size || mpi.type_size(handle, &bytes);
    lock();
    *type_entry(handle) = (struct type){handle, ++serial, error || bytes < 0 ? 0 : (uint64_t)bytes};
}

/* False for a buffer that is too small to be unmapped, or whose size is not known. */
static bool describe(const struct visit *visit, int index, bool may_ask, struct transfer *transfer)
{
    enum function function = visit->wrapper->function;
    const struct buffer *buffer = &buffers[function][index];
    const struct operation *operation = &visit->operations[buffer->kind == RECEIVES];
    if (!buffer->kind || operation->action == NOTHING || operation->action == UNKNOWN)
        return false;
    word start = visit->arguments[buffer->address], page = (word)getpagesize();
    word handle = as_handle(visit->arguments[buffer->type]);
    int count = (int)visit->arguments[buffer->count];
    /* MPI_BOTTOM and MPI_IN_PLACE are small numbers, of either sign. */
    if (count <= 0 || start + page < 2 * page)
        return false;
    const struct type *type = type_entry(handle);
    if (type->handle != handle && may_ask)
        learn_type(handle);
    if (type->handle != handle || (uint64_t)count * type->bytes <= page)
        return false;
    /* A collective's algorithm changes with its size, and a larger one may need no registration. */
    const uint64_t parts[] = {operation->communicator, (uint32_t)operation->peer, type->serial,
                              buffer->kind == SHARES ? (uint64_t)count : 0};
    transfer->route = (uint64_t)function * BUFFERS + (uint64_t)index + 1;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        transfer->route = mix(transfer->route) + parts[i];
    transfer->kind = buffer->kind;
    transfer->function = function;
    transfer->site = visit->site;
    transfer->start = start;
    transfer->end = start + (uint64_t)count * type->bytes;
    return true;
}

void begin_buffers(struct visit *visit)
{
    for (int i = 0; i < BUFFERS; i++) {
        struct transfer *transfer = &visit->transfers[i];
        transfer->kind = NO_TRANSFER;
        transfer->suspect = 0;
        transfer->registrations = registration_count;
        if (held_count && describe(visit, i, false, transfer))
            begin_transfer(transfer);
    }
}

static struct open_transfer *open_entry(word request)
{
    return &open_transfers[mix(request) >> (64 - OPEN_BITS)];
}

void end_buffers(struct visit *visit)
{
    if (!registration_count)
        return;
    for (int i = 0; i < BUFFERS; i++) {
        struct transfer *transfer = &visit->transfers[i];
        if (!transfer->kind)
            describe(visit, i, true, transfer);
        if (transfer->kind && !has(visit, 'q'))
            end_transfer(transfer);
    }
    if (!has(visit, 'q'))
        return;
    word request = handle_at(argument(visit, 'q'), 0);
    end_request_buffer(request, false);
    if (visit->transfers[0].kind && !watch_registration(&visit->transfers[0]))
        *open_entry(request) = (struct open_transfer){request, visit->transfers[0]};
}

void end_request_buffer(word request, bool is_complete)
{
    struct open_transfer *entry = open_entry(request);
    if (!registration_count || !request || entry->request != request)
        return;
    entry->request = 0;
    if (is_complete)
        end_transfer(&entry->transfer);
}

bool shares_buffer(const struct transfer *transfer)
{
    for (int i = 0; i < 1 << OPEN_BITS; i++) {
        const struct transfer *other = &open_transfers[i].transfer;
        if (open_transfers[i].request && other->start < transfer->end &&
            transfer->start < other->end)
            return true;
    }
    return false;
}

void count_stale_use(const struct transfer *transfer, bool was_written)
{
    struct frames frames = {0, {0}};
    struct site site = transfer->site;
    uint32_t first = was_written ? FIRST_STALE_WRITE_KIND : FIRST_STALE_KIND;
    if (site.stack != NO_STACK && trace->stacks[site.stack].generation == site.generation)
        frames = trace->stacks[site.stack].frames;
    uint32_t index = find_stack((enum kind)(first + transfer->function), &frames);
    if (index == NO_STACK)
        return;
    struct stack *stack = &trace->stacks[index];
    if (transfer->end - transfer->start > stack->peak_bytes)
        stack->peak_bytes = transfer->end - transfer->start;
    stack->peak_count += COUNT_UNIT;
}
