"""What a watched job was refused, by its output and its trace, and whether it got over that."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from mpidoctor.detect.evidence.at_death import memory_of_node
from mpidoctor.detect.evidence.call_paths import APPLICATION, call_path
from mpidoctor.detect.evidence.messages import PROGRAM_ERROR, Message
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.watched_job import Manner, WatchedJob
from mpidoctor.knowledge.errnos import errno_name
from mpidoctor.knowledge.events import Event, EventTable
from mpidoctor.knowledge.schema import Knowledge, Outcome
from mpidoctor.logs.complaints import says_it_ends, says_it_goes_on
from mpidoctor.probe.records.node import UNLIMITED
from mpidoctor.probe.resources import ADDRESS_SPACE
from mpidoctor.record.diagnosis import Evidence
from mpidoctor.record.layout import OUTPUT
from mpidoctor.record.log import Complaint
from mpidoctor.record.nodesets import short_name
from mpidoctor.record.trace import FailedCall, TracedProcess

# A program that gives up over a refusal does so at once. A library may try for longer.
_AT_ONCE_SECONDS, _LIBRARY_SECONDS = 0.75, 10.0
# What a job printed this long before it failed is not its reason.
_LAST_WORDS_SECONDS = 3.0
_ENDLESS_REPEATS = 20
_MAP_SHARED, _MAP_HUGETLB = 0x1, 0x40000
OVERSIZED = "oversized-request"
_LARGEST_ADDRESS_SPACE = 1 << 47
# A container that grows asks for twice what it holds, and that is growth.
_LARGEST_GROWTH = 4


class Aftermath(Enum):
    FATAL = "fatal"
    UNSURE = "unsure"
    SURVIVED = "survived"


class Refusal(NamedTuple):
    # The chance of each cause, given the call and its errno.
    causes: Mapping[str, float]
    meaning: str
    size_bytes: int | None
    aftermath: Aftermath
    # It comes from one of these two.
    message: Message | None = None
    traced: tuple[TracedProcess, FailedCall] | None = None
    # It was for more than the node has, and out of all proportion to the rank.
    is_beyond_node: bool = False

    def may_be_of(self, rank: RankProcess) -> bool:
        """False when it names another process or other nodes."""
        if self.traced:
            return (
                self.traced[0].pid == rank.process.pid and self.traced[0].rank == rank.process.rank
            )
        report, hosts = rank.watch.report, self.message.hit.hosts if self.message else set()
        names = {short_name(rank.node), short_name((report and report.host) or "")}
        # A host that the line itself does not name is only that of a neighbouring line.
        text = self.message.hit.text if self.message else ""
        is_named = any(short_name(host) in text for host in hosts)
        return not is_named or any(short_name(host) in names for host in hosts)


class LastWords:
    """What the job said as it failed."""

    def __init__(
        self, job: WatchedJob, messages: list[Message], complaints: list[Complaint]
    ) -> None:
        self.complaints = [each for each in complaints if _is_late(job, each.source, each.line)]
        errors = [
            Evidence(x.text, x.source, x.line) for x in self.complaints if x.subject == "program"
        ]
        errors += [
            each.line
            for each in messages
            if each.note == PROGRAM_ERROR and _is_late(job, each.hit.source, each.hit.last_line)
        ]
        # A line that blames the input or the numerics.
        self.own_error = next(iter(errors), None)
        # `wrap` keeps no output, and a program may exit without a word.
        times = job.ending.line_times if job.ending else []
        has_spoken = bool(times and job.failure) and _is_late(job, OUTPUT, times[-1][0])
        self.are_absent = not (
            has_spoken or self.complaints or any(x.tells_of_failure for x in messages)
        )

    def are_about(self, subject: str) -> Evidence | None:
        """The first line about this subject that no signature knows."""
        found = (x for x in self.complaints if x.subject == subject)
        return next((Evidence(x.text, x.source, x.line) for x in found), None)


def _is_late(job: WatchedJob, source: str, line: int) -> bool:
    time = job.time_of(source, line)
    return job.failure is not None and (not time or job.failure.time - time < _LAST_WORDS_SECONDS)


def refusals_of(
    job: WatchedJob, messages: list[Message], last_words: LastWords, knowledge: Knowledge
) -> Iterator[Refusal]:
    """The failed calls that a limit or their size explains. Traced ones come first."""
    refusals = list(_refusals(job, messages, last_words, knowledge))
    told = [x for x in refusals if x.message and x.aftermath is Aftermath.FATAL]
    for refusal in refusals:
        # A runtime's backtrace can take seconds, between its last words and its exit.
        if refusal.traced and any(_tells_of(each, refusal, job) for each in told):
            refusal = refusal._replace(aftermath=Aftermath.FATAL)
        if _is_beyond_node(refusal, job):
            refusal = refusal._replace(causes={OVERSIZED: 1.0}, is_beyond_node=True)
        yield refusal


def _tells_of(told: Refusal, traced: Refusal, job: WatchedJob) -> bool:
    """Whether a line of the output reports this failed allocation."""
    if not (told.message and traced.traced and traced.size_bytes):
        return False
    process, call = traced.traced
    time = job.time_of(told.message.hit.source, told.message.hit.line)
    if not (time and process.started and call.count == 1):
        return False
    is_at_once = abs(time - process.started - call.seconds) <= _AT_ONCE_SECONDS
    if told.size_bytes:
        return is_at_once and math.isclose(told.size_bytes, traced.size_bytes, rel_tol=0.01)
    is_allocation = told.message.role == "fault" and told.message.leading_cause == "out-of-memory"
    return is_at_once and is_allocation and not call.call.startswith(("mmap", "ibv_"))


def has_little_beside(rank: RankProcess, size_bytes: float) -> bool:
    """Whether the rank's own memory is too small for such a request to be its next step."""
    return _LARGEST_GROWTH * 1024 * (rank.peak("anonymous_kib") or 0) < size_bytes


