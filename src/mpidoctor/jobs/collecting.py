"""From what the user names to one summary a job."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import msgspec

from mpidoctor.errors import InputError
from mpidoctor.jobs.cache import SummaryCache
from mpidoctor.jobs.listing import Listing
from mpidoctor.jobs.pairing import paired
from mpidoctor.jobs.summary import JobInput, JobSummary, Unreadable, utc_text
from mpidoctor.jobs.workers import judge_all
from mpidoctor.logs.inputs import LogInput
from mpidoctor.probe.environment import os_text

_JSON = re.compile(r"\.json(?:\.(?:gz|bz2|xz|zst))?$")
_OUR_START = re.compile(rb'\s*{\s*"schema": ?\d+,\s*"verb": ?"jobs"')


class Part(NamedTuple):
    """One of several runs that share the jobs among them, counted from 1."""

    number: int = 1
    of: int = 1

    def holds(self, key: str) -> bool:
        return zlib.crc32(os_text(key).encode()) % self.of == self.number - 1


class Collected(msgspec.Struct, kw_only=True):
    """The part of the JSON from which all the rest follows."""

    schema: Literal[1] = 1
    jobs: list[JobSummary]
    unreadable: list[Unreadable] = []
    # Of this run: the jobs that were not in the cache, and the files that are no outputs.
    jobs_read: int = 0
    files_passed_over: int = 0


def collect(
    paths: list[str], since: float | None, part: Part, say: Callable[[str], None]
) -> Collected:
    """Return the jobs in these paths, or without paths those that the scheduler lists."""
    saved = [path for path in paths if _is_saved_run(path)]
    others = sorted({*paths} - {*saved})
    result = Collected(jobs=[])
    earlier = [job for path in saved for job in _read_saved(path, result)]
    jobs: list[JobInput] = []
    place = "the scheduler"
    if others:
        listing = Listing(others)
        jobs, place = paired(listing.found), os.path.commonpath(list(map(_folder_of, others)))
        result.unreadable += (each for each in listing.unreadable if part.holds(each.path))
        result.files_passed_over = listing.passed_over
    elif not saved and since is not None:
        from mpidoctor.jobs.accounted import accounted_inputs

        jobs = accounted_inputs(since)
    wanted = [
        job for job in jobs if part.holds(job.key) and (job.ended_at or since or 0) >= (since or 0)
    ]
    _judge(wanted, SummaryCache(f"{place} {part}"), result, say)
    is_whole = len(wanted) == len(jobs) and (part.of == 1 or not jobs)
    if others and is_whole and not saved and not result.jobs:
        raise _no_jobs(others, result.unreadable)
    start = utc_text(since or 0)
    earlier = [job for job in earlier if part.holds(job.key) and (job.ended or start) >= start]
    result.jobs = merged(result.jobs + earlier) if earlier else result.jobs
    result.jobs.sort(key=lambda job: (job.ended or "", job.key))
    lost = {os_text(each.path): os_text(each.why) for each in result.unreadable}
    result.unreadable = [Unreadable(*each) for each in sorted(lost.items())]
    return result


def merged(jobs: Iterable[JobSummary]) -> list[JobSummary]:
    """Return each job once: as the scheduler knows it, or else as it was seen last."""
    kept: list[JobSummary] = []
    keys: set[str] = set()
    paths: set[str] = set()
    for job in sorted(jobs, key=_merit, reverse=True):
        # Two jobs that the scheduler tells apart may have written to one file.
        if job.key not in keys and (job.nodes_from == "scheduler" or paths.isdisjoint(job.paths)):
            kept.append(job)
            keys.add(job.key)
            paths.update(job.paths)
    return kept


def _merit(job: JobSummary) -> tuple[bool, str, int]:
    return job.nodes_from == "scheduler", job.ended or "", len(job.paths)


def _judge(
    jobs: list[JobInput], cache: SummaryCache, result: Collected, say: Callable[[str], None]
) -> None:
    new = []
    for job in jobs:
        is_known, summary = cache.find(job)
        if not is_known:
            new.append(job)
        elif summary:
            result.jobs.append(summary)
        else:
            result.files_passed_over += len(job.paths)
    try:
        for judged, job in zip(judge_all(new), new):
            result.jobs_read += 1
            say(f"{result.jobs_read:,} of {len(new):,} jobs read")
            result.unreadable += judged.unreadable
            if judged.summary:
                result.jobs.append(judged.summary)
            elif not judged.unreadable:
                result.files_passed_over += len(job.paths)
            if not judged.unreadable:
                cache.keep(job, judged.summary)
    finally:  # A run that was interrupted need not start over.
        cache.save()


def _folder_of(path: str) -> str:
    return os.path.realpath(path if os.path.isdir(path) else os.path.dirname(path))


def _is_saved_run(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    if _JSON.search(path):
        return True
    try:
        with open(path, "rb") as file:
            return bool(_OUR_START.match(file.read(100)))
    except OSError:
        return False


def _read_saved(path: str, result: Collected) -> list[JobSummary]:
    try:
        with open(path, "rb") as file:
            content = b"".join(LogInput(path, file).blocks()).removeprefix(b"\xef\xbb\xbf")
        saved = msgspec.json.decode(content, type=Collected)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not the whole JSON of `mpidoctor jobs`: {error}") from None
    result.unreadable += saved.unreadable
    return saved.jobs


def _no_jobs(paths: list[str], unreadable: list[Unreadable]) -> InputError:
    if unreadable:
        return InputError(f"no job could be read: {unreadable[0].path}: {unreadable[0].why}")
    where = paths[0] if len(paths) == 1 else "these paths"
    return InputError(f"no job in {where}: no record, and no output such as *.out, *.log or *.o123")
