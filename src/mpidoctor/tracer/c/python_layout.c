/* The layout of CPython's structures. From 3.13 the interpreter publishes it for debuggers. Earlier
 * versions get only security fixes, and theirs is from their headers. */
#include <stdlib.h>
#include <string.h>

#include "python.h"

FROM_PYTHON const char *Py_GetVersion(void);
/* It starts with _Py_DebugOffsets. */
FROM_PYTHON const uint64_t _PyRuntime[];

enum { OLDEST = 9, FIRST_PUBLISHED = 13, NEWEST = 15 };
enum { VERSION_WORD = 1, FREE_THREADED_WORD = 2, FINAL_RELEASE = 0xf0 };

struct python_layout python;

#define OBJECTS_WITH(ascii_bytes) \
    .type = 8, .length = 16, .bytes = 32, .text_state = 32, .ascii = ascii_bytes

static const struct python_layout fixed[] = {
    {.minor = 9, .current_frame = 24, .previous = 24, .code = 32, .instruction = 104,
     .file = 104, .function = 112, .first_line = 40, .line_table = 120, OBJECTS_WITH(48)},
    {.minor = 10, .current_frame = 24, .previous = 24, .code = 32, .instruction = 96,
     .file = 104, .function = 112, .first_line = 40, .line_table = 120, OBJECTS_WITH(48)},
    {.minor = 11, .current_frame = 56, .in_cframe = 8, .previous = 48, .code = 32,
     .instruction = 56, .owner = 69, .file = 112, .function = 120, .first_line = 72,
     .line_table = 136, .bytecode = 184, OBJECTS_WITH(48)},
    {.minor = 12, .current_frame = 56, .in_cframe = 0, .previous = 8, .code = 0,
     .instruction = 56, .owner = 70, .file = 112, .function = 120, .first_line = 68,
     .line_table = 136, .bytecode = 192, OBJECTS_WITH(40)},
};

/* The byte of _Py_DebugOffsets at which each group starts. Their order within a group is fixed. */
static const struct {
    size_t current_frame, frame, code, object, bytes, text;
} groups[] = {
    {184, 224, 272, 352, 512, 536},
    {208, 248, 312, 400, 592, 616},
    {208, 312, 376, 464, 688, 712},
};

static size_t published(size_t group, size_t member)
{
    return _PyRuntime[group / sizeof *_PyRuntime + member];
}

static void read_published(unsigned minor)
{
    /* Until a version is final, its table changes. */
    if (memcmp(_PyRuntime, "xdebugpy", 8) || (_PyRuntime[VERSION_WORD] & 0xff) != FINAL_RELEASE)
        return;
    const __typeof__(*groups) *at = &groups[minor - FIRST_PUBLISHED];
    python = (struct python_layout){
        .minor = minor,
        .current_frame = published(at->current_frame, 0),
        .previous = published(at->frame, 1),
        .code = published(at->frame, 2),
        .instruction = published(at->frame, 3),
        .owner = published(at->frame, 5),
        .file = published(at->code, 1),
        .function = published(at->code, 2),
        .line_table = published(at->code, 4),
        .first_line = published(at->code, 5),
        .bytecode = published(at->code, 9),
        .type = published(at->object, 1),
        .length = published(at->bytes, 1),
        .bytes = published(at->bytes, 2),
        .text_state = published(at->text, 1),
        .ascii = published(at->text, 3),
    };
    if (_PyRuntime[FREE_THREADED_WORD] && minor >= 14) {
        python.copy = published(at->frame, 7);
        python.copies = published(at->code, 10);
    }
}

bool find_python(void)
{
#if __SIZEOF_POINTER__ == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    /* This one may be called before the interpreter has started. */
    const char *version = Py_GetVersion && _PyRuntime ? Py_GetVersion() : "";
    int minor = strncmp(version, "3.", 2) ? 0 : atoi(version + 2);
    if (OLDEST <= minor && minor < FIRST_PUBLISHED)
        python = fixed[minor - OLDEST];
    else if (FIRST_PUBLISHED <= minor && minor <= NEWEST)
        read_published((unsigned)minor);
    python.kind_shift = python.copies ? 8 : 2;
#endif
    return python.minor;
}
