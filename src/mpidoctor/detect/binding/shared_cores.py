"""Whether a job was crowded for most of its time, and by which setting."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mpidoctor.detect.binding import crowds
from mpidoctor.detect.binding.crowds import Crowd, Span, cpus_in
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import Grade, Phrase, Signal, phrase, signal
from mpidoctor.knowledge.values import plural
from mpidoctor.probe.cpu_lists import fold_numbers
from mpidoctor.probe.records.watch import Cores
from mpidoctor.record.submission import Submission
from mpidoctor.record.watch import Watch

CAUSE = "cpu-binding"
# Less than this is a burst, as of a library that starts up.
_LEAST_SPANS, _LEAST_SECONDS, _LEAST_SHARE = 2, 4.0, 0.5
# Words of a command that fix the CPUs, whatever binding is asked for beside them.
_PINNING_TOOLS = ("taskset", "numactl", "hwloc-bind", "likwid-pin")
_PINNING_OPTIONS = ("cpu-set", "cpu-list", "slot-list", "rankfile", "rf")

# Open MPI's ways to set the ranks a node. Another --map-by would clash with them, or undo them.
_RANKS_A_NODE = re.compile(r"(?<!\S)--?(?:n?pernode|npersocket|N|ppr)(?!\S)|(?<![^\s=])ppr:\S+")


class _Lasting(NamedTuple):
    # That of the longest span.
    crowd: Crowd
    lost_seconds: float
    measured_seconds: float
    submission: Submission


_Launch = tuple[Watch, Submission]


def detect_shared_cores(parsed: ParsedCase) -> Iterator[Signal]:
    on_nodes: dict[tuple[str, str | None], list[_Launch]] = {}
    for record in (job.record for job in parsed.jobs):
        for watch in record.watches:
            if watch.cores and watch.start:
                place = watch.name, watch.start.job
                on_nodes.setdefault(place, []).append((watch, record.manifest.submission))
    for (node, _), launches in on_nodes.items():
        if found := _judged(launches, parsed):
            yield found.on(node)


def _judged(launches: list[_Launch], parsed: ParsedCase) -> Signal | None:
    spans = [
        list(crowds.spans_of(watch, [other for other, _ in launches if other is not watch]))
        for watch, _ in launches
    ]

    def worst(find: Callable[[Span], Crowd | None]) -> _Lasting | None:
        found = (_lasting(launch, own, find) for launch, own in zip(launches, spans))
        return max(filter(None, found), key=lambda each: each.lost_seconds, default=None)

    if lasting := worst(crowds.crowd_in):
        return _crowded(lasting, parsed)
    if lasting := worst(crowds.siblings_in):
        return _signal(Grade.SUPPORTS, "hardware-threads-shared", lasting)
    # Outside an allocation, strangers on a core are just a loaded machine.
    if (lasting := worst(crowds.displaced_in)) and lasting.crowd.span.row.is_in_allocation:
        return _signal(Grade.SUPPORTS, "core-shared-with-unwatched", lasting)
    return None


def _lasting(
    launch: _Launch, spans: list[Span], find: Callable[[Span], Crowd | None]
) -> _Lasting | None:
    watch, submission = launch
    found = [x for x in map(find, spans) if x and any(t.watch is watch for t in x.threads)]
    measured = sum(row.span_seconds for row in watch.cores)
    seconds = sum(each.span.row.span_seconds for each in found)
    if len(found) < _LEAST_SPANS or seconds < max(_LEAST_SECONDS, _LEAST_SHARE * measured):
        return None
    longest = max(found, key=lambda each: each.span.row.span_seconds)
    return _Lasting(longest, sum(each.lost_seconds for each in found), measured, submission)


def _crowded(lasting: _Lasting, parsed: ParsedCase) -> Signal:
    crowd, row = lasting.crowd, lasting.crowd.span.row
    pinned = _pinning(crowd, lasting.submission)
    # Whoever names the CPUs may mean to leave the others free.
    grade = Grade.STRONG if pinned else Grade.PROOF
    if not _owns_its_cpuset(row):
        grade = Grade.FITS
    reason = pinned or _reason(crowd, lasting.submission, parsed)
    return _signal(grade, "cores-shared", lasting, openmp=_openmp(crowd), reason=reason)


def _owns_its_cpuset(row: Cores) -> bool:
    """False in a part of a node that no cgroup fences: the idle cores may be another job's."""
    cpus = sum(len(cpus_in(core)) for core in row.idle_percent)
    return not row.is_in_allocation or row.is_confined or (row.granted_cpus or 0) >= cpus


