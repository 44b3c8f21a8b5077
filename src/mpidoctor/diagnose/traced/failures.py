"""Failed calls, by their true errno. Libraries probe and fail harmlessly, so little is claimed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from mpidoctor.diagnose.measurement import Measurement
from mpidoctor.diagnose.traced.holders import Holder
from mpidoctor.diagnose.traced.owners import call_path, stack_words
from mpidoctor.knowledge.errnos import errno_name
from mpidoctor.knowledge.schema import Call, Outcome
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.trace import FailedCall, Trace

_PRIVILEGED_BIT = 1 << 31
# A process that lived this much longer got over the failure.
_FATAL_SECONDS = 10
_SINGLES_OUT = 0.8
_UNSUPPORTED = ("EOPNOTSUPP", "ENOSYS", "EPROTONOSUPPORT")
_MOST_TOLD = 4


def check_failures(
    trace: Trace, holders: list[Holder], calls: Mapping[str, Call], cleared: set[str]
) -> Iterator[tuple[Measurement, set[str]]]:
    """For a job that failed. `cleared` holds the causes that the watcher's numbers exclude."""
    alike: dict[tuple[str, int], list[FailedCall]] = {}
    for failure in sorted(trace.failures, key=lambda failure: -failure.seconds):
        if errno_name(str(failure.errno)) not in _UNSUPPORTED:
            alike.setdefault((failure.call, failure.errno), []).append(failure)
    for index, failures in enumerate(alike.values()):
        measurement = _measurement(failures[0], trace, holders, calls, cleared)
        if index < _MOST_TOLD or measurement.result != "note":
            yield measurement, {trace.processes[each.process].node for each in failures}


def _measurement(
    failure: FailedCall,
    trace: Trace,
    holders: list[Holder],
    calls: Mapping[str, Call],
    cleared: set[str],
) -> Measurement:
    process = trace.processes[failure.process]
    errno = errno_name(str(failure.errno)) or f"errno {failure.errno}"
    path = call_path(failure.frames, process.executable)
    times = f" {failure.count:,} times" if failure.count > 1 else ""
    under = f", under {path.mpi_call}" if path.mpi_call else ""
    text = (
        f"{failure.call}{_arguments(failure)} failed{times} with {errno} in {process.who}{under}."
    )
    details = (f"Stack, in {path.owner}: {stack_words(failure.frames)}",)
    outcome = _outcome(failure, errno, calls)
    explained = f"{text} {outcome.meaning}" if outcome else text
    is_recent = process.seconds - failure.seconds <= _FATAL_SECONDS
    if failure.call == "ibv_modify_qp" and errno == "EPERM":
        if not failure.arguments.get("qkey", 0) & _PRIVILEGED_BIT:
            return Measurement("note", "failed-call", text, details=details)
        is_fatal = is_recent and not _got_past(path.mpi_call, failure, trace, holders)
        return Measurement(
            "fault" if is_fatal else "tight",
            "privileged-qkey",
            explained,
            explains_failure=True,
            details=details,
        )
    for cause, chance in outcome.causes.items() if outcome and is_recent else ():
        if chance >= _SINGLES_OUT and cause not in cleared:
            return Measurement("suspect", cause, explained, details=details)
    return Measurement("note", "failed-call", explained, details=details)


def _got_past(call: str | None, failure: FailedCall, trace: Trace, holders: list[Holder]) -> bool:
    """A library that falls back to another provider goes on from MPI_Init to other calls."""
    later = {h.path.mpi_call for h in holders if h.process is trace.processes[failure.process]}
    started = {None, "MPI_Init", "MPI_Init_thread"}
    return call in started and bool(later - started)


def _arguments(failure: FailedCall) -> str:
    words = [
        f"{name}={format_size(value) if name == 'length' else hex(value)}"
        for name, value in failure.arguments.items()
    ]
    return f"({', '.join(words)})" if words else ""


def _outcome(failure: FailedCall, errno: str, calls: Mapping[str, Call]) -> Outcome | None:
    """Only one that names the errno. A mapping's flags are not known, and they decide its cause."""
    call = next((call for call in calls.values() if failure.call in call.names), None)
    size = failure.arguments.get("length")
    for outcome in call.outcome if call and call.id != "mmap" else ():
        fits_size = (outcome.min_size is None and outcome.max_size is None) or (
            size is not None and (outcome.min_size or 0) <= size <= (outcome.max_size or size)
        )
        if errno in outcome.errno and fits_size and not outcome.context:
            return outcome
    return None
