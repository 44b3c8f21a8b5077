/* The names of Python files and functions, each kept once in the trace. */
#include <string.h>

#include "python.h"

enum { MOST_CHARACTERS = 1024, SLOT_BITS = 14, SLOTS = 1 << SLOT_BITS };

static uint32_t slots[SLOTS];
/* The place 0 stands for no name. */
static size_t used_slots, used_bytes = 1;

static char *put_utf8(char *end, uint32_t character)
{
    static const uint8_t first[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *end++ = (char)(first[more] | character >> 6 * more);
    while (more--)
        *end++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return end;
}

const char *read_text(uintptr_t string)
{
    enum { KIND = 7, COMPACT = 8, ASCII = 16 };
    static char raw[4 * MOST_CHARACTERS], text[4 * MOST_CHARACTERS + 1];
    uint64_t length;
    uint32_t state;
    if (!peek(&length, string + python.length, sizeof length) ||
        !peek(&state, string + python.text_state, sizeof state))
        return NULL;
    state >>= python.kind_shift;
    size_t width = state & KIND;
    /* Other strings have more fields before their characters. */
    size_t header = python.ascii + (state & ASCII ? 0 : python.minor < 12 ? 24 : 16);
    if (!(state & COMPACT) || width > 4 || length > MOST_CHARACTERS ||
        !peek(raw, string + header, length * width))
        return NULL;
    char *end = text;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, raw + i * width, width);
        end = put_utf8(end, character);
    }
    *end = '\0';
    return text;
}

uint64_t keep_name(const char *name, bool is_library)
{
    uint64_t hash = 0;
    size_t bytes = strlen(name) + 1;
    for (size_t i = 0; i < bytes; i++)
        hash = mix(hash ^ (uint8_t)name[i]) + (hash >> 32);
    size_t slot = hash >> (64 - SLOT_BITS);
    for (; slots[slot]; slot = (slot + 1) % SLOTS)
        if (strcmp(trace->python_names + slots[slot], name) == 0)
            return slots[slot];
    /* Imports come first, and must leave room for the program's own names. */
    size_t quarters = is_library ? 3 : 4;
    if (used_bytes + bytes > PYTHON_NAME_BYTES / 4 * quarters || used_slots >= SLOTS / 5 * quarters)
        return 0;
    memcpy(trace->python_names + used_bytes, name, bytes);
    IN_ORDER();
    slots[slot] = (uint32_t)used_bytes;
    used_slots++;
    used_bytes += bytes;
    return slots[slot];
}