def _signal(grade: Grade, key: str, lasting: _Lasting, **more: Phrase | None) -> Signal:
    crowd = lasting.crowd
    ranks = frozenset(each.rank for each in crowd.threads if each.rank is not None)
    found = signal(
        grade,
        CAUSE,
        key,
        threads=len(crowd.threads),
        ranks=_named("rank", ranks),
        node=crowd.threads[0].watch.name,
        cpus=_named("CPU", crowd.cpus),
        idle=_named("CPU", frozenset().union(*crowd.span.idle_cores)),
        idle_cores=crowd.span.spare,
        lost_seconds=round(lasting.lost_seconds, 1),
        measured_seconds=round(lasting.measured_seconds, 1),
        **more,
    )
    return found._replace(ranks=ranks, only_slows=True)


def _named(noun: str, numbers: frozenset[int]) -> str | None:
    return f"{plural(noun, len(numbers))} {fold_numbers(numbers)}" if numbers else None


def _pinning(crowd: Crowd, submission: Submission) -> Phrase | None:
    for word in submission.command:
        option = word.partition("=")[0]
        if os.path.basename(word) in _PINNING_TOOLS:
            return phrase("pinned-by-command", word=os.path.basename(word))
        if option.startswith("-") and option.lstrip("-") in _PINNING_OPTIONS:
            return phrase("pinned-by-command", word=option)
    inherited = cpus_in(crowd.span.row.launcher_cpus)
    if inherited and inherited <= crowd.cpus:
        return phrase("launcher-pinned", mask=_named("CPU", inherited))
    return None


def _reason(crowd: Crowd, submission: Submission, parsed: ParsedCase) -> Phrase:
    if (launches := len({id(each.watch) for each in crowd.threads})) > 1:
        return phrase("launches-bound-alike", launches=launches)
    span = crowd.span
    threads = max(Counter(each.pid for each in crowd.threads).values())
    cores = crowds.cores_among(span.row, frozenset().union(*(x.cpus for x in span.threads)))
    ranks = {each.rank for each in crowd.threads[0].watch.processes.values()}
    each_gets = min(threads, (cores + span.spare) // max(len(ranks), 1))
    launcher = _launcher(submission, parsed)
    layout = _RANKS_A_NODE.search(" ".join(submission.command))
    # With fewer than two cores a rank, no even share is better than what its threads have.
    if not launcher or each_gets < min(threads, 2):
        cure = None
    elif launcher == "openmpi" and layout:
        cure = phrase("cores-beside-layout", word=layout[0], local=len(ranks), cores=each_gets)
    elif threads == 1:
        cure = phrase(f"core-a-rank-{launcher}")
    else:
        cure = phrase(f"cores-a-rank-{launcher}", cores=each_gets)
    if threads == 1:
        return phrase("ranks-bound-alike", cure=cure)
    return phrase("threads-outnumber-cores", threads_a_rank=threads, cure=cure)


def _launcher(submission: Submission, parsed: ParsedCase) -> str | None:
    """The family whose options decide. Intel MPI and MVAPICH bind by variables of their own."""
    family = submission.launcher or parsed.situation.facts.get("launcher")
    if family == "hydra" and parsed.situation.judge("uses intelmpi or uses mvapich"):
        return None
    return family if family in ("openmpi", "hydra", "srun") else None


def _openmp(crowd: Crowd) -> Phrase | None:
    """The setting by which OpenMP itself names the threads' CPUs."""
    report = crowd.threads[0].watch.report
    settings = report.environment if report else {}
    binding = settings.get("OMP_PROC_BIND", "").lower()
    if binding == "false" or len({each.pid for each in crowd.threads}) == len(crowd.threads):
        return None
    for name, is_narrow in (
        ("OMP_PROC_BIND", binding.startswith(("master", "primary"))),
        ("OMP_PLACES", any(map(str.isdigit, settings.get("OMP_PLACES", "")))),
        ("GOMP_CPU_AFFINITY", "GOMP_CPU_AFFINITY" in settings),
    ):
        if is_narrow:
            return phrase("openmp-binds", setting=f"{name}={settings[name]}")
    return None
