"""Notes that sum up a watched job: its peaks, its tightest limit and its trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from mpidoctor.detect.evidence.call_sites import CallSite
from mpidoctor.detect.evidence.gauges import MIB, REQUESTED, peak_gauges
from mpidoctor.detect.evidence.job_memory import JobMemory
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.detect.signal import Signal, note, phrase
from mpidoctor.record.trace import Trace

_NEARLY_ALL = 0.95
_MARKED_TIMES, _MARKED_BYTES = 2, 64 * MIB
_MOST_SITES = 3
_UNEXPLAINED_BYTES, _UNEXPLAINED_SHARE = MIB, 0.05


def detect_peaks(parsed: ParsedCase) -> Iterator[Signal]:
    for job, memory in zip(parsed.jobs, parsed.memories):
        if not job.processes:
            continue
        nodes = {each.name: each for each in memory.nodes} if memory else {}
        gauges = (
            each
            for watch, ranks in job.by_node
            for each in peak_gauges(watch, ranks, nodes.get(watch.name))
        )
        gauge = max(gauges, key=lambda each: each.share, default=None)
        tightest = gauge and phrase(
            "in-rank" if gauge.rank else "on-node",
            amounts=gauge.amounts,
            where=gauge.rank.who if gauge.rank else gauge.node,
            share=gauge.share if gauge.unit == REQUESTED else min(gauge.share, 1.0),
        )
        if gauge and gauge.share >= _NEARLY_ALL:
            key = "near-limit-in-a-failure" if job.has_failed else "near-limit"
            key = "beyond-request" if gauge.unit == REQUESTED and gauge.share > 1 else key
            yield note("near-limit", key, tightest=tightest)._replace(cause=gauge.cause)
        yield note(
            "peak-use",
            "peak-use",
            ranks=job.size,
            nodes=len({rank.node for rank in job.processes}),
            who=memory.largest_rank.who if memory else job.processes[0].who,
            peak_bytes=memory.largest_rank.peak_bytes if memory else None,
            pinned_bytes=max(x.peak("pinned_kib") or 0 for x in job.processes) * 1024 or None,
            tightest=tightest,
        )
        if memory:
            yield from _imbalance(memory)


def _imbalance(memory: JobMemory) -> Iterator[Signal]:
    largest, median = memory.largest_rank, memory.median_rank.peak_bytes
    if memory.imbalance >= _MARKED_TIMES and largest.peak_bytes - median >= _MARKED_BYTES:
        times = round(memory.imbalance, 1) if memory.imbalance < 10 else round(memory.imbalance)
        sizes = {"peak_bytes": largest.peak_bytes, "median_bytes": median}
        yield note("rank-imbalance", "rank-imbalance", who=largest.who, times=times, **sizes)


def detect_trace_summary(parsed: ParsedCase) -> Iterator[Signal]:
    for job in parsed.jobs:
        trace = job.record.trace
        if trace is None:
            continue
        for name, why in list(trace.unreadable.items())[:1]:
            files = len(trace.unreadable)
            yield note("record-damaged", "trace-unreadable", files=files, name=name, why=why)
        if not trace.processes:
            key = "ran-untraced" if trace.skipped else "nothing-traced"
            yield note("nothing-traced", key, why=trace.skipped)
            continue
        yield _overview(trace, parsed.call_sites(job))
        yield from _unexplained_pinning(job, trace, parsed.call_sites(job))
        if any(process.dropped for process in trace.processes):
            yield note("trace-incomplete", "trace-incomplete")


def _overview(trace: Trace, sites: list[CallSite]) -> Signal:
    most = {
        name: max(each.objects.get(name, 0) for each in trace.processes)
        for name in ("qp", "cq", "srq")
    }
    keys = max(each.objects.get("key", 0) for each in trace.processes) or None
    unseen = {name for each in trace.processes for name in each.unseen_libraries}
    largest: dict[object, CallSite] = {}
    for site in sorted(sites, key=lambda site: -site.peak_bytes):
        largest.setdefault(site.place, site)
    details = tuple(
        phrase(
            "site-peak",
            who=x.process.who,
            amount=x.amount,
            source=x.path.source,
            owner=x.path.owner,
        )
        for x in list(largest.values())[:_MOST_SITES]
    )
    return note(
        "trace-summary",
        "trace-summary",
        ranks=len({(each.node, each.rank) for each in trace.processes}),
        objects=phrase("verbs-objects", keys=keys, **most) if any(most.values()) else None,
        unseen=tuple(sorted(unseen)),
        has_hooks=any(each.sees_mmap is False for each in trace.processes),
    )._replace(details=details)


def _unexplained_pinning(job: WatchedJob, trace: Trace, sites: list[CallSite]) -> Iterator[Signal]:
    traced = Counter({(each.rank, each.pid): 0 for each in trace.processes})
    for site in (each for each in sites if each.is_pinned):
        traced[site.process.rank, site.process.pid] += site.peak_bytes
    gaps = []
    for rank in job.processes:
        pinned, key = (rank.peak("pinned_kib") or 0) * 1024, (rank.process.rank, rank.process.pid)
        gaps += [(pinned - traced[key], pinned, rank.who)] if key in traced else []
    gap, pinned, who = max(gaps, default=(0, 0, ""))
    if gap > max(_UNEXPLAINED_BYTES, _UNEXPLAINED_SHARE * pinned):
        sizes = {"unexplained_bytes": gap, "pinned_bytes": pinned}
        yield note("pinned-unexplained", "pinned-unexplained", who=who, **sizes)
