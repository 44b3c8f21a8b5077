"""Choose the faults for one job so that few runs are wasted."""

import math
from collections import deque

from lab.sweep import faults, fixed, text


def faults_for(job, run):
    """`run` takes a fault and gives its Run."""
    is_main_transport = job.transport == next(iter(job.stack.transports))
    places = ["ranks"]
    if is_main_transport:
        yield from fixed.BUGS[job.application]
    if job.application == "c":
        yield from fixed.transport_faults(job.transport)
        yield from bisect(faults.SHM_SIZE, "ranks", run)
        if is_main_transport:
            yield from fixed.start_faults(job.stack)
            places.append("launcher")
    for where in places:
        for limit in faults.LIMITS:
            if job.application == "c" or limit.name in ("as", "data", "stack"):
                yield from bisect(limit, where, run)
        for call in faults.CALLS:
            # An application's other calls are those of its MPI, which the C program covers.
            if job.application == "c" or call.name in ("malloc", "pthread_create", "open"):
                census = run(faults.preload(where, call.mode)).journal
                yield from (call.at(nth, where) for nth in first_calls(census, call))


def bisect(limit, where, run):
    """Halve the ranges whose two ends give different output, the widest first."""
    outcomes = {limit.low: "unknown", limit.high: "passed"}
    ranges = deque([(limit.low, limit.high)])
    while ranges and len(outcomes) - 2 < limit.runs:
        low, high = ranges.popleft()
        middle = round(math.sqrt(low * high))
        if outcomes[low] != outcomes[high] and low < middle < high:
            fault = limit.at(middle, where)
            done = run(fault)
            outcomes[middle] = "passed" if done.status == 0 else text.words(done.log)
            # Near the passing end a job gets furthest, and has the most ways to fail.
            ranges.extend([(middle, high), (low, middle)])
            yield fault


def first_calls(census, call):
    """The number of the first call from each place in the code, thinned out evenly."""
    firsts = {}
    for name, nth, place in map(str.split, census.splitlines()):
        if name == call.name:
            firsts.setdefault(place, int(nth))
    numbers = sorted(set(firsts.values()))
    count = min(call.places, len(numbers))
    return [numbers[(2 * index + 1) * len(numbers) // (2 * count)] for index in range(count)]
