"""A trace's failed calls that no limit explains. Libraries probe and fail, so little is claimed."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.call_paths import call_path, call_stack
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.refusals import Aftermath, Refusal
from mpidoctor.detect.signal import Grade, Signal, note, phrase, signal
from mpidoctor.knowledge.errnos import errno_name
from mpidoctor.record.trace import FailedCall, Trace

_PRIVILEGED_BIT = 1 << 31
_SINGLES_OUT = 0.8
_UNSUPPORTED = ("EOPNOTSUPP", "ENOSYS", "EPROTONOSUPPORT")
_STARTING = {None, "MPI_Init", "MPI_Init_thread"}
_MOST_TOLD = 4


def detect_failed_calls(parsed: ParsedCase) -> Iterator[Signal]:
    """Of a job that failed, the latest failure of each call and errno."""
    for end in parsed.job_ends:
        trace = end.job.record.trace
        if not (trace and end.job.failure):
            continue
        alike: dict[tuple[str, int], list[FailedCall]] = {}
        for failure in sorted(trace.failures, key=lambda failure: -failure.seconds):
            if errno_name(str(failure.errno)) not in _UNSUPPORTED:
                alike.setdefault((failure.call, failure.errno), []).append(failure)
        for place, failures in enumerate(alike.values()):
            found = _signal(failures[0], trace, end, parsed)
            if place < _MOST_TOLD or found.grade is not Grade.NOTE:
                processes = [trace.processes[each.process] for each in failures]
                ranks = frozenset(each.rank for each in processes if each.rank is not None)
                yield found._replace(ranks=ranks).on(*(each.node for each in processes))


def _signal(failure: FailedCall, trace: Trace, end: JobEnd, parsed: ParsedCase) -> Signal:
    process = trace.processes[failure.process]
    path = call_path(failure.frames, process.executable)
    refusal = next((x for x in end.refusals if x.traced and x.traced[1] is failure), None)
    told = note(
        "failed-call",
        "failed-call",
        call=failure.call,
        arguments=tuple(
            phrase("length-argument", length_bytes=value)
            if name == "length"
            else f"{name}={value:#x}"
            for name, value in failure.arguments.items()
        ),
        times=failure.count if failure.count > 1 else None,
        errno=errno_name(str(failure.errno)) or f"errno {failure.errno}",
        who=process.who,
        mpi_call=path.mpi_call,
        site=path.site,
    )._replace(details=(call_stack(path, failure.frames),))
    cause = _sole_cause(refusal)
    if refusal is None or cause is None:
        return told
    grade = Grade.SUPPORTS
    if cause == "privileged-qkey":
        if not failure.arguments.get("qkey", 0) & _PRIVILEGED_BIT:
            return told
        # A library that falls back to another provider goes on from MPI_Init to other calls.
        later = {x.path.mpi_call for x in parsed.call_sites(end.job) if x.process is process}
        if not (path.mpi_call in _STARTING and later - _STARTING):
            grade = Grade.PROOF
    found = signal(grade, cause, "call-refused", call=told.phrase, meaning=refusal.meaning)
    return found._replace(is_about_failure=True, details=told.details)


def _sole_cause(refusal: Refusal | None) -> str | None:
    """The cause that a fatal failure's errno singles out."""
    causes = refusal.causes if refusal and refusal.aftermath is Aftermath.FATAL else {}
    return next((cause for cause, chance in causes.items() if chance >= _SINGLES_OUT), None)
