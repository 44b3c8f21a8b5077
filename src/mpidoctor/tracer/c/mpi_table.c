/* The table of calls: its start, its ring of recent calls and its counts of messages. */
#include <stdlib.h>
#include <string.h>

#include "calls.h"

enum { THREAD_MULTIPLE = 3 };

struct calls *calls;

static const struct {
    char name[NAME_BYTES], letters[MOST_ARGUMENTS + 1];
    enum role role;
} functions[FUNCTIONS] = {
#define FUNCTION(name, arguments, role, letters) {"MPI_" #name, letters, role},
#define LARGE_TOO FUNCTION
#include "mpi_functions.h"
};
_Static_assert((int)FUNCTIONS <= (int)FUNCTION_SLOTS, "the file has no room for the names");

static uint8_t places[FUNCTIONS]['z' + 1];
static unsigned channel_count;
/* One thread's own address, to tell it from the others. */
static __thread char this_thread;
static const char *first_thread;

/* It tells jobs apart that write to one folder at once, where their launcher names them. */
static uint64_t job_name(void)
{
    static const char *const names[] = {"PMIX_NAMESPACE", "PMI_JOBID"};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        for (const char *text = getenv(names[i]); text && *text; text++)
            hash = mix(hash + (unsigned char)*text);
    return hash;
}

static void fill_table(struct calls *table, int rank, int size, int level)
{
    memcpy(table->magic, CALLS_MAGIC, sizeof table->magic);
    table->rank = rank;
    table->size = size;
    table->job = job_name();
    table->flags = level == THREAD_MULTIPLE ? ALLOWS_THREADS : 0;
    for (int function = 0; function < FUNCTIONS; function++) {
        memcpy(table->names[function], functions[function].name, NAME_BYTES);
        for (uint8_t i = 0; functions[function].letters[i]; i++)
            places[function][(int)functions[function].letters[i]] = i + 1;
    }
}

/* At the first call after MPI_Init. False before that, and for good if there can be no file. */
bool start_calls(void)
{
    static bool has_tried;
    int is_up = 0, is_down = 0, rank, size, level;
    if (__atomic_load_n(&has_tried, __ATOMIC_ACQUIRE))
        return calls;
    if (mpi.initialized(&is_up) || !is_up || mpi.finalized(&is_down) || is_down)
        return false;
    word world = mpi.has_pointers ? mpi.comm_f2c(0) : mpi.world;
    if (mpi.comm_rank(world, &rank) || mpi.comm_size(world, &size) || mpi.query_thread(&level))
        return false;
    lock();
    struct calls *first = has_tried ? NULL : private_pages(sizeof *first);
    if (first) {
        if (mpi.has_pointers) {
            mpi.world = world;
            mpi.self = mpi.comm_f2c(1);
            mpi.no_communicator = mpi.comm_f2c(2);
            mpi.no_request = mpi.request_f2c(0);
        }
        fill_table(first, rank, size, level);
        publish();
        __atomic_store_n(&calls, map_beside(".calls", first, sizeof *first), __ATOMIC_RELEASE);
        release_pages(first, sizeof *first);
        if (calls) {
            add_first_communicators();
            copy_thread_starts();
        }
    }
    __atomic_store_n(&has_tried, true, __ATOMIC_RELEASE);
    unlock();
    return calls;
}

const uint8_t *places_of(enum function function)
{
    return places[function];
}

enum role role_of(enum function function)
{
    return functions[function].role;
}

struct call *add_call(struct visit *visit)
{
    if (!first_thread)
        first_thread = &this_thread;
    else if (UNLIKELY(first_thread != &this_thread))
        calls->flags |= CALLS_FROM_THREADS;
    advance_history();
    visit->serial = calls->serial + 1;
    struct call *call = &calls->recent[visit->serial % RECENT_CALLS];
    call->serial = 0;
    IN_ORDER();
    call->began_ns = trace->elapsed_ns;
    call->function = visit->wrapper->function;
    call->flags = 0;
    call->site = visit->site;
    memcpy(call->operations, visit->operations, sizeof call->operations);
    IN_ORDER();
    calls->serial = call->serial = visit->serial;
    return call;
}

struct call *call_of(uint64_t serial)
{
    struct call *call = &calls->recent[serial % RECENT_CALLS];
    return serial && call->serial == serial ? call : NULL;
}

/* A send counts when it starts and a receive when it ends, so no message is missed in between.
 * A receive counts under its wildcards: its status may not have been asked for. */
void count_message(const struct operation *operation)
{
    bool is_send = operation->action == SEND || operation->action == SYNCHRONOUS_SEND;
    if (!is_send && operation->action != RECEIVE)
        return;
    int32_t peer = operation->peer, tag = operation->tag;
    int16_t lane = tag == ANY ? ANY : (int16_t)((operation->communicator + (uint32_t)tag) % LANES);
    size_t slot = (mix((uint64_t)peer * 64 + (uint64_t)lane) >> 40) % CHANNELS;
    struct channel *channel;
    while ((channel = &calls->channels[slot])->is_used &&
           (channel->peer != peer || channel->lane != lane))
        slot = (slot + 1) % CHANNELS;
    if (!channel->is_used) {
        if (channel_count == CHANNELS / 4 * 3) {
            calls->flags |= UNCOUNTED;
            return;
        }
        channel_count++;
        *channel = (struct channel){.peer = peer, .lane = lane, .is_used = true};
    }
    if (is_send) {
        channel->communicator = operation->communicator;
        channel->tag = tag;
        channel->sent++;
    } else {
        channel->received++;
    }
}