def _is_beyond_node(refusal: Refusal, job: WatchedJob) -> bool:
    size = refusal.size_bytes or 0
    is_of_memory = refusal.causes.keys() & {OVERSIZED, "address-space-limit"}
    if not (size and is_of_memory and job.failure) or "gpu-out-of-memory" in refusal.causes:
        return False
    if size >= _LARGEST_ADDRESS_SPACE:
        return True
    ranks = [rank for rank in job.failure.ranks if refusal.may_be_of(rank)]
    call = (
        refusal.traced[1].call if refusal.traced else refusal.message and refusal.message.hit.call
    )
    limits = (rank.process.limits.get(ADDRESS_SPACE.name) for rank in ranks)
    # Runtimes reserve terabytes that they never use, and only a limit refuses those.
    if (call or "").startswith("mmap") and any(x and x.soft != UNLIMITED for x in limits):
        return False
    return bool(ranks) and all(
        size > memory_of_node(rank) and has_little_beside(rank, size) for rank in ranks
    )


def _refusals(
    job: WatchedJob, messages: list[Message], last_words: LastWords, knowledge: Knowledge
) -> Iterator[Refusal]:
    trace, table = job.record.trace, EventTable(knowledge)
    for failure in sorted(trace.failures, key=lambda each: -each.seconds) if trace else ():
        process = trace.processes[failure.process] if trace else TracedProcess()
        if outcome := outcome_of(failure, knowledge, table):
            aftermath = _after_call(job, process, failure, last_words)
            size = failure.arguments.get("length")
            yield Refusal(
                outcome.causes, outcome.meaning, size, aftermath, traced=(process, failure)
            )
    for message in messages:
        lead = knowledge.causes.get(message.leading_cause or "")
        is_failed_call = message.role in ("fault", "hint") or message.hit.call is not None
        is_sized = message.hit.size_bytes is not None
        is_limit = lead and (lead.kind == "limit" or lead.counts_connections)
        is_refused = is_limit or (lead and lead.id == OVERSIZED and is_sized)
        if is_refused and is_failed_call and not message.hit.debug_level:
            signature = knowledge.signatures.get(message.hit.signature or "")
            is_librarys = bool(signature and signature.uses)
            aftermath = _after_message(job, message, is_librarys, messages, last_words)
            yield Refusal(
                message.causes, message.meaning, message.hit.size_bytes, aftermath, message
            )


