/* Every stack's live bytes at the multiples of an interval that doubles as the run goes on.
 * Totals change only in traced calls, so the next call can fill in the points since the last. */
#include <time.h>

#include "tracer.h"

enum { FIRST_INTERVAL_NS = 4000000 };

static uint64_t started_ns, next_point_ns = FIRST_INTERVAL_NS;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

void start_clock(void)
{
    /* The coarse clock needs no system call on any clock source. */
    started_ns = read_clock(CLOCK_MONOTONIC_COARSE);
    trace->started_unix_ns = read_clock(CLOCK_REALTIME);
    trace->interval_ns = FIRST_INTERVAL_NS;
}

/* Points never move, so a kill cannot leave them half thinned. */
static void write_point(uint64_t time_ns)
{
    for (int slot = 0; slot < POINTS; slot++) {
        if (trace->point_ns[slot] && trace->point_ns[slot] % trace->interval_ns == 0)
            continue;
        trace->point_ns[slot] = 0;
        IN_ORDER();
        for (int i = 0; i < STACKS && trace->stacks[i].kind != UNUSED; i++)
            trace->history[slot][i] = trace->stacks[i].live_bytes;
        IN_ORDER();
        trace->point_ns[slot] = time_ns;
        return;
    }
}

void advance_history(void)
{
    uint64_t now_ns = read_clock(CLOCK_MONOTONIC_COARSE) - started_ns;
    if (now_ns <= trace->elapsed_ns)
        return;
    if (now_ns >= next_point_ns) {
        while (now_ns / trace->interval_ns > POINTS)
            trace->interval_ns *= 2;
        uint64_t interval_ns = trace->interval_ns;
        next_point_ns = (trace->elapsed_ns / interval_ns + 1) * interval_ns;
        for (; next_point_ns <= now_ns; next_point_ns += interval_ns)
            write_point(next_point_ns);
    }
    trace->elapsed_ns = now_ns;
    recheck_mmap();
}
