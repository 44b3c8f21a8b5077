/* The requests that are open: what each stands for, and which call waits for it. */
#include <stdlib.h>

#include "calls.h"

static unsigned request_count;

static size_t home(word handle)
{
    return (mix(handle) >> 40) % REQUESTS;
}

/* Its entry, or the free one where it belongs. */
static struct request *entry_for(word handle)
{
    size_t slot = home(handle);
    while (calls->requests[slot].handle && calls->requests[slot].handle != handle)
        slot = (slot + 1) % REQUESTS;
    return &calls->requests[slot];
}

static void remove_entry(struct request *request)
{
    struct request *table = calls->requests;
    size_t gap = (size_t)(request - table);
    for (size_t next = (gap + 1) % REQUESTS; table[next].handle; next = (next + 1) % REQUESTS) {
        if ((next - home(table[next].handle)) % REQUESTS >= (next - gap) % REQUESTS) {
            table[gap] = table[next];
            gap = next;
        }
    }
    table[gap].handle = 0;
    request_count--;
}

/* Requests that are complete at once may share a handle, so a new one replaces the old. */
void add_request(const struct visit *visit)
{
    bool is_persistent = has(visit, 'P');
    word handle = handle_at(argument(visit, is_persistent ? 'P' : 'q'), 0);
    if (!handle || handle == mpi.no_request)
        return;
    hold_handle(REQUEST, handle, visit->site);
    struct request *request = entry_for(handle);
    if (!request->handle && request_count == REQUESTS / 4 * 3) {
        calls->flags |= UNCOUNTED;
        return;
    }
    request_count += !request->handle;
    request->operation = visit->operations[visit->operations[1].action != NOTHING];
    request->flags = (is_persistent ? PERSISTENT : ACTIVE) | (has(visit, 'b') ? BUFFERED : 0);
    request->awaited = 0;
    request->handle = handle;
}

/* MPI overwrites the handles of those that it completes. False when there is nothing to copy. */
bool copy_requests(struct visit *visit)
{
    int count = has(visit, 'k') ? (int)argument(visit, 'k') : 1;
    word array = argument(visit, 'a');
    if (count <= 0 || !array)
        return false;
    size_t bytes = (size_t)count * sizeof(word);
    visit->handles = bytes <= sizeof visit->few_handles ? visit->few_handles : malloc(bytes);
    if (!visit->handles) {
        __atomic_or_fetch(&calls->flags, UNCOUNTED, __ATOMIC_RELAXED);
        return false;
    }
    visit->handle_count = count;
    for (int i = 0; i < count; i++)
        visit->handles[i] = handle_at(array, i);
    return true;
}

void release_requests(struct visit *visit)
{
    if (visit->handles && visit->handles != visit->few_handles)
        free(visit->handles);
}

void await_requests(const struct visit *visit, struct call *call)
{
    for (int i = 0; i < visit->handle_count; i++) {
        if (visit->handles[i] == mpi.no_request)
            continue;
        struct request *request = entry_for(visit->handles[i]);
        if (request->handle)
            request->awaited = (uint32_t)call->serial;
        else
            call->flags |= AWAITS_UNKNOWN;
    }
}

static void complete(struct request *request)
{
    if (request->flags & ACTIVE && request->operation.action == RECEIVE)
        count_message(&request->operation);
    request->flags &= ~(uint32_t)ACTIVE;
}

static void complete_persistent(const struct visit *visit, int index)
{
    if (index < 0 || index >= visit->handle_count || visit->handles[index] == mpi.no_request)
        return;
    struct request *request = entry_for(visit->handles[index]);
    if (request->handle && request->flags & PERSISTENT)
        complete(request);
}

/* These keep their handles, so only the call's results tell which are complete. */
static void settle_persistent(const struct visit *visit)
{
    if (has(visit, 'f') && !*(const int *)argument(visit, 'f'))
        return;
    if (has(visit, 'i'))
        complete_persistent(visit, *(const int *)argument(visit, 'i'));
    else if (has(visit, 'o'))
        for (int i = 0; i < *(const int *)argument(visit, 'o'); i++)
            complete_persistent(visit, ((const int *)argument(visit, 'x'))[i]);
    else
        for (int i = 0; i < visit->handle_count; i++)
            complete_persistent(visit, i);
}

static void start(struct request *request)
{
    request->flags |= ACTIVE;
    if (request->operation.action != RECEIVE)
        count_message(&request->operation);
}

/* Whether the cancel took effect is in a status that we do not read. A receive that is left out of
 * the counts errs on the safe side: its message seems to be still on its way. */
static void cancel(struct request *request)
{
    if (request->flags & PERSISTENT)
        calls->flags |= UNCOUNTED;
    request->operation.action = UNKNOWN;
}

static void close_request(const struct visit *visit, word handle)
{
    struct request *request = entry_for(handle);
    drop_handle(REQUEST, handle);
    end_request_buffer(handle, visit->role != DISCARD && request->handle &&
                                   request->operation.action != UNKNOWN);
    if (!request->handle)
        return;
    if (visit->role != DISCARD)
        complete(request);
    else if (request->flags & ACTIVE && request->operation.action == RECEIVE)
        calls->flags |= UNCOUNTED;
    remove_entry(request);
}

void settle_requests(const struct visit *visit, int error)
{
    bool changes = !error && (visit->role == START || visit->role == CANCEL);
    for (int i = 0; i < visit->handle_count; i++) {
        word handle = visit->handles[i];
        if (handle != handle_at(argument(visit, 'a'), i)) {
            close_request(visit, handle);
            /* Open MPI may start a persistent request under a new handle. */
            if (visit->role == START)
                calls->flags |= UNCOUNTED;
        } else if (changes && entry_for(handle)->handle) {
            (visit->role == START ? start : cancel)(entry_for(handle));
        }
    }
    if (!error && (visit->role == WAIT || visit->role == TEST))
        settle_persistent(visit);
}