def _after_message(
    job: WatchedJob,
    message: Message,
    is_librarys: bool,
    messages: list[Message],
    last_words: LastWords,
) -> Aftermath:
    hit, failure = message.hit, job.failure
    if job.has_failed is False or (failure and failure.manner is Manner.BAD_INSTRUCTION):
        return Aftermath.SURVIVED
    if failure is None:
        return Aftermath.UNSURE
    if failure.manner is Manner.STOPPED:
        is_stuck = is_librarys or hit.count >= _ENDLESS_REPEATS or says_it_ends(hit.text)
        return Aftermath.FATAL if is_stuck else Aftermath.SURVIVED
    endings = [x.hit for x in messages if x.role == "other" and x.hit.source == hit.source]
    time = job.time_of(hit.source, hit.last_line)
    times = [job.time_of(x.source, x.line) for x in endings if x.line >= hit.last_line]
    delay = min([failure.time, *filter(None, times)]) - time if time else 0
    has_gone_on = says_it_goes_on(hit.text) or (
        delay > _AT_ONCE_SECONDS and not says_it_ends(hit.text)
    )
    if last_words.own_error:
        is_later = hit.line > (last_words.own_error.line or 0)
        return Aftermath.SURVIVED if has_gone_on or is_later else Aftermath.UNSURE
    # A dying rank needs descriptors and memory for its backtrace and its help texts.
    if any(x.place <= hit.place and _is_late(job, x.source, x.line) for x in endings):
        return Aftermath.UNSURE
    return Aftermath.UNSURE if has_gone_on and not is_librarys else Aftermath.FATAL


def _after_call(
    job: WatchedJob, process: TracedProcess, call: FailedCall, last_words: LastWords
) -> Aftermath:
    failure = job.failure
    if failure is None or failure.manner is Manner.BAD_INSTRUCTION or last_words.own_error:
        return Aftermath.SURVIVED
    delay = process.seconds - call.seconds
    if process.started and failure.time < float("inf"):
        delay = failure.time - process.started - call.seconds
    if call_path(call.frames, process.executable).owner != APPLICATION:
        is_endless = failure.manner is not Manner.STOPPED or call.count >= _ENDLESS_REPEATS
        return Aftermath.FATAL if delay <= _LIBRARY_SECONDS and is_endless else Aftermath.SURVIVED
    if delay > _AT_ONCE_SECONDS or failure.manner is Manner.STOPPED:
        return Aftermath.SURVIVED
    # A line of the program that fails again and again has been getting over it.
    return Aftermath.FATAL if call.count <= 2 else Aftermath.UNSURE


def outcome_of(failure: FailedCall, knowledge: Knowledge, table: EventTable) -> Outcome | None:
    """What the call's errno means. None for huge pages, which libraries try and do without."""
    call = next((call.id for call in knowledge.calls.values() if failure.call in call.names), None)
    flags, errno = failure.arguments.get("flags", 0), errno_name(str(failure.errno))
    if failure.call == "mmap" and flags & (_MAP_SHARED | _MAP_HUGETLB):
        call = None if flags & _MAP_HUGETLB else "mmap-shared"
    event = Event(call=call, errno=errno, size_bytes=failure.arguments.get("length"))
    entry = table.look_up(event) if call else None
    # A program may have expected any other errno.
    is_refusal = entry and entry.call == call and errno in (entry.outcome.errno or ["ENOMEM"])
    return entry.outcome if entry and is_refusal else None
