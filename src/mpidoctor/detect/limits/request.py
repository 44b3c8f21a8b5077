"""Whether Slurm itself ended a job for holding more memory than it had asked for."""

from __future__ import annotations

import signal as signals
from collections.abc import Iterator

from mpidoctor.detect.evidence.job_memory import JobMemory, NodeMemory
from mpidoctor.detect.evidence.memory_request import (
    kills_by_accounting,
    polling_seconds,
    request_line,
    size_to_retry,
)
from mpidoctor.detect.evidence.messages import Message
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.detect.signal import Grade, Phrase, Signal, Value, phrase, signal
from mpidoctor.record.nodesets import expand_nodes

CAUSE = "out-of-memory"
_SLURMS_MESSAGE = "slurm-memory-limit"
_NEARLY_ALL = 0.9
# After a poll, the signal still has to go by way of the controller.
_KILLING_SECONDS = 10
# slurmd adds up all the steps of a job only when the controller pings it.
_PING_SECONDS = 400


def detect_exceeded_request(parsed: ParsedCase) -> Iterator[Signal]:
    said = [each for each in parsed.messages if each.hit.signature == _SLURMS_MESSAGE]
    failed = [pair for pair in zip(parsed.jobs, parsed.memories) if pair[0].failure]
    found = [x for job, memory in failed if memory and (x := _watched(job, memory, said, parsed))]
    if said and not found:
        found = list(_unwatched(said, parsed, is_seen_to_fail=bool(failed)))
    yield from (each._replace(is_about_failure=True) for each in found)


def advice_after_kill(node: NodeMemory, reached_bytes: int = 0) -> dict[str, Value]:
    """The values that give a sentence about a kill its remedies."""
    request = node.request
    advice: dict[str, Value] = {}
    if not (request and request.option):
        return {}
    reached = max(node.counted_bytes, reached_bytes)
    size = size_to_retry(reached, request.bytes, node.total_bytes)
    if size:
        advice["retry"] = _retry(size, request_line(size, request))
    ranks = [rank.peak_bytes for rank in node.ranks]
    # With --mem-per-cpu, fewer ranks would get less. Nor does it help when one rank holds most.
    if request.option == "--mem" and len(ranks) > 1 and max(ranks) <= 0.6 * sum(ranks):
        advice["spread"] = phrase("spread-ranks", ranks_per_node=str(-(-len(ranks) // 2)))
    return advice


def advice_unwatched(reached_bytes: int, limit_bytes: int | None) -> Phrase | None:
    size = size_to_retry(reached_bytes, limit_bytes, None) if limit_bytes else None
    return _retry(size, request_line(size, None)) if size else None


def _retry(size_bytes: int, line: str) -> Phrase:
    return phrase("retry-larger", retry_bytes=size_bytes, line=line)


def _slurms_figures(said: list[Message]) -> tuple[int, int]:
    """What Slurm says that it counted, and its limit; 0 where it does not say."""
    facts = {name: value for each in said for name, value in each.hit.facts.items()}
    counted, limit = (facts.get(name, "") for name in ("memory_counted", "memory_requested"))
    return (int(counted), int(limit)) if counted.isdecimal() and limit.isdecimal() else (0, 0)


def _watched(
    job: WatchedJob, memory: JobMemory, said: list[Message], parsed: ParsedCase
) -> Signal | None:
    limits = [(x, x.request.bytes) for x in memory.nodes if x.request and x.request.option]
    if not limits:
        return None
    node, limit = max(limits, key=lambda pair: pair[0].final_bytes / pair[1])
    counted, stated_limit = _slurms_figures(said)
    # Slurm's shorter message is also that of a limit on virtual memory.
    is_borne_out = counted or node.counted_bytes >= _NEARLY_ALL * limit
    by_message = Grade.PROOF if is_borne_out else Grade.STRONG
    grade = by_message if said else _by_the_numbers(job, node, limit, parsed)
    if grade is None:
        return None
    used, limit = counted or node.final_bytes, stated_limit or limit
    is_sure = grade is not Grade.FITS
    key = (
        "near-request" if not is_sure else "over-request" if used > limit else "seen-below-request"
    )
    return signal(
        grade,
        CAUSE,
        key,
        node=node.name,
        used_bytes=used,
        limit_bytes=limit,
        peak_bytes=node.peak_bytes if node.sums_resident else None,
        **advice_after_kill(node, used),
    ).on(node.name)


def _by_the_numbers(
    job: WatchedJob, node: NodeMemory, limit: int, parsed: ParsedCase
) -> Grade | None:
    """Return the grade without Slurm's message, which a step's record does not hold."""
    settings = job.record.manifest.submission.slurm
    is_enforced = kills_by_accounting(settings)
    if is_enforced is False or not _may_be_by_slurm(job, parsed):
        return None
    if node.final_bytes <= limit or not (is_enforced or node.sums_resident):
        return Grade.FITS if is_enforced and node.final_bytes >= _NEARLY_ALL * limit else None
    series = node.counted_series
    last = max((at for at, size in series if size > limit), default=0)
    below = max((at for at, size in series if size <= limit and at < last), default=0)
    if last - below > 2 * polling_seconds(settings) + _PING_SECONDS:
        return None  # It had been let be for too long.
    if not is_enforced:
        return Grade.FITS
    is_at_once = last - below <= 2 * polling_seconds(settings) + _KILLING_SECONDS
    return Grade.PROOF if is_at_once and node.is_final_measured else Grade.STRONG


def _may_be_by_slurm(job: WatchedJob, parsed: ParsedCase) -> bool:
    """Whether it was ended from outside, and for no reason that is known."""
    account, ending = parsed.case.account, job.ending
    if not (job.failure and job.failure.manner.is_from_outside):
        return False
    if ending and (ending.timed_out or ending.stopped_for or ending.status == 128 + signals.SIGINT):
        return False
    if any(message.note == "time-limit" for message in parsed.messages):
        return False
    if account and account.state in ("TIMEOUT", "NODE_FAIL", "PREEMPTED", "RUNNING"):
        return False
    # A record that merely has no end may be of a job that still runs.
    return bool(job.has_failed or parsed.job_failed)


def _unwatched(said: list[Message], parsed: ParsedCase, is_seen_to_fail: bool) -> Iterator[Signal]:
    """Yield Slurm's message as a signal: a proof only with the job's state or its record."""
    account = parsed.case.account
    counted, limit = _slurms_figures(said)
    limit = limit or (account and account.requested_bytes_per_node) or 0
    is_proved = is_seen_to_fail or bool(account and account.has_failed)
    if not (is_proved or counted):
        return
    nodes = expand_nodes(account.nodes or "") if account else []
    if account and "+" in account.id and limit != account.requested_bytes_per_node:
        nodes = []  # It was another component of the job, which has the same output.
    yield signal(
        Grade.PROOF if is_proved else Grade.SUPPORTS,
        CAUSE,
        "slurm-says-over-request",
        used_bytes=counted or None,
        limit_bytes=limit or None,
        retry=advice_unwatched(counted, limit),
    ).on(*nodes)
