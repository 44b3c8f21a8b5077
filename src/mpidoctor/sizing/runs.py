"""Read the records of small runs, and refuse those from which nothing can be predicted."""

from __future__ import annotations

import os
from typing import NamedTuple

from mpidoctor.detect.evidence.job_memory import JobMemory, memory_of
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.software import JOB_SIZE_VARIABLES
from mpidoctor.detect.evidence.trend import steady_growth
from mpidoctor.detect.growth.sampled import detect_sampled_growth
from mpidoctor.errors import InputError
from mpidoctor.gather import gather_case
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.probe.system import parse_count
from mpidoctor.record import store
from mpidoctor.record.bundle import is_bundle
from mpidoctor.sizing.terms import Shape

_GROWTH = ("heap-growth", "regcache-growth", "shm-space")
_LEAST_RISE_BYTES, _LEAST_RISE = 4 << 20, 0.05


class Run(NamedTuple):
    path: str
    shape: Shape
    memory: JobMemory
    parsed: ParsedCase

    @property
    def programs(self) -> frozenset[str]:
        job = self.parsed.jobs[0]
        names = {each.process.command for each in job.processes if each.process.command}
        if any(name.startswith("python") for name in names):
            words = job.record.manifest.submission.command
            names.update(os.path.basename(word) for word in words if word.endswith(".py"))
        return frozenset(names)

    @property
    def was_growing(self) -> bool:
        """Whether its memory rose steadily to the end, so that a longer run needs more."""
        return any(each.cause in _GROWTH for each in detect_sampled_growth(self.parsed))

    @property
    def rose_to_the_end(self) -> bool:
        """The same for too short a time to tell a leak from a set-up."""
        heaps = (each.series("anonymous_kib") for each in self.parsed.jobs[0].processes)
        least_kib = max(_LEAST_RISE_BYTES, _LEAST_RISE * self.memory.largest_rank.peak_bytes) / 1024
        return any(steady_growth(heap, least_kib) for heap in heaps)


def read_run(path: str, work: float, knowledge: Knowledge) -> Run:
    if not os.path.exists(path):
        raise InputError(f"{path}: no such record")
    if not (store.is_record(path) or is_bundle(path)):
        raise InputError(f"{path} is not a record; make one with: mpidoctor run --out DIR -- JOB")
    parsed = ParsedCase(gather_case([path], knowledge), knowledge)
    if not parsed.jobs:
        raise InputError(f"{path} holds no watched job; size needs records of run, wrap or watch")
    if problem := _why_cut_short(parsed):
        raise InputError(f"{path}: {problem}, so its peak is not its need")
    if len(parsed.jobs) > 1:
        raise InputError(f"{path} holds {len(parsed.jobs)} jobs or steps; record one at a time")
    memory = memory_of(parsed.jobs[0])
    if memory is None:
        raise InputError(f"{path}: no rank's memory was read")
    if problem := _why_partial(parsed, memory):
        raise InputError(f"{path}: {problem}, so the work cannot be shared out among them")
    return Run(path, shape_of(memory, work), memory, parsed)


def shape_of(memory: JobMemory, work: float) -> Shape:
    return Shape(work, len(memory.ranks), max(len(node.ranks) for node in memory.nodes))


def _why_cut_short(parsed: ParsedCase) -> str | None:
    for job in parsed.jobs:
        if job.ending and (job.ending.timed_out or job.ending.stopped_at):
            return "the job was stopped before its end"
        if job.has_failed:
            return "the job failed or was killed"
        if job.has_failed is None and not all(each.exit for each in job.processes):
            return "the job was still running when the record ended"
    return None


def _why_partial(parsed: ParsedCase, memory: JobMemory) -> str | None:
    record = parsed.jobs[0].record
    numbers = [each.rank for each in memory.ranks if each.rank is not None]
    if len(set(numbers)) < len(numbers):
        return "some ranks' numbers occur twice"
    has_gaps = bool(numbers) and max(numbers) >= len(numbers)
    environments = (node.environment for node in record.reports)
    stated = (each.get(name, "") for each in environments for name in JOB_SIZE_VARIABLES)
    is_short = len(memory.ranks) < (parse_count(next(filter(None, stated), "")) or 0)
    if has_gaps or is_short or record.manifest.silent_nodes:
        return "not all of its ranks were measured"
    return None


def require_comparable(runs: list[Run], is_same_program: bool) -> None:
    first = runs[0]
    for run in runs[1:]:
        if run.programs != first.programs and not is_same_program:
            ours, theirs = (" and ".join(sorted(each.programs)) for each in (first, run))
            raise InputError(
                f"{first.path} ran {ours}, but {run.path} ran {theirs}; "
                "if these are builds of one program, add --same-program"
            )
    if len({(run.shape.work, run.shape.ranks) for run in runs}) < 2:
        raise InputError(
            "all records have the same work and the same number of ranks; "
            "record a run that differs in one, and give each record's --work"
        )
