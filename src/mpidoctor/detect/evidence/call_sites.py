"""Add up the stacks that one line of the program is behind, and find which of them grow."""

from __future__ import annotations

import bisect
from typing import NamedTuple

from mpidoctor.detect.evidence.call_paths import (
    APPLICATION,
    CallPath,
    call_path,
    is_interpreter,
    is_python,
)
from mpidoctor.detect.evidence.processes import Series
from mpidoctor.detect.evidence.trend import Trend, steady_growth
from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.record.trace import Frame, Holding, Trace, TracedProcess

_LEAST_RISE_BYTES = 512 << 10
_SMALL_OBJECTS = CallPath(APPLICATION, "Python's pool of small objects", None, None)


class CallSite(NamedTuple):
    """One call site in one process. One MPI call allocates through many stacks."""

    process: TracedProcess
    is_pinned: bool
    # Those of the stack that held most.
    path: CallPath
    frames: list[Frame]
    peak_bytes: int
    peak_count: int
    trend: Trend | None
    # Bytes over time. Empty for one that is too small to matter.
    series: Series

    @property
    def rate(self) -> float:
        return self.trend.per_second if self.trend else 0

    @property
    def amount(self) -> Phrase:
        if self.is_pinned:
            return phrase("pinned-in", pinned_bytes=self.peak_bytes, registrations=self.peak_count)
        return phrase("held", held_bytes=self.peak_bytes)

    @property
    def place(self) -> object:
        """A key that is equal in the ranks that do the same."""
        return (self.is_pinned, self.path.mpi_call, self.path.site)


class _Part(NamedTuple):
    path: CallPath
    frames: list[Frame]
    holding: Holding


def call_sites_of(trace: Trace) -> list[CallSite]:
    """The call sites, the fastest growing first, and then the largest."""
    groups: dict[tuple[int, bool, object], list[_Part]] = {}
    for stack in trace.stacks:
        paths: dict[str, CallPath] = {}
        # The pool grows in whichever line finds it empty, which is seldom the one that leaks.
        is_pool = stack.kind == "mmap" and any(map(is_interpreter, stack.frames[:1]))
        frames = [frame for frame in stack.frames if not (is_pool and is_python(frame))]
        for holding in stack.holdings:
            executable = trace.processes[holding.process].executable
            if executable not in paths:
                paths[executable] = _SMALL_OBJECTS if is_pool else call_path(frames, executable)
            path = paths[executable]
            place = (path.owner == APPLICATION, path.mpi_call, path.site)
            key = (holding.process, stack.kind == "pinned", place)
            groups.setdefault(key, []).append(_Part(path, frames, holding))
    sites = [
        _call_site(trace.processes[process], is_pinned, parts)
        for (process, is_pinned, _), parts in groups.items()
    ]
    return sorted(sites, key=lambda site: (-site.rate, -site.peak_bytes))


def _call_site(process: TracedProcess, is_pinned: bool, parts: list[_Part]) -> CallSite:
    holdings = [part.holding for part in parts]
    peak = sum(holding.peak_bytes for holding in holdings)
    times = process.times if peak >= _LEAST_RISE_BYTES else []
    series = [(at, float(sum(_held(each, at) for each in holdings))) for at in times]
    trend = steady_growth(series, _LEAST_RISE_BYTES)
    # A pool that was filled once may be larger than the stack that grows beside it.
    since = process.times[len(process.times) // 2] if trend else -1
    largest = max(parts, key=lambda part: part.holding.peak_bytes - _held(part.holding, since))
    return CallSite(
        process,
        is_pinned,
        largest.path,
        largest.frames,
        peak,
        sum(holding.peak_count for holding in holdings),
        trend,
        series,
    )


def _held(holding: Holding, seconds: float) -> int:
    index = bisect.bisect_right(holding.changes, (seconds, float("inf")))
    return holding.changes[index - 1][1] if index else 0
