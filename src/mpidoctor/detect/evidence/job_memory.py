"""A watched job's own memory: each rank's peak, each node's, and the size to ask for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mpidoctor.detect.evidence.call_paths import APPLICATION, RUNTIME
from mpidoctor.detect.evidence.call_sites import CallSite
from mpidoctor.detect.evidence.directives import allocation_of
from mpidoctor.detect.evidence.memory_request import (
    Request,
    cgroup_limit,
    is_under_slurm,
    kills_by_accounting,
    request_of,
    size_to_request,
)
from mpidoctor.detect.evidence.node_memory import Moment, history_of
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.record.allocation import Allocation
from mpidoctor.record.nodesets import process_name
from mpidoctor.record.submission import Submission
from mpidoctor.record.watch import Watch

# For a shell, a launcher, mpidoctor and its watcher, where they were not measured.
_OTHERS_KIB, _OTHERS_RESIDENT_KIB = 64 << 10, 128 << 10
# The ranks of a job that is killed take this long to go, one after another.
_LAST_SECONDS = 5


class RankMemory(NamedTuple):
    """A rank, with its scripts and children, when it was largest. Code is in no part."""

    rank: int | None
    node: str
    who: str
    private_bytes: int
    # What it had touched of the shared memory, whoever else had too.
    shared_bytes: int
    # A part of the two above.
    pinned_bytes: int

    @property
    def peak_bytes(self) -> int:
        return self.private_bytes + self.shared_bytes


class NodeMemory(NamedTuple):
    """The job on one node when it was largest. The three parts add up to `peak_bytes`."""

    name: str
    ranks: list[RankMemory]
    program_bytes: int
    mpi_and_pinned_bytes: int
    # Each page once.
    shared_bytes: int
    # The most that one sample showed. The peak is higher if a spike fell between two.
    sampled_bytes: int
    # The peak as a request must cover it: with the job's shell, its launcher and mpidoctor,
    # and with shared pages and code once for each process if `sums_resident`.
    counted_bytes: int
    # Slurm adds up the processes' resident memory here, and may end the job by that sum.
    sums_resident: bool
    request: Request | None
    # The seconds of each sample and spike, with the job's bytes as they count against the request.
    counted_series: list[tuple[float, int]]
    # The same in its last seconds, and whether that rests on no allowance for other processes.
    final_bytes: int
    is_final_measured: bool
    # Outside Slurm, what a Slurm that sums resident memory would count.
    summed_bytes: int | None
    # All that the node has.
    total_bytes: int | None
    # Under another scheduler than Slurm.
    allocation: Allocation | None = None

    @property
    def peak_bytes(self) -> int:
        return self.program_bytes + self.mpi_and_pinned_bytes + self.shared_bytes


class JobMemory(NamedTuple):
    # Never empty, nor are their `ranks`.
    nodes: list[NodeMemory]
    # It ran to a good end and every node was watched until then, so its peak is its need.
    is_complete: bool

    @property
    def ranks(self) -> list[RankMemory]:
        return [rank for node in self.nodes for rank in node.ranks]

    @property
    def largest_rank(self) -> RankMemory:
        return max(self.ranks, key=lambda rank: rank.peak_bytes)

    @property
    def median_rank(self) -> RankMemory:
        """Of an even number, the smaller of the middle two."""
        ranks = sorted(self.ranks, key=lambda rank: rank.peak_bytes)
        return ranks[(len(ranks) - 1) // 2]

    @property
    def imbalance(self) -> float:
        return self.largest_rank.peak_bytes / self.median_rank.peak_bytes

    @property
    def fullest_node(self) -> NodeMemory:
        return max(self.nodes, key=lambda node: node.peak_bytes)

    @property
    def counted_bytes(self) -> int:
        return max(node.counted_bytes for node in self.nodes)

    @property
    def suggested_bytes(self) -> int | None:
        """For each node. None after a run that was cut short, whose peak is not its need."""
        return size_to_request(self.counted_bytes) if self.is_complete else None


def memory_of(job: WatchedJob, sites: Sequence[CallSite] = ()) -> JobMemory | None:
    """Return the job's memory, or None if no rank's was read. A trace's sites tell MPI's heap."""
    in_mpi: Counter[str] = Counter()
    for site in sites:
        if not site.is_pinned and site.path.owner not in (APPLICATION, RUNTIME):
            in_mpi[site.process.node] += site.peak_bytes
    submission = job.record.manifest.submission
    found = [node_memory_of(watch, submission, in_mpi[watch.name]) for watch in job.record.watches]
    nodes = [each for each in found if each]
    is_whole = len(nodes) == len(found) and not job.record.manifest.silent_nodes
    is_stopped = bool(job.ending and (job.ending.timed_out or job.ending.stopped_at))
    is_complete = job.has_failed is False and is_whole and not is_stopped
    return JobMemory(nodes, is_complete) if nodes else None


def node_memory_of(watch: Watch, submission: Submission, mpi_bytes: int = 0) -> NodeMemory | None:
    """Return the job's memory on one node. `mpi_bytes` is the heap known to be MPI's."""
    moments, levels = history_of(watch)
    ranks = [
        RankMemory(
            rank,
            watch.name,
            process_name(watch.name, pid or 0, rank),
            level.private << 10,
            level.shared << 10,
            min(level.pinned, level.own) << 10,
        )
        for (rank, pid), level in sorted(levels.items(), key=lambda x: (x[0][0] or 0, x[0][1] or 0))
        if level.own
    ]
    if not (ranks and moments):
        return None
    peak = max(moments, key=lambda moment: moment.own)
    allocation = allocation_of(submission, watch.report.environment if watch.report else {})
    request = request_of(watch, allocation)
    sums_resident = _sums_resident(watch, submission.slurm, request, moments)
    counted = [(each, _counted_kib(each, sums_resident) << 10) for each in moments]
    # What MPI pins is mostly its own heap, so the two are not added.
    pinned = min(max(peak.pinned, mpi_bytes >> 10), peak.private)
    alive = [each for each in moments if each.own] or moments
    ending = [each for each in alive if each.seconds >= alive[-1].seconds - _LAST_SECONDS]
    final = max(ending, key=lambda moment: _counted_kib(moment, sums_resident))
    held = final.resident if sums_resident else final.own
    summed = max(_counted_kib(each, True) for each in moments) << 10
    return NodeMemory(
        name=watch.name,
        ranks=ranks,
        program_bytes=(peak.private - pinned) << 10,
        mpi_and_pinned_bytes=pinned << 10,
        shared_bytes=peak.shared << 10,
        sampled_bytes=max((each.own for each in moments if not each.is_spike), default=0) << 10,
        counted_bytes=max(size for _, size in counted),
        sums_resident=sums_resident,
        request=request,
        counted_series=[(each.seconds, size) for each, size in counted],
        final_bytes=_counted_kib(final, sums_resident) << 10,
        is_final_measured=final.others is not None or bool(request and held << 10 > request.bytes),
        summed_bytes=None if allocation or is_under_slurm(watch) else summed,
        total_bytes=watch.report.memory.get("MemTotal") if watch.report else None,
        allocation=allocation,
    )


def _counted_kib(moment: Moment, sums_resident: bool) -> int:
    once = moment.own + (_OTHERS_KIB if moment.others is None else moment.others)
    summed = moment.resident + (moment.others_resident or _OTHERS_RESIDENT_KIB)
    return max(once, summed) if sums_resident else once


def _sums_resident(
    watch: Watch, settings: dict[str, str], request: Request | None, moments: list[Moment]
) -> bool:
    """Whether Slurm goes by that sum. If unknown, it is assumed unless the job outlived one."""
    if not is_under_slurm(watch):
        return False
    if (is_enforced := kills_by_accounting(settings)) is not None:
        options = settings.get("JobAcctGatherParams", "").lower()
        counts_once = "usepss" in options or "noshare" in options
        return is_enforced and settings["JobAcctGatherType"].endswith("linux") and not counts_once
    is_over = request and max(each.resident for each in moments) << 10 > request.bytes
    has_passed = all(each.code == 0 for each in watch.exits.values()) and watch.has_ended
    return cgroup_limit(watch) is None and not (is_over and has_passed)
