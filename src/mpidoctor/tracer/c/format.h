/* The trace file, which tables.py reads. Change the magic with the layout.
 * The process can die between any two stores, so the field that makes an entry valid comes last. */
#ifndef FORMAT_H
#define FORMAT_H

#include <stdint.h>

#define MAGIC "MPIDTRC1"
enum { FRAMES = 48, STACKS = 1024, POINTS = 48, FAILURES = 64, MODULES = 1024, PATH_BYTES = 98304 };
enum { ARGUMENTS = 4 };
/* A sample stands for a fractional number of blocks, so counts are in 256ths. */
enum { COUNT_UNIT = 256 };
enum { ADDRESS_BITS = 48 };
enum { NAME_BITS = 18, LINE_BITS = 24, PYTHON_NAME_BYTES = 1 << NAME_BITS };
#define PYTHON_FRAME (UINT64_C(1) << 63)

enum kind { UNUSED, PINNED, HEAP, MAPPED };
/* A stack with one of these kinds plus an MPI function's number counts that call's uses of a stale
 * registration. In the second, the adapter was seen to write to the old pages. */
enum { FIRST_STALE_KIND = 512, FIRST_STALE_WRITE_KIND = 768 };
/* A key is a memory key that is no registration. */
enum object { QP, CQ, SRQ, QUEUES, KEY = QUEUES };
enum trace_flag { WATCHED_BUFFERS = 1, MISSED_BUFFERS = 2 };
enum mmap_test { MMAP_UNTESTED, MMAP_SEEN, MMAP_HIDDEN };

/* A frame is a module's index plus one, above an address within that module's ELF file.
 * Python's come last: PYTHON_FRAME, above the places of the file's and function's names, and the
 * line. */
struct frames {
    uint64_t depth, at[FRAMES];
};

struct module {
    uint64_t bias, start, end, path_at;
};

struct stack {
    uint64_t kind, generation, live_bytes, live_count, peak_bytes, peak_count;
    struct frames frames;
};

struct failure {
    char call[32], argument_names[64];
    int64_t error, count, time_ns, depth;
    uint64_t arguments[ARGUMENTS], frames[FRAMES];
};

struct trace {
    char magic[8];
    int64_t pid, rank;
    uint64_t started_unix_ns, elapsed_ns, interval_ns;
    uint16_t mmap_test, flags;
    uint32_t peak_keys;
    uint64_t dropped, live_objects[QUEUES], peak_objects[QUEUES];
    char node[128];
    uint64_t point_ns[POINTS];
    struct module modules[MODULES];
    char paths[PATH_BYTES];
    struct failure failures[FAILURES];
    struct stack stacks[STACKS];
    uint64_t history[POINTS][STACKS];
    /* The file of a process without Python ends here. */
    char python_names[PYTHON_NAME_BYTES];
};

#endif
