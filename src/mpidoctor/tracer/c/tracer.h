/* What the parts of the library share.
 *
 * One lock guards every table. Its holder never allocates through libc and never enters the
 * loader, so it comes last in any lock order, whatever hooks the MPI library has installed. */
#ifndef TRACER_H
#define TRACER_H

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#include "format.h"

#define EXPORT __attribute__((visibility("default")))
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Orders the stores around it, for a reader and against a kill. */
#define IN_ORDER() __atomic_thread_fence(__ATOMIC_RELEASE)
#define CALLER __builtin_return_address(0)

/* Defines next_NAME(), which gives the libc function that ours stands in front of. It is found at
 * the start, since later the loader's lock may be held by a thread that waits for this one. */
#define NEXT_FUNCTION(name)                                                                    \
    static __typeof__(name) *next_##name(void)                                                 \
    {                                                                                          \
        static __typeof__(name) *cached;                                                       \
        __typeof__(name) *found = __atomic_load_n(&cached, __ATOMIC_RELAXED);                  \
        if (UNLIKELY(!found))                                                                  \
            __atomic_store_n(&cached, found = dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED);      \
        return found;                                                                          \
    }                                                                                          \
    __attribute__((constructor)) static void find_##name(void)                                 \
    {                                                                                          \
        next_##name();                                                                         \
    }

#pragma GCC visibility push(hidden)

/* What one block, mapping or registration adds to a stack. */
struct share {
    uint64_t bytes;
    uint32_t count, stack, generation;
};
enum { NO_STACK = STACKS };

static inline uint64_t mix(uint64_t value)
{
    return value * 0x9e3779b97f4a7c15u;
}

/* process.c */
extern struct trace *trace;
extern bool has_python;
extern __thread bool is_main_thread;
/* It changes before each fork and after it. */
extern volatile unsigned fork_count;
/* False when tracing is off or this thread is already inside. leave() restores errno. */
bool enter(void);
void leave(void);
void lock(void);
void unlock(void);
void *private_pages(size_t bytes);
void release_pages(void *pages, size_t bytes);

/* file.c, under the lock */
size_t trace_bytes(void);
bool choose_file(const char *folder);
void publish(void);
/* For its size alone. Such a file can be withdrawn, unless publish() is called too. */
void publish_for_now(void);
void withdraw(void);
/* A second file, named as the first but for its suffix. NULL when either could not be mapped. */
void *map_beside(const char *suffix, const void *content, size_t bytes);

/* history.c, under the lock */
void start_clock(void);
void advance_history(void);

/* modules.c: refresh_modules without the lock, the others under it */
void refresh_modules(void);
uint64_t locate(uintptr_t address);
bool is_own_code(uintptr_t address);
/* These two need no lock. */
bool is_in_loader(uintptr_t address);
bool is_in_greenlet(uintptr_t address);

/* python_layout.c, at the start: false when there is no interpreter that we can read. */
bool find_python(void);

/* python_frames.c. A stack from unwind.c has these frames already. */
enum { PYTHON_FRAMES = 16 };
struct python_frames {
    uint64_t depth, hash, at[PYTHON_FRAMES];
};
/* Between enter and leave, without the lock: this thread's state, or 0 when it has none.
 * `caller` is NULL where an allocator may be the caller. */
uintptr_t python_thread(const void *caller);
/* Under the lock, for a state other than 0: files, functions and lines, innermost first. */
void read_python_frames(uintptr_t thread, struct python_frames *frames);

/* unwind.c: between enter and leave. Both take the lock and return with it held. */
void lock_with_frames(struct frames *frames);
uint32_t lock_with_stack(enum kind kind, const void *caller);

/* stacks.c, under the lock */
uint32_t find_stack(enum kind kind, const struct frames *frames);
struct share charge(uint32_t stack, uint64_t bytes, uint32_t count);
void refund(struct share share);
void recharge(struct share share);
bool holds_much(void);

/* blocks.c, under the lock */
bool put_block(uintptr_t key, struct share share);
bool take_block(uintptr_t key, struct share *share);

/* failures.c: `names` has a word for each argument. */
void record_failure(const char *call, int error, const char *names, const uint64_t *arguments);
#define FAILED(call, error, names, ...) \
    record_failure(call, error, names, (const uint64_t[ARGUMENTS]){__VA_ARGS__})

/* mappings.c */
extern __thread unsigned mapping_calls;

/* selftest.c: test_mmap without the lock, the other under it */
void test_mmap(void);
void recheck_mmap(void);

/* lookup.c: NULL when the library lacks the function. */
void *find_function(const char *name, const char *version, const void *caller);

#pragma GCC visibility pop

#endif
