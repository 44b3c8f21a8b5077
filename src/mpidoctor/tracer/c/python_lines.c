/* The line of an instruction, from a code object's table in any of its three formats.
 * PyCode_Addr2Line does the same, but may take a lock that needs the GIL. */
#include "python.h"

struct table {
    uintptr_t next;
    uint64_t left, at, filled;
    uint8_t chunk[256];
};

/* -1 at the end. */
static int next_byte(struct table *table)
{
    if (table->at == table->filled) {
        size_t bytes = table->left < sizeof table->chunk ? table->left : sizeof table->chunk;
        if (!bytes || !peek(table->chunk, table->next, bytes))
            return -1;
        table->next += bytes;
        table->left -= bytes;
        table->filled = bytes;
        table->at = 0;
    }
    return table->chunk[table->at++];
}

/* 3.9: pairs of steps, in the bytecode and in lines, to the start of each line. */
static int64_t from_starts(struct table *table, int64_t line, int64_t byte)
{
    for (int step; (step = next_byte(table)) >= 0 && (byte -= step) >= 0;)
        line += (int8_t)next_byte(table);
    return line;
}

/* 3.10: pairs of a range's length and the step to its line. */
static int64_t from_ranges(struct table *table, int64_t line, int64_t byte)
{
    enum { NO_LINE = -128 };
    for (int length; (length = next_byte(table)) >= 0;) {
        int8_t step = (int8_t)next_byte(table);
        line += step == NO_LINE ? 0 : step;
        if ((byte -= length) < 0)
            return step == NO_LINE ? 0 : line;
    }
    return 0;
}

static int64_t signed_varint(struct table *table)
{
    int64_t value = 0;
    for (int shift = 0, part = 64; part & 64 && shift < 36; shift += 6)
        value |= (int64_t)((part = next_byte(table)) & 63) << shift;
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: only an entry's first byte has bit 7. It holds the form, and the range's length. */
static int64_t from_locations(struct table *table, int64_t line, int64_t byte)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    for (int first; (first = next_byte(table)) >= 0;) {
        if (!(first & 128))
            continue;
        int form = first >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(table);
        else if (SAME_LINE < form && form < NO_COLUMNS)
            line += form - SAME_LINE;
        if ((byte -= 2 * ((first & 7) + 1)) < 0)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

int64_t line_at(uintptr_t line_table, int64_t first_line, int64_t byte)
{
    struct table table = {.next = line_table + python.bytes};
    /* The frame has not started. */
    if (byte < 0)
        return first_line;
    if (!peek(&table.left, line_table + python.length, sizeof table.left))
        return 0;
    if (python.minor == 9)
        return from_starts(&table, first_line, byte);
    return (python.minor == 10 ? from_ranges : from_locations)(&table, first_line, byte);
}
