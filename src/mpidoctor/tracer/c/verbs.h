/* What the wrappers of verbs calls share. */
#ifndef VERBS_H
#define VERBS_H

#include "tracer.h"

#pragma GCC visibility push(hidden)

#define VERBS_1_1 "IBVERBS_1.1"

/* Declares `real`, or returns `absent` from the wrapper when no library has the function. */
#define REAL_VERB(name, version, absent)                                     \
    static __typeof__(name) *cached;                                         \
    __typeof__(name) *real = __atomic_load_n(&cached, __ATOMIC_ACQUIRE);     \
    if (!real) {                                                             \
        if (!(real = find_function(#name, version, CALLER))) {               \
            errno = EOPNOTSUPP;                                              \
            return absent;                                                   \
        }                                                                    \
        __atomic_store_n(&cached, real, __ATOMIC_RELEASE);                   \
    }                                                                        \
    struct verb verb = begin_verb(#name, CALLER)

struct verb {
    const char *name;
    const void *caller;
    int errno_before, error;
    /* The library calls its own entry points, and only the outermost call counts. */
    bool outermost;
};

struct verb begin_verb(const char *name, const void *caller);
/* These end the call. They are true when it is the outermost and failed, with `error` set. */
bool gave_null(struct verb *verb, const void *result);
bool gave_error(struct verb *verb, int status);

void hold_registration(const struct verb *verb, const void *handle, uint64_t bytes);
void hold_object(const struct verb *verb, const void *handle, enum object object);
/* Calls `real`, and stops counting the handle if that worked. */
int release_handle(struct verb *verb, int (*real)(void *), void *handle);
void resize_registration(const void *handle, uint64_t bytes);

#define RELEASING_VERB(name, version)                \
    EXPORT int name(void *handle)                    \
    {                                                \
        REAL_VERB(name, version, EOPNOTSUPP);        \
        return release_handle(&verb, real, handle);  \
    }

#pragma GCC visibility pop

#endif
