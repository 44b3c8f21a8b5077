/* Whose code the threads run. One of the program's could still send what a rank awaits. */
#include <pthread.h>
#include <string.h>

#include "calls.h"

static uint64_t starts[THREAD_STARTS];

void copy_thread_starts(void)
{
    memcpy(calls->thread_starts, starts, sizeof starts);
}

static void note_start(uint64_t frame)
{
    int i = 0;
    while (i < THREAD_STARTS - 1 && starts[i] && (starts[i] ^ frame) >> ADDRESS_BITS)
        i++;
    /* The last stands for all that find no room, as code in no module. */
    starts[i] = i < THREAD_STARTS - 1 ? frame : 1;
    if (calls)
        copy_thread_starts();
}

NEXT_FUNCTION(pthread_create)

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *start_argument)
{
    if (enter()) {
        refresh_modules();
        lock();
        note_start(locate((uintptr_t)start));
        unlock();
        leave();
    }
    return next_pthread_create()(thread, attributes, start, start_argument);
}
