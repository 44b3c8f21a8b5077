/* Finds the caller's stack.
 *
 * Unwinding costs microseconds. So we remember where on the stack each return address lay: a later
 * call at the same depth that finds them all in place came the same way. */
#include <string.h>
#include <unwind.h>

#include "tracer.h"

/* Our own frames are walked too. */
enum { WALKED = FRAMES + 6, SET_BITS = 7, WAYS = 8 };

struct walk {
    uintptr_t base, addresses[WALKED];
    uint32_t offsets[WALKED], depth;
    bool repeatable;
};

struct shortcut {
    struct walk walk;
    /* The same native frames run any line of Python. */
    uint64_t python_hash;
    uint32_t kind, stack, generation, unloads;
};

static struct shortcut shortcuts[1 << SET_BITS][WAYS];
static uint8_t next_way[1 << SET_BITS];
static uint32_t unloads;

static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *argument)
{
    struct walk *walk = argument;
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    uintptr_t slot = _Unwind_GetCFA(context) - sizeof address;
    if (!address || walk->depth == WALKED)
        return _URC_END_OF_STACK;
    if (walk->repeatable) {
        /* These frames are below the one that later checks the shortcut. */
        if (slot < walk->base && !walk->depth)
            return _URC_NO_REASON;
        walk->repeatable = !interrupted && slot - walk->base <= UINT32_MAX &&
                           *(const uintptr_t *)slot == address;
    }
    walk->offsets[walk->depth] = (uint32_t)(slot - walk->base);
    walk->addresses[walk->depth++] = address;
    /* Python's greenlets share one stack, and what lies beyond the start of one is overwritten. */
    return is_in_greenlet(address) ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void walk_and_lock(struct walk *walk, uintptr_t base, struct frames *frames)
{
    walk->base = base;
    walk->depth = 0;
#ifdef __x86_64__
    walk->repeatable = true;
#else
    /* Elsewhere a return address has no fixed place in its frame. */
    walk->repeatable = false;
#endif
    refresh_modules();
    _Unwind_Backtrace(step, walk);
    lock();
    memset(frames, 0, sizeof *frames);
    for (uint32_t i = 0; i < walk->depth && frames->depth < FRAMES; i++)
        if (!is_own_code(walk->addresses[i]))
            frames->at[frames->depth++] = locate(walk->addresses[i]);
}

/* Where both do not fit, the outer native frames go: they are the interpreter's. */
static void add_python(struct frames *frames, const struct python_frames *python)
{
    if (frames->depth > FRAMES - python->depth)
        frames->depth = FRAMES - python->depth;
    memcpy(frames->at + frames->depth, python->at, python->depth * sizeof *python->at);
    frames->depth += python->depth;
}

NOINLINE void lock_with_frames(struct frames *frames)
{
    struct walk walk;
    struct python_frames python;
    uintptr_t thread = python_thread(NULL);
    walk_and_lock(&walk, (uintptr_t)__builtin_frame_address(0), frames);
    if (thread) {
        read_python_frames(thread, &python);
        add_python(frames, &python);
    }
}

/* From the innermost frame outwards, so that it stops before it can leave the live stack. */
static bool leads_here(const struct shortcut *shortcut, uintptr_t base, enum kind kind)
{
    const struct walk *walk = &shortcut->walk;
    if (walk->base != base || shortcut->kind != kind ||
        shortcut->unloads != __atomic_load_n(&unloads, __ATOMIC_RELAXED))
        return false;
    for (uint32_t i = 0; i < walk->depth; i++)
        if (*(const uintptr_t *)(base + walk->offsets[i]) != walk->addresses[i])
            return false;
    return trace->stacks[shortcut->stack].generation == shortcut->generation;
}

NOINLINE uint32_t lock_with_stack(enum kind kind, const void *caller)
{
    uintptr_t base = (uintptr_t)__builtin_frame_address(0);
    uintptr_t thread = UNLIKELY(has_python) ? python_thread(kind == MAPPED ? NULL : caller) : 0;
    struct python_frames python;
    python.depth = python.hash = 0;
    lock();
    if (thread)
        read_python_frames(thread, &python);
    size_t set = mix(mix(base) ^ (uintptr_t)caller ^ python.hash) >> (64 - SET_BITS);
    for (int way = 0; way < WAYS; way++)
        if (leads_here(&shortcuts[set][way], base, kind) &&
            shortcuts[set][way].python_hash == python.hash)
            return shortcuts[set][way].stack;
    unlock();

    struct shortcut found;
    struct frames frames;
    found.unloads = __atomic_load_n(&unloads, __ATOMIC_RELAXED);
    walk_and_lock(&found.walk, base, &frames);
    add_python(&frames, &python);
    found.python_hash = python.hash;
    found.kind = kind;
    found.stack = find_stack(kind, &frames);
    if (found.walk.repeatable && frames.depth && found.stack != NO_STACK) {
        found.generation = (uint32_t)trace->stacks[found.stack].generation;
        shortcuts[set][next_way[set]++ % WAYS] = found;
    }
    return found.stack;
}

NEXT_FUNCTION(dlclose)

/* Another module may take this one's addresses. dlopen is left alone: it looks at its caller. */
EXPORT int dlclose(void *handle)
{
    int result = next_dlclose()(handle);
    __atomic_add_fetch(&unloads, 1, __ATOMIC_RELAXED);
    return result;
}
