/* Failed calls, by name, errno and stack. */
#include <string.h>

#include "tracer.h"

static bool matches(const struct failure *failure, const char *call, int error,
                    const struct frames *frames)
{
    return failure->count && failure->error == error && strcmp(failure->call, call) == 0 &&
           memcmp(failure->frames, frames->at, sizeof failure->frames) == 0;
}

/* When the table is full the stalest entry goes: it is the last failure that ends a job. */
static struct failure *entry_for(const char *call, int error, const struct frames *frames)
{
    static uint64_t clock, last_use[FAILURES];
    int chosen = 0;
    for (int i = 0; i < FAILURES; i++) {
        if (matches(&trace->failures[i], call, error, frames)) {
            last_use[i] = ++clock;
            return &trace->failures[i];
        }
        if (last_use[i] < last_use[chosen])
            chosen = i;
    }
    struct failure *failure = &trace->failures[chosen];
    last_use[chosen] = ++clock;
    trace->dropped += failure->count != 0;
    failure->count = 0;
    IN_ORDER();
    strncpy(failure->call, call, sizeof failure->call - 1);
    failure->error = error;
    failure->depth = (int64_t)frames->depth;
    memcpy(failure->frames, frames->at, sizeof failure->frames);
    return failure;
}

void record_failure(const char *call, int error, const char *names, const uint64_t *arguments)
{
    struct frames frames;
    if (!enter())
        return;
    lock_with_frames(&frames);
    advance_history();
    struct failure *failure = entry_for(call, error, &frames);
    strncpy(failure->argument_names, names, sizeof failure->argument_names - 1);
    memcpy(failure->arguments, arguments, sizeof failure->arguments);
    failure->time_ns = (int64_t)trace->elapsed_ns;
    IN_ORDER();
    failure->count++;
    publish();
    unlock();
    leave();
}
