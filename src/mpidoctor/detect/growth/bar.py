"""When growth is a finding: it ended the job, or is large and went on through its steady phase."""

from __future__ import annotations

from mpidoctor.detect.evidence.at_death import gauges_at_death
from mpidoctor.detect.evidence.gauges import MIB
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.refusals import Aftermath
from mpidoctor.detect.evidence.trend import Trend
from mpidoctor.detect.evidence.watched_job import Manner
from mpidoctor.detect.signal import POINTS_TO

# Programs read tens of megabytes into their heap all day. MPI has no such reason to pin or keep.
LARGE_HEAP_BYTES, LARGE_IN_MPI_BYTES = 96 * MIB, 24 * MIB
# Hardly any set-up fills the heap evenly for this long.
_LONGER_THAN_SET_UP_SECONDS = 30.0
# What a rank may hold beside the growth, and still have done nothing but grow.
_LIBRARIES_BYTES, _LIBRARIES_SHARE, _EARLIER_SHARE = 64 * MIB, 0.15, 0.6
_FEW_SECONDS = 4.0


def is_past_set_up(trend: Trend, other_bytes: float, end: JobEnd, least_seconds: float) -> bool:
    """Whether a growing heap is no start-up. `other_bytes` is what the rank holds beside it.

    Set-up can be as even as a leak, as when LAMMPS builds its neighbour lists. It comes after other
    large allocations, though, and a job that has finished shows that it stopped.
    """
    if trend.seconds >= _LONGER_THAN_SET_UP_SECONDS:
        return True
    if end.job.has_failed is False and trend.seconds >= _FEW_SECONDS and trend.share >= 0.5:
        return True
    # What a rank held when `watch` came can be earlier growth of the same kind.
    share = _EARLIER_SHARE if end.job.record.manifest.verb == "watch" else _LIBRARIES_SHARE
    has_only_grown = other_bytes <= max(_LIBRARIES_BYTES, share * trend.peak)
    return has_only_grown and trend.share > 0.5 and trend.seconds >= least_seconds


def is_finding(cause: str, trend: Trend, large: float, end: JobEnd, parsed: ParsedCase) -> bool:
    """For growth that is past the set-up. `large` is the rise that counts in a job that is well."""
    if end.job.failure and end.job.has_failed and _ran_out(cause, end, parsed):
        return trend.rise >= min(large, trend.peak / 4)
    has_other_reason = end.job.failure is not None and not end.job.failure.manner.is_from_outside
    return trend.rise >= large and not has_other_reason


def _ran_out(cause: str, end: JobEnd, parsed: ParsedCase) -> bool:
    """Whether the job ended as it would for lack of memory, or of what this cause uses up."""
    failure = end.job.failure
    if failure is None or end.last_words.own_error:
        return False
    if fatal := [each for each in end.refusals if each.aftermath is Aftermath.FATAL]:
        return not any(each.is_beyond_node for each in fatal)
    if any(x.role == "fault" and x.causes.get(cause, 0) >= POINTS_TO for x in parsed.messages):
        return True
    gauges = (each for rank in failure.ranks for each in gauges_at_death(rank, rank.last))
    return failure.manner is Manner.BAD_ACCESS and any(x.is_size and x.is_spent for x in gauges)
