/* The Python frames of the calling thread.
 *
 * Only a thread itself changes its frames, so they stand still while it is in here, with or without
 * the GIL. They are whole at every allocation, as tracemalloc needs them to be. But the main thread
 * frees those of daemon threads at exit, and a patched interpreter may have another layout. So we
 * read through the kernel, which gives an error for a bad address. Only the main thread and the
 * holder of the GIL read directly, and only once the layout has been proved. */
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "python.h"

FROM_PYTHON int Py_IsInitialized(void);
FROM_PYTHON void *PyGILState_GetThisThreadState(void);
/* The second is the name from 3.13. */
FROM_PYTHON void *_PyThreadState_UncheckedGet(void);
FROM_PYTHON void *PyThreadState_GetUnchecked(void);
FROM_PYTHON const char PyCode_Type[];

enum { WALKED = 128, LIBRARY_FRAMES = PYTHON_FRAMES / 2, PLACE_BITS = 11 };
enum { FRAME_BYTES = 128, CODE_BYTES = 192 };
/* From this owner on, a frame only marks an entry from C. */
enum { NOT_PYTHON = 3 };

/* One instruction of one code object. `frame` is 0 when it has no line or its names no room. */
struct place {
    uint64_t key, frame;
    bool is_library;
};

static struct place places[1 << PLACE_BITS];
static bool is_proved, is_direct;
static __thread bool has_gil;

bool peek(void *copy, uintptr_t address, size_t bytes)
{
    if (is_direct) {
        memcpy(copy, (const void *)address, bytes);
        return true;
    }
    struct iovec to = {copy, bytes}, from = {(void *)address, bytes};
    return syscall(SYS_process_vm_readv, trace->pid, &to, 1L, &from, 1L, 0L) == (long)bytes;
}

static uintptr_t word_at(const char *structure, size_t offset)
{
    uintptr_t word;
    memcpy(&word, structure + offset, sizeof word);
    return word;
}

static int32_t int_at(const char *structure, size_t offset)
{
    int32_t value;
    memcpy(&value, structure + offset, sizeof value);
    return value;
}

/* 0 when it cannot be read. */
static uintptr_t follow(uintptr_t address)
{
    uintptr_t word;
    return peek(&word, address, sizeof word) ? word : 0;
}

static size_t larger(size_t one, size_t other)
{
    return one > other ? one : other;
}

/* How far the frame is into its bytecode, in bytes. */
static int64_t position(const char *frame, uintptr_t code)
{
    if (python.minor <= 10)
        return (int64_t)int_at(frame, python.instruction) * (python.minor == 10 ? 2 : 1);
    uintptr_t start = code + python.bytecode;
    size_t copy = python.copy ? (uint32_t)int_at(frame, python.copy) : 0;
    if (copy)
        start = follow(follow(code + python.copies) + (1 + copy) * sizeof start);
    return (int64_t)(word_at(frame, python.instruction) - start);
}

static struct place describe(const char *code, int64_t byte)
{
    struct place place = {0};
    int64_t line = line_at(word_at(code, python.line_table), int_at(code, python.first_line), byte);
    const char *name = read_text(word_at(code, python.file));
    /* The frames of the import system tell nothing. */
    if (line <= 0 || line >> LINE_BITS || !name || strncmp(name, "<frozen ", 8) == 0)
        return place;
    place.is_library = strstr(name, "-packages/") || strstr(name, "/lib/python3") ||
                       strstr(name, "/lib64/python3");
    uint64_t file = keep_name(name, place.is_library);
    name = read_text(word_at(code, python.function));
    uint64_t function = file && name ? keep_name(name, place.is_library) : 0;
    if (file)
        place.frame = PYTHON_FRAME | (file << NAME_BITS | function) << LINE_BITS | (uint64_t)line;
    return place;
}

/* NULL when the frame does not lead to a code object. */
static const struct place *place_of(const char *frame)
{
    char code[CODE_BYTES];
    /* From 3.14 the lowest bits are a tag. */
    uintptr_t address = word_at(frame, python.code) & ~(uintptr_t)3;
    size_t bytes = python.line_table + sizeof address;
    if (!address || !peek(code, address, bytes) ||
        word_at(code, python.type) != (uintptr_t)PyCode_Type)
        return NULL;
    /* Another code object may get the address of a freed one, so all its fields are in the key. */
    int64_t byte = position(frame, address);
    uint64_t key = mix(address) ^ (uint64_t)byte;
    for (size_t at = python.type; at < bytes; at += sizeof address)
        key = mix(key ^ word_at(code, at)) + (key >> 32);
    struct place *place = &places[key >> (64 - PLACE_BITS)];
    if (place->key != key) {
        *place = describe(code, byte);
        place->key = key;
    }
    return place;
}

static uintptr_t holder_of_gil(void)
{
    if (PyThreadState_GetUnchecked)
        return (uintptr_t)PyThreadState_GetUnchecked();
    return _PyThreadState_UncheckedGet ? (uintptr_t)_PyThreadState_UncheckedGet() : 0;
}

uintptr_t python_thread(const void *caller)
{
    static uintptr_t main_thread;
    if (!has_python || !Py_IsInitialized())
        return 0;
    /* The holder of the GIL is thread-local from 3.12, and the state from 3.15. To read such a
     * variable may allocate, which neither the loader nor an allocator can take in mid-call. */
    bool may_allocate = caller && !is_in_loader((uintptr_t)caller);
    if (python.minor >= 15 && !may_allocate)
        return is_main_thread ? main_thread : 0;
    uintptr_t thread = (uintptr_t)PyGILState_GetThisThreadState();
    if (is_main_thread)
        main_thread = thread;
    else
        has_gil = may_allocate && thread == holder_of_gil();
    return thread;
}

void read_python_frames(uintptr_t thread, struct python_frames *frames)
{
    char frame[FRAME_BYTES];
    size_t bytes = larger(larger(python.previous, python.code), python.instruction) + 8;
    bytes = larger(bytes, larger(python.owner + 1, python.copy + 4));
    frames->depth = frames->hash = 0;
    if (bytes > FRAME_BYTES || python.line_table + 8 > CODE_BYTES)
        return;
    is_direct = is_proved && (is_main_thread || has_gil);
    uintptr_t address = follow(thread + python.current_frame);
    if (address && (python.minor == 11 || python.minor == 12))
        address = follow(address + python.in_cframe);
    /* Libraries may be deep, and must leave room for the program's own frames behind them. */
    for (int walked = 0, in_libraries = 0; address && walked < WALKED; walked++) {
        if (!peek(frame, address, bytes))
            break;
        address = word_at(frame, python.previous);
        if (python.owner && frame[python.owner] >= NOT_PYTHON)
            continue;
        const struct place *place = place_of(frame);
        if (!place)
            break;
        if (!place->frame || (place->is_library && in_libraries++ >= LIBRARY_FRAMES))
            continue;
        is_proved = true;
        frames->hash = mix(frames->hash ^ place->frame) + (frames->hash >> 32);
        frames->at[frames->depth++] = place->frame;
        if (frames->depth == PYTHON_FRAMES)
            break;
    }
    /* The interpreter began to end meanwhile, so what we read may have been freed. */
    if (!Py_IsInitialized())
        frames->depth = frames->hash = 0;
}
