"""Registrations that a trace saw in use after their memory was unmapped."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.call_paths import call_path
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.record.trace import StaleUse, Trace, TracedProcess

CAUSE = "regcache-stale"
_MOST_SITES = 3


def detect_stale_registrations(parsed: ParsedCase) -> Iterator[Signal]:
    """Proof for a job with such a use. Only some buffers are watched, so none rules nothing out."""
    for job in parsed.jobs:
        trace = job.record.trace
        if trace is None:
            continue
        uses = [(process, use) for process in trace.processes for use in process.stale_uses]
        if uses:
            yield _proof(trace, uses)
        elif missed := [each.who for each in trace.processes if each.missed_buffers]:
            yield note("trace-incomplete", "buffers-unwatched", who=missed[0])


def _proof(trace: Trace, uses: list[tuple[TracedProcess, StaleUse]]) -> Signal:
    uses = sorted(uses, key=lambda pair: (not pair[1].was_written, -pair[1].times))
    processes = [process for process, _ in uses]
    sites: dict[object, Phrase] = {}
    for process, use in uses:
        told = phrase(
            "old-pages-written" if use.was_written else "old-pages-used",
            call=use.function or "an MPI call",
            site=call_path(trace.site(use.site), process.executable).site,
            who=process.who,
            times=use.times,
            largest_bytes=use.largest_bytes,
        )
        sites.setdefault((told.key, use.function, use.site), told)
    first, *others = sites.values()
    return signal(
        Grade.PROOF,
        CAUSE,
        "stale-registration-used",
        first=first,
        transfers=sum(use.times for _, use in uses),
        rank_count=len({each.who for each in processes}),
    )._replace(
        nodes=frozenset(each.node for each in processes),
        ranks=frozenset(each.rank for each in processes if each.rank is not None),
        details=tuple(others[:_MOST_SITES]),
    )
