/* What is recorded before an MPI call and after it. Its arguments are only read, and MPI is asked
 * only about handles that it has given out, so a bad argument fails as it would without us. */
#include <string.h>

#include "calls.h"

static const struct {
    char letter;
    enum handle_type type;
} objects[] = {
    {'C', COMMUNICATOR}, {'D', COMMUNICATOR}, {'X', COMMUNICATOR}, {'T', DATATYPE}, {'W', WINDOW},
};
enum { OBJECT_LETTERS = sizeof objects / sizeof *objects };

/* The call that this thread is in. */
static __thread const struct wrapper *outer;
static __thread uint64_t outer_serial;

static bool makes_object(const struct visit *visit)
{
    return visit->role == MAKE || (visit->role == TOGETHER && (has(visit, 'C') || has(visit, 'D') ||
                                                               has(visit, 'X') || has(visit, 'W')));
}

static bool makes_request(const struct visit *visit)
{
    return has(visit, 'q') || has(visit, 'P');
}

/* First, because afterwards another thread may be given the same handle. */
static void free_object(const struct visit *visit)
{
    lock();
    for (int i = 0; i < OBJECT_LETTERS; i++) {
        if (has(visit, objects[i].letter) && visit->arguments[0]) {
            word handle = handle_at(visit->arguments[0], 0);
            drop_handle(objects[i].type, handle);
            if (objects[i].type == COMMUNICATOR)
                forget_communicator(handle);
            else if (objects[i].type == DATATYPE)
                forget_type(handle);
        }
    }
    unlock();
}

static void hold_objects(const struct visit *visit)
{
    for (int i = 0; i < OBJECT_LETTERS; i++) {
        if (has(visit, objects[i].letter)) {
            word handle = handle_at(argument(visit, objects[i].letter), 0);
            if (handle != mpi.no_communicator)
                hold_handle(objects[i].type, handle, visit->site);
        }
    }
}

/* MPI_NAME may lead to PMPI_NAME, which is the same call. Other calls come from a tool, a callback
 * or the library itself, and then we no longer know what the outer one waits for. */
static void note_nested(const struct visit *visit)
{
    const struct wrapper *inner = visit->wrapper;
    bool is_same = inner->function == outer->function ||
                   (inner->function == F_Sendrecv && outer->function == F_Sendrecv_replace);
    if ((is_same && inner != outer) || visit->role == MAKE)
        return;
    lock();
    struct call *call = call_of(outer_serial);
    if (call)
        call->flags |= OPAQUE;
    unlock();
}

static void record_start(struct visit *visit)
{
    visit->site = lock_with_site(visit->wrapper->function, visit->caller, makes_object(visit));
    if (visit->role == MESSAGE)
        begin_messages(visit);
    else if (visit->role == TOGETHER)
        begin_collective(visit);
    if (visit->role != MAKE) {
        struct call *call = add_call(visit);
        if (visit->role == WAIT)
            await_requests(visit, call);
        else
            begin_buffers(visit);
    }
    unlock();
}

static bool begin(struct visit *visit)
{
    visit->role = role_of(visit->wrapper->function);
    visit->places = places_of(visit->wrapper->function);
    visit->serial = 0;
    visit->handles = NULL;
    memset(visit->operations, 0, sizeof visit->operations);
    /* Libraries free their own communicators from the callback of another. */
    if (visit->role == FREE) {
        free_object(visit);
        return false;
    }
    if (visit->role == ASK)
        return false;
    if (outer) {
        note_nested(visit);
        return false;
    }
    if (has(visit, 'a') && !copy_requests(visit))
        return false;
    /* Polls would push all else out of the ring. */
    if (visit->role == MESSAGE || visit->role == TOGETHER || visit->role == WAIT ||
        visit->role == MAKE)
        record_start(visit);
    outer = visit->wrapper;
    outer_serial = visit->serial;
    return true;
}

bool begin_call(struct visit *visit)
{
    if (!enter())
        return false;
    bool is_recorded = (__atomic_load_n(&calls, __ATOMIC_ACQUIRE) || start_calls()) && begin(visit);
    leave();
    return is_recorded;
}

static void record_end(struct visit *visit, int error)
{
    struct call *call = call_of(visit->serial);
    if (call)
        call->flags |= RETURNED;
    if (visit->handles)
        settle_requests(visit, error);
    if (visit->role == TOGETHER)
        end_collective(visit, error);
    if (error)
        return;
    if (visit->role == POLL && *(const int *)argument(visit, 'f'))
        begin_messages(visit);
    if (visit->role == MESSAGE || visit->role == TOGETHER)
        end_buffers(visit);
    if (makes_object(visit))
        hold_objects(visit);
    if (makes_request(visit))
        add_request(visit);
    else
        count_message(&visit->operations[1]);
}

void end_call(struct visit *visit, int error)
{
    outer = NULL;
    if (!enter())
        return;
    lock();
    record_end(visit, error);
    unlock();
    release_requests(visit);
    leave();
}
