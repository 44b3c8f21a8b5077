/* What the parts that read a Python thread's frames share.
 *
 * The interpreter's functions for frames allocate, count references or take locks, and so need the
 * GIL. We only ask it for this thread's state, and read the rest. Nothing of it is ever written. */
#ifndef PYTHON_H
#define PYTHON_H

#include "tracer.h"

/* Null in a process without the interpreter. */
#define FROM_PYTHON extern __attribute__((weak, visibility("default")))

#pragma GCC visibility push(hidden)

/* Where this interpreter keeps what, in bytes from the start of each structure. */
struct python_layout {
    /* Of the version. 0 when there is no interpreter, or none that we know. */
    unsigned minor;
    /* In a thread's state, and for 3.11 and 3.12 in the _PyCFrame that this leads to. */
    size_t current_frame, in_cframe;
    /* In a frame. Only free threading has `copy`, the number of the thread's own bytecode. */
    size_t previous, code, instruction, owner, copy;
    /* In a code object. */
    size_t file, function, first_line, line_table, bytecode, copies;
    /* In any object, in bytes and in a string. */
    size_t type, length, bytes, text_state, ascii;
    unsigned kind_shift;
};

/* python_layout.c */
extern struct python_layout python;

/* python_frames.c, under the lock: copies the interpreter's memory. False when it is gone. */
bool peek(void *copy, uintptr_t address, size_t bytes);

/* python_lines.c, under the lock: 0 when the instruction at this byte has no line. */
int64_t line_at(uintptr_t line_table, int64_t first_line, int64_t byte);

/* python_names.c, under the lock. A string as UTF-8, valid until the next call, or NULL. */
const char *read_text(uintptr_t string);
/* Its place in trace->python_names, or 0 when there is no room. */
uint64_t keep_name(const char *name, bool is_library);

#pragma GCC visibility pop

#endif
