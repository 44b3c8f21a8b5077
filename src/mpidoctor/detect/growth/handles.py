"""The lines that make ever more communicators, datatypes, windows or requests."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.call_paths import call_path, stack_lines
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.trend import Trend, steady_growth
from mpidoctor.detect.growth.bar import is_finding
from mpidoctor.detect.signal import GROWTH, POINTS_TO, Grade, Signal, phrase, signal
from mpidoctor.record.calls import Handles
from mpidoctor.record.trace import Frame, Trace, TracedProcess

CAUSE = "handle-leak"
_KINDS = {
    "communicator": re.compile(r"MPI_(?:Comm|Cart|Graph|Dist_graph|Intercomm)_"),
    "datatype": re.compile(r"MPI_Type_"),
    "window": re.compile(r"MPI_Win_"),
}
# The rise that is worth a note, and a finding. MPICH has 2,048 communicators in all.
_SOME, _MANY = 100, 800
_LEAST_SECONDS = 1.5
_MOST_SITES = 3


class Leak(NamedTuple):
    process: TracedProcess
    # The MPI function, and the program's line.
    place: tuple[str, str | None]
    frames: list[Frame]
    peak: int
    trend: Trend | None
    is_finding: bool

    @property
    def kind(self) -> str:
        return _kind(self.place[0])


def detect_leaked_handles(parsed: ParsedCase) -> Iterator[Signal]:
    for end in parsed.job_ends:
        alike: dict[object, list[Leak]] = {}
        for leak in sorted(leaks_of(end, parsed), key=lambda x: (not x.is_finding, -x.peak)):
            alike.setdefault((leak.place, leak.is_finding), []).append(leak)
        yield from map(_signal, list(alike.values())[:_MOST_SITES])


def leaks_of(end: JobEnd, parsed: ParsedCase) -> Iterator[Leak]:
    trace = end.job.record.trace
    has_run_out = bool(end.job.has_failed) and any(
        each.role == "fault" and each.causes.get(CAUSE, 0) >= POINTS_TO for each in parsed.messages
    )
    for process, place, frames, parts in _lines(trace) if trace else ():
        points = zip(*(each.history for each in parts))
        series = [(point[0][0], float(sum(live for _, live in point))) for point in points]
        peak = max([*(int(live) for _, live in series), *(each.peak for each in parts)])
        trend = steady_growth(series, _SOME)
        is_lasting = trend and trend.share > 0.5 and trend.seconds >= _LEAST_SECONDS
        # These have ids, which can run out in a moment.
        if has_run_out and peak >= _MANY and _kind(place[0]) in ("communicator", "window"):
            yield Leak(process, place, frames, peak, trend, True)
        elif trend and is_lasting:
            is_reported = trend.rise >= _MANY and is_finding(CAUSE, trend, _MANY, end, parsed)
            yield Leak(process, place, frames, peak, trend, is_reported)


def _lines(
    trace: Trace,
) -> Iterator[tuple[TracedProcess, tuple[str, str | None], list[Frame], list[Handles]]]:
    """Several stacks may lead through one line. The frames are those of the one that held most."""
    lines: dict[tuple[int | None, str], str | None] = {}
    for process in trace.processes:
        by_place: dict[tuple[str, str | None], list[Handles]] = {}
        for each in sorted(process.handles, key=lambda each: -each.peak):
            if (key := (each.site, process.executable)) not in lines:
                lines[key] = call_path(trace.site(each.site), process.executable).site
            by_place.setdefault((each.function, lines[key]), []).append(each)
        for place, parts in by_place.items():
            yield process, place, trace.site(parts[0].site), parts


def _kind(function: str) -> str:
    return next((kind for kind, names in _KINDS.items() if names.match(function)), "request")


def _signal(leaks: list[Leak]) -> Signal:
    leak = leaks[0]
    call, site = leak.place
    frames = " < ".join([call, *stack_lines(leak.frames)])
    return signal(
        Grade.PROOF if leak.is_finding else Grade.NOTE,
        CAUSE,
        "handles-grew",
        handles=leak.peak,
        kind=leak.kind,
        call=call,
        site=site,
        rise_a_second=round(leak.trend.per_second) if leak.trend else None,
        who=leak.process.who,
        others=len(leaks) - 1 or None,
        reason=phrase("requests-hold" if leak.kind == "request" else "objects-hold", call=call),
    )._replace(
        group=GROWTH,
        nodes=frozenset(each.process.node for each in leaks),
        ranks=frozenset(x.process.calls.rank for x in leaks if x.process.calls),
        details=(phrase("handles-stack", frames=frames),) if len(leak.frames) > 1 else (),
    )
