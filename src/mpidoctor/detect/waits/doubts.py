"""What else could make a job look as if its ranks waited for each other."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.fabrics import hides_pinning
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.standstill import Standstill
from mpidoctor.detect.evidence.transport import carriage_of
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.probe.records.node import UNLIMITED
from mpidoctor.probe.resources import MEMLOCK

WAITS = ("deadlock", "collective-mismatch", "stuck-rank")
# Long enough by itself; or else this share of a short job, and no less than the last.
_LONG_SECONDS, _SHARE_OF_THE_JOB, _LEAST_SECONDS = 9.0, 0.25, 1.0
# More than any one request of a transport for its own buffers.
_MEMLOCK_ROOM_BYTES = 64 << 20


def of_any_wait(still: Standstill) -> Iterator[Phrase]:
    enough = min(_LONG_SECONDS, max(_LEAST_SECONDS, _SHARE_OF_THE_JOB * still.watched_seconds))
    if still.still_seconds < enough:
        yield phrase("doubt-brief")
    if still.unseen_ranks != 0:
        yield phrase("doubt-unseen-ranks", count=still.unseen_ranks)
    if still.is_mixed:
        yield phrase("doubt-mixed")


def of_a_wait_in_mpi(still: Standstill, job: WatchedJob, parsed: ParsedCase) -> Iterator[Phrase]:
    """Yield the doubts about a wait in MPI, such as a message that the network has lost."""
    yield from of_any_wait(still)
    if not all(each.sees_traffic for each in still.inspections):
        yield phrase("doubt-traffic-unseen")
    if not all(each.place.is_firm for each in still.groups):
        yield phrase("doubt-active")
    if any(x.role == "fault" and x.causes.keys() - WAITS for x in parsed.messages):
        yield phrase("doubt-errors")
    if any(each.is_grave for each in parsed.unknown_complaints) and not job.ending:
        yield phrase("doubt-errors")
    if ranks_short_of_memlock(job):
        yield phrase("doubt-memlock")
    if not _is_network_sound(still, job):
        yield phrase("doubt-network")


def ranks_short_of_memlock(job: WatchedJob) -> list[RankProcess]:
    """Return the ranks near memlock, where UCX and openib wait for ever for their buffers."""
    return [
        rank
        for watch, ranks in job.by_node
        if watch.traffic and watch.traffic.devices and not hides_pinning(watch)
        if not (watch.report and "ipc_lock" in watch.report.capabilities)
        for rank in ranks
        if (limit := rank.process.limits.get(MEMLOCK.name)) and limit.soft != UNLIMITED
        if limit.soft - 1024 * (rank.last("pinned_kib") or 0) < _MEMLOCK_ROOM_BYTES
    ]


def _is_network_sound(still: Standstill, job: WatchedJob) -> bool:
    if any(each.rdma_retries for each in still.inspections):
        return False
    watches = job.record.watches
    hosts = {watch.report.host if watch.report else watch.name for watch in watches}
    if len(hosts) < 2 or job.record.paths:
        return True
    if any(watch.traffic and watch.traffic.devices for watch in watches):
        return all(each.rdma_retries == 0 for each in still.inspections)
    return carriage_of(watches).is_seen
