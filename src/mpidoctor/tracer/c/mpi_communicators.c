/* Communicators, their collectives, and peers as ranks of the world.
 *
 * All ranks of a new communicator agree on its parent, on the number of the collective that made
 * it and on its first member. These give its id without a message. One that is made another way,
 * such as an intercommunicator, is unknown, and so is all that is done on it. */
#include "calls.h"

enum { WORLD_ID = 1, SELF_ID = 2, PEER_BITS = 12, NO_RANK = -2 };

/* Beside the table's entries. A copy has the `members` of its original. */
static struct {
    word handle;
    uint64_t members;
} own[COMMUNICATORS];
static int slot_count;
static bool is_finalized;

/* A translation takes as long as the group is large. */
static struct peer {
    uint64_t members;
    int rank, in_world;
} peers[1 << PEER_BITS];

/* Never 0, and small enough for any reader of JSON. */
static uint64_t id_of(uint64_t parent, uint64_t number, int first_member)
{
    uint64_t hash = mix(mix(parent) + number);
    hash = mix((hash ^ hash >> 32) + (uint64_t)first_member);
    return hash >> 12 | UINT64_C(1) << 52;
}

static int slot_of(word handle)
{
    for (int slot = 0; slot < slot_count; slot++)
        if (own[slot].handle == handle && calls->communicators[slot].id)
            return slot;
    return -1;
}

void forget_communicator(word handle)
{
    int slot = slot_of(handle);
    if (slot >= 0)
        calls->communicators[slot].id = 0;
}

static void add(word handle, uint64_t id, uint64_t members, uint64_t size)
{
    int slot = 0;
    forget_communicator(handle);
    while (slot < slot_count && calls->communicators[slot].id)
        slot++;
    if (slot == COMMUNICATORS)
        return;
    slot_count += slot == slot_count;
    own[slot].handle = handle;
    own[slot].members = members;
    calls->communicators[slot].size = size;
    calls->communicators[slot].collectives = 0;
    IN_ORDER();
    calls->communicators[slot].id = id;
}

void add_first_communicators(void)
{
    uint64_t self = id_of(SELF_ID, 0, (int)calls->rank);
    add(mpi.world, WORLD_ID, WORLD_ID, (uint64_t)calls->size);
    add(mpi.self, self, SELF_ID, 1);
}

static int ask_world_rank(word communicator, int rank)
{
    word group = 0, world = 0;
    int in_world = NO_RANK;
    if (is_finalized)
        return NO_RANK;
    unlock();
    if (!mpi.comm_group(communicator, &group)) {
        if (!mpi.comm_group(mpi.world, &world)) {
            mpi.translate_ranks(group, 1, &rank, world, &in_world);
            mpi.group_free(&world);
        }
        mpi.group_free(&group);
    }
    lock();
    return in_world < 0 ? NO_RANK : in_world;
}

static int world_rank(int slot, int rank)
{
    uint64_t members = own[slot].members;
    if (rank < 0 || (uint64_t)rank >= calls->communicators[slot].size)
        return NO_RANK;
    if (members == WORLD_ID || members == SELF_ID)
        return members == WORLD_ID ? rank : (int)calls->rank;
    struct peer *peer = &peers[(members + (uint64_t)rank) % (1 << PEER_BITS)];
    if (peer->members != members || peer->rank != rank) {
        int in_world = ask_world_rank(own[slot].handle, rank);
        *peer = (struct peer){members, rank, in_world};
    }
    return peer->in_world;
}

static struct operation message(int slot, enum action action, int rank, int tag, uint32_t count)
{
    bool receives = action == RECEIVE || action == PROBE;
    if (rank == mpi.no_process)
        return (struct operation){.action = NOTHING};
    if (slot < 0)
        return (struct operation){.action = UNKNOWN};
    uint64_t id = calls->communicators[slot].id;
    int peer = receives && rank == mpi.any_source ? ANY : world_rank(slot, rank);
    if (peer == NO_RANK || tag < (receives ? ANY : 0))
        return (struct operation){.action = UNKNOWN};
    return (struct operation){id, count, peer, tag, action, 0};
}

void begin_messages(struct visit *visit)
{
    int slot = slot_of(as_handle(argument(visit, 'c')));
    if (has(visit, 'u')) {
        char source = has(visit, 's') ? 's' : 'p';
        visit->operations[1] = message(slot, source == 's' ? RECEIVE : PROBE,
                                       (int)argument(visit, source), (int)argument(visit, 'u'), 0);
    }
    if (has(visit, 't')) {
        char destination = has(visit, 'd') ? 'd' : has(visit, 'y') ? 'y' : 'b';
        visit->operations[0] = message(slot, destination == 'y' ? SYNCHRONOUS_SEND : SEND,
                                       (int)argument(visit, destination), (int)argument(visit, 't'),
                                       (uint32_t)argument(visit, 'n'));
        if (!has(visit, 'P'))
            count_message(&visit->operations[0]);
    }
}

/* MPI_Finalize is the world's last collective. */
static word communicator_of(const struct visit *visit)
{
    return has(visit, 'c') ? as_handle(argument(visit, 'c')) : mpi.world;
}

void begin_collective(struct visit *visit)
{
    int slot = slot_of(communicator_of(visit));
    visit->operations[0].action = UNKNOWN;
    if (slot < 0)
        return;
    struct communicator *entry = &calls->communicators[slot];
    int root = has(visit, 'r') ? (int)argument(visit, 'r') : ANY;
    uint64_t number = entry->collectives + 1;
    entry->recent[number % RECENT_COLLECTIVES] =
        (struct collective){(int32_t)visit->wrapper->function, root, visit->site};
    IN_ORDER();
    entry->collectives = number;
    visit->operations[0] = (struct operation){entry->id, number, root, ANY, COLLECTIVE, 0};
}

static void add_part(word handle, const struct operation *making)
{
    int size = 0, first = ask_world_rank(handle, 0);
    uint64_t id = id_of(making->communicator, making->count, first);
    unlock();
    mpi.comm_size(handle, &size);
    lock();
    if (first != NO_RANK && size > 0)
        add(handle, id, id, (uint64_t)size);
}

void end_collective(const struct visit *visit, int error)
{
    const struct operation *done = &visit->operations[0];
    is_finalized |= visit->wrapper->function == F_Finalize;
    /* A call that failed may not have counted for MPI, so the numbers could part by our fault. */
    if (error)
        forget_communicator(communicator_of(visit));
    if (error || done->action != COLLECTIVE || !(has(visit, 'C') || has(visit, 'D')))
        return;
    word handle = handle_at(argument(visit, has(visit, 'C') ? 'C' : 'D'), 0);
    int parent = slot_of(communicator_of(visit));
    if (handle == mpi.no_communicator || parent < 0)
        return;
    if (has(visit, 'C'))
        add_part(handle, done);
    else /* The copy that MPI_Comm_idup makes may not be asked yet. */
        add(handle, id_of(done->communicator, done->count, ANY), own[parent].members,
            calls->communicators[parent].size);
}
