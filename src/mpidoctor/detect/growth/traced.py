"""The call sites that hold ever more memory. Freeing it at the exit makes no difference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from mpidoctor.detect.evidence.call_paths import call_stack
from mpidoctor.detect.evidence.call_sites import CallSite
from mpidoctor.detect.evidence.gauges import MIB
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.trend import Trend
from mpidoctor.detect.growth.bar import (
    LARGE_HEAP_BYTES,
    LARGE_IN_MPI_BYTES,
    is_finding,
    is_past_set_up,
)
from mpidoctor.detect.growth.blame import Blame, blame
from mpidoctor.detect.growth.handles import leaks_of
from mpidoctor.detect.signal import GROWTH, Grade, Signal, phrase, signal

_MOST_SITES = 3
_IN_THE_POOL_OF_REQUESTS = ("requests-hold", "messages-or-requests-hold")
_LEAST_BYTES, _LEAST_SHARE = 4 * MIB, 0.02
# A site's history shows more than a rank's total, so less of it will do.
_LEAST_SECONDS = 1.5
# MPI runs out of communicators when they hold only a few megabytes.
_MANY_OBJECTS, _LARGE_IN_OBJECTS_BYTES = 1000, MIB


def detect_traced_growth(parsed: ParsedCase) -> Iterator[Signal]:
    """A signal for each growing call site, with all the ranks in which it grows."""
    for end in parsed.job_ends:
        sites = parsed.call_sites(end.job)
        totals: Counter[str] = Counter()
        for site in sites:
            totals[site.process.who] += site.peak_bytes
        alike: dict[tuple[Blame, object], list[CallSite]] = {}
        counted = {x.place for x in leaks_of(end, parsed) if x.is_finding and x.kind == "request"}
        for site in sites:
            found = site.trend and _graded(site, site.trend, totals, end, parsed)
            # The pool of requests grows in any call, so the counts know the line better.
            is_neighbour = counted and (site.path.mpi_call, site.path.site) not in counted
            if found and not (is_neighbour and found.reason in _IN_THE_POOL_OF_REQUESTS):
                alike.setdefault((found, site.place), []).append(site)
        told: Counter[object] = Counter()
        for (found, _), group in alike.items():
            told[found.grade, found.cause] += 1
            if told[found.grade, found.cause] <= _MOST_SITES:
                growth = _signal(found, group)
                yield growth
                if found.rival and found.grade.raises:
                    yield growth._replace(cause=found.rival)
        proven = {found.cause for found, _ in alike if found.grade is Grade.PROOF}
        if counted or proven & {"handle-leak", "message-flood"}:
            yield signal(Grade.CLEARS, "heap-growth", "mpi-holds-the-growth")._replace(group=GROWTH)


def _graded(
    site: CallSite, trend: Trend, totals: Counter[str], end: JobEnd, parsed: ParsedCase
) -> Blame | None:
    """The site's blame, as a note if the growth is no finding; None if it is not worth one."""
    found, total = blame(site), totals[site.process.who]
    large = LARGE_HEAP_BYTES if found.cause == "heap-growth" else LARGE_IN_MPI_BYTES
    if found.cause == "handle-leak" and site.peak_count >= _MANY_OBJECTS and trend.share > 0.5:
        large = _LARGE_IN_OBJECTS_BYTES
    elif trend.rise < max(_LEAST_BYTES, _LEAST_SHARE * total):
        return None
    if found.cause == "heap-growth" and not is_past_set_up(
        trend, total - site.peak_bytes, end, _LEAST_SECONDS
    ):
        return None
    is_reported = is_finding(found.cause, trend, large, end, parsed)
    if not is_reported and any(each.is_beyond_node for each in end.refusals):
        return None  # The runtime's backtrace fills the heap, at the line of that request.
    return found if is_reported else found._replace(grade=Grade.NOTE)


def _signal(found: Blame, sites: list[CallSite]) -> Signal:
    site = sites[0]
    return signal(
        found.grade,
        found.cause,
        "site-grew",
        amount=site.amount,
        rise_a_second_bytes=round(site.rate),
        source=site.path.source,
        who=site.process.who,
        others=len(sites) - 1 or None,
        reason=phrase(found.reason, call=site.path.mpi_call, owner=site.path.owner),
    )._replace(
        group=GROWTH,
        nodes=frozenset(each.process.node for each in sites),
        ranks=frozenset(each.process.rank for each in sites if each.process.rank is not None),
        details=(call_stack(site.path, site.frames),),
    )
