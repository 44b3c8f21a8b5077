"""How the job ended, by its watchers and the scheduler's accounts."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess, signal_name
from mpidoctor.detect.evidence.watched_job import Failure, Manner
from mpidoctor.detect.limits.request import advice_unwatched
from mpidoctor.detect.signal import (
    OUTSIDE,
    PROGRAM,
    Grade,
    Phrase,
    Signal,
    Value,
    note,
    phrase,
    signal,
)
from mpidoctor.probe.cpu_lists import fold_numbers
from mpidoctor.record.job import JobAccount
from mpidoctor.record.nodesets import expand_nodes

_FAULTS = {
    4: "an illegal instruction",
    7: "a bus error",
    8: "an arithmetic error",
    11: "a segmentation fault",
}


def detect_first_failure(parsed: ParsedCase) -> Iterator[Signal]:
    """A note on the first rank to fail, and a signal where its ending has no cause of ours."""
    for end in parsed.job_ends:
        ending, failure = end.job.ending, end.job.failure
        if ending and ending.timed_out and not ending.stopped_for:
            # The timeout ended a job that was still running. Why it was is another matter.
            found = signal(Grade.NOTE, OUTSIDE, "timed-out", after_seconds=ending.seconds)
            yield found._replace(note_id="time-limit")
        if failure and failure.manner is not Manner.STOPPED and end.job.has_failed:
            yield from _first_to_fail(end, failure)
            yield from _own_fault(end, failure)


def detect_accounts(parsed: ParsedCase) -> Iterator[Signal]:
    account = parsed.case.account
    if account is None or account.allocation:
        return
    nodes = expand_nodes(account.nodes or "")
    state = note(
        account.outside_ending or "job-state",
        "job-state",
        job=account.id,
        state=account.state,
        peak_bytes=account.peak_resident_bytes or None,
        requested=account.requested_memory,
    )
    yield state._replace(cause=OUTSIDE if account.outside_ending else None).on(*nodes)
    if account.part_states:
        yield _other_parts(account)
    if account.ran_out_of_memory:
        kill = signal(
            Grade.PROOF, "out-of-memory", "scheduler-recorded-kill", **_figures(parsed, account)
        )
        yield kill._replace(is_about_failure=True).on(*nodes)


def _other_parts(account: JobAccount) -> Signal:
    """Return a note on the array or heterogeneous job of which one part is explained."""
    separator = "+" if "+" in account.id else "_"
    job = account.id.partition(separator)[0]
    by_state: dict[str, list[str]] = {}
    for name, state in account.part_states.items():
        by_state.setdefault(state, []).append(name.partition(separator)[2].strip("[]"))
    states = "; ".join(f"{_folded(parts)} {state}" for state, parts in by_state.items())
    key = "heterogeneous-job" if separator == "+" else "job-array"
    return note(key, key, job=job, part=account.id, states=states)


def _folded(parts: list[str]) -> str:
    """Tasks that never began are a range already."""
    numbers = fold_numbers(int(each) for each in parts if each.isdecimal())
    return ",".join(filter(None, [numbers, *(each for each in parts if not each.isdecimal())]))


def _figures(parsed: ParsedCase, account: JobAccount) -> dict[str, Value]:
    """Of a kill. A watcher's own are better, and come with their own advice."""
    if any(parsed.memories):
        return {}
    peak, limit = account.peak_bytes_per_node, account.requested_bytes_per_node
    return {"used_bytes": peak, "limit_bytes": limit, "retry": advice_unwatched(0, limit)}


def ending_of(rank: RankProcess) -> Phrase:
    if rank.fatal_signal in _FAULTS:
        name = signal_name(rank.fatal_signal)
        return phrase("crashed", fault=_FAULTS[rank.fatal_signal], signal=name)
    if rank.fatal_signal:
        return phrase("ended-by-signal", signal=signal_name(rank.fatal_signal))
    return phrase("exited-with", code=str(rank.exit.code if rank.exit else "?"))


def _first_to_fail(end: JobEnd, failure: Failure) -> Iterator[Signal]:
    seen = [rank for rank in failure.ranks if rank.has_failed]
    if failure.manner is Manner.KILLED and len(seen) > 1:
        lost = phrase("hydra-drops-last-words") if _is_hydra_silent(end) else None
        ending = ending_of(seen[0])
        yield note("first-failure", "all-killed", who=seen[0].who, ending=ending, lost=lost)
    elif seen and failure.manner is Manner.GAVE_UP and seen[0].fatal_signal == 9:
        yield note("first-failure", "first-failure", who=seen[0].who, ending=phrase("aborted"))
    elif seen:
        yield note("first-failure", "first-failure", who=seen[0].who, ending=ending_of(seen[0]))


def _is_hydra_silent(end: JobEnd) -> bool:
    """Hydra reports a rank's death, but exits without a word when a rank aborts."""
    is_hydra = end.job.record.manifest.submission.launcher == "hydra"
    return is_hydra and end.job.ending is not None and end.last_words.are_absent


def _own_fault(end: JobEnd, failure: Failure) -> Iterator[Signal]:
    error = end.last_words.own_error
    if failure.manner is Manner.BAD_INSTRUCTION:
        rank = failure.ranks[0]
        found = signal(
            Grade.STRONG, PROGRAM, "bad-instruction", who=rank.who, ending=ending_of(rank)
        )
        yield found._replace(is_about_failure=True, note_id="application-crash")
    elif error:
        found = signal(Grade.STRONG, PROGRAM, "own-error")
        yield found._replace(is_about_failure=True, note_id="application-error", lines=(error,))
