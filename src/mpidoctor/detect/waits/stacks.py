"""Who waits for whom, by the ranks' stacks. They show no peer or tag, so they never confirm."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mpidoctor.detect.ending import ending_of
from mpidoctor.detect.evidence.mpi_calls import Waits, waits_of
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.rank_places import (
    BLOCKED,
    ENDED,
    RUNNING,
    SLEEPING,
    STOPPED,
    UNKNOWN,
    Place,
)
from mpidoctor.detect.evidence.standstill import Group, Standstill
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.detect.signal import Grade, Phrase, Signal, Value, note, phrase, signal
from mpidoctor.detect.waits import doubts
from mpidoctor.detect.waits.traced import detect_traced_waits
from mpidoctor.detect.waits.words import about, the_others, whereabouts, who
from mpidoctor.probe.records.looks import (
    FORBIDDEN,
    NO_LIBDW,
    NO_PY_SPY,
    NO_TIME,
    NOT_STOPPED,
    TRACED,
)

CAUSES = (*doubts.WAITS, "dead-rank", "fabric-timeout", "memlock-limit")
# A busy file server can take this long over one call.
_SLOW_STORAGE_SECONDS = 30.0
_NO_STACK = (FORBIDDEN, TRACED, NO_LIBDW, NO_TIME, NOT_STOPPED)


def detect_waits(parsed: ParsedCase) -> Iterator[Signal]:
    """What the traced calls prove, and where they prove nothing, what the stacks suggest."""
    traced = list(detect_traced_waits(parsed))
    yield from traced
    for job, still in zip(parsed.jobs, parsed.standstills):
        if still and still.groups:
            if not any(each.grade is Grade.PROOF for each in traced):
                yield from _verdict(still, job, parsed)
            yield from _missing_stacks(still)


def _verdict(still: Standstill, job: WatchedJob, parsed: ParsedCase) -> Iterator[Signal]:
    waiting = [each for each in still.groups if each.is_waiting]
    outside = [each for each in still.groups if not each.is_waiting]
    states = {each.place.state for each in outside}
    if RUNNING in states or not still.still_seconds:
        yield _working(still, outside, waiting)
    elif states == {ENDED} and waiting:
        yield _dead_rank(still, outside[0], waiting)
    elif states - {ENDED, UNKNOWN} and (waiting or UNKNOWN in states):
        yield _stuck_rank(still, outside, waiting)
    elif not outside:
        yield from _all_in_mpi(still, job, parsed)
    else:
        yield _standing(still)


def _working(still: Standstill, outside: list[Group], waiting: list[Group]) -> Signal:
    working = [each for each in outside if each.place.state == RUNNING]
    count = sum(len(each.members) for each in working)
    if 0 < count < sum(len(each.members) for each in waiting) and still.still_seconds:
        others = the_others(waiting, count)
        return note("still-working", "some-work", where=whereabouts(working), others=others)
    signs = sorted({sign for each in still.inspections for sign in each.signs})
    return note("still-working", "all-work", signs=tuple(phrase(f"sign-{x}") for x in signs))


def _standing(still: Standstill) -> Signal:
    where = whereabouts(still.groups)
    return note("stands-still", "stands-still", still_seconds=still.still_seconds, where=where)


def _dead_rank(still: Standstill, dead: Group, waiting: list[Group]) -> Signal:
    """Return the signal for ranks that have ended. It is no rival of whatever ended them."""
    first = min(dead.members, key=lambda each: each.end_time)
    is_known = first.exit is not None and (first.exit.code is not None or first.has_failed)
    unsure = list(doubts.of_any_wait(still))
    # Some ranks can leave MPI_Finalize while others are still in it.
    if not first.has_failed and all(each.place.call == "MPI_Finalize" for each in waiting):
        unsure.append(phrase("doubt-finalizing"))
    found = _graded(
        unsure,
        "dead-rank",
        "dead-rank",
        who=first.who,
        ending=ending_of(first) if is_known else phrase("has-ended"),
        more=len(dead.members) - 1 or None,
        others=the_others(waiting, len(dead.members)),
        still_seconds=still.still_seconds,
    )
    return about(found, [dead])._replace(is_about_failure=False, is_symptom=True)


def _stuck_rank(still: Standstill, outside: list[Group], waiting: list[Group]) -> Signal:
    held = [each for each in outside if each.place.state in (BLOCKED, SLEEPING, STOPPED)]
    first = next((each for each in held if each.place.is_firm), held[0])
    place, unsure = first.place, list(doubts.of_any_wait(still))
    if len(held) < len(outside):
        unsure.append(phrase("doubt-no-stacks"))
    if not all(each.place.is_firm for each in held):
        unsure.append(phrase("doubt-may-wake"))
    elif place.is_storage and still.still_seconds < _SLOW_STORAGE_SECONDS:
        unsure.append(phrase("doubt-slow-storage"))
    is_starting = bool(waiting) and all(_waits(each) is Waits.TO_START for each in waiting)
    found = _graded(
        unsure,
        "stuck-rank",
        "rank-stopped" if place.state == STOPPED else "rank-held",
        who=who(first),
        has="has" if len(first.members) == 1 else "have",
        call=place.call or "the kernel",
        file=place.file,
        site=place.site,
        still_seconds=still.still_seconds,
        is_before_init=is_starting,
        others=the_others(waiting, sum(len(each.members) for each in held)),
        why=_reason(place),
        pid=str(first.members[0].process.pid),
        node=first.members[0].node,
    )
    return about(found, held)


def _reason(place: Place) -> Phrase | None:
    if place.call in ("flock", "fcntl"):
        return phrase("held-by-lock")
    return phrase("held-by-fifo") if place.call == "open" and place.kind == "fifo" else None


def _all_in_mpi(still: Standstill, job: WatchedJob, parsed: ParsedCase) -> Iterator[Signal]:
    groups, seconds = still.groups, still.still_seconds
    where, kinds = whereabouts(groups), set(map(_waits, groups))
    for rank in doubts.ranks_short_of_memlock(job)[:1]:
        limit, pinned = rank.process.limits["memlock"].soft, 1024 * (rank.last("pinned_kib") or 0)
        found = signal(
            Grade.FITS,
            "memlock-limit",
            "waits-at-memlock",
            who=rank.who,
            limit_bytes=limit,
            pinned_bytes=pinned,
        )
        yield found._replace(is_about_failure=True).on(rank.node)
    if any(x.unanswered_connections or x.rdma_retries for x in still.inspections):
        yield from _lost_link(still, job, where)
    if any(each.unanswered_connections for each in still.inspections):
        return
    count = sum(len(each.members) for each in groups)
    if count < 2 or Waits.TO_START in kinds or kinds == {Waits.UNKNOWN}:
        yield _standing(still)
        return
    unsure = list(doubts.of_a_wait_in_mpi(still, job, parsed))
    if Waits.UNKNOWN in kinds:
        unsure.append(phrase("doubt-other-calls"))
    if kinds & {Waits.FOR_PEERS, Waits.POLLING}:
        found = _graded(unsure, "deadlock", "all-wait", still_seconds=seconds, where=where)
        yield about(found, [x for x in groups if _waits(x) is not Waits.FOR_ALL])
    elif len(groups) > 1:
        odd = [each for each in groups if each.place.call != groups[-1].place.call]
        if not odd and any(each.place.lacks_python_lines for each in groups):
            unsure.append(phrase("doubt-no-lines"))
        key = "collectives-differ"
        found = _graded(unsure, "collective-mismatch", key, still_seconds=seconds, where=where)
        yield about(found, odd or groups[:-1])
    elif groups[0].place.call == "MPI_Finalize":
        yield _standing(still)
    else:
        unsure.append(phrase("doubt-same-call"))
        found = _graded(
            unsure, "collective-mismatch", "all-wait", still_seconds=seconds, where=where
        )
        yield about(found, groups)


def _lost_link(still: Standstill, job: WatchedJob, where: Phrase) -> Iterator[Signal]:
    unanswered = sum(each.unanswered_connections for each in still.inspections)
    found = signal(
        Grade.FITS,
        "fabric-timeout",
        "waits-unanswered" if unanswered else "waits-after-retries",
        count=unanswered or sum(each.rdma_retries or 0 for each in still.inspections),
        still_seconds=still.still_seconds,
        where=where,
    )
    nodes = (
        watch.name
        for watch in job.record.watches
        if (seen := watch.inspection) and (seen.unanswered_connections or seen.rdma_retries)
    )
    yield found._replace(is_about_failure=True).on(*nodes)


def _missing_stacks(still: Standstill) -> Iterator[Signal]:
    looks = [each for seen in still.inspections for each in seen.looks.processes]
    reasons = {each.no_stack for each in looks if not each.stacks}
    for reason in (each for each in _NO_STACK if each in reasons):
        if still.still_seconds or reason != NOT_STOPPED:
            yield note("no-stacks", f"no-stacks-{reason}")
    unread = [each.no_python_stack for each in looks if each.no_python_stack and each.stacks]
    if unread and still.still_seconds:
        key = "no-py-spy" if NO_PY_SPY in unread else "no-python-lines"
        yield note("no-stacks", key, count=len(unread))


def _waits(group: Group) -> Waits:
    return waits_of(group.place.call or "")


def _graded(unsure: Iterable[Phrase], cause: str, key: str, /, **values: Value) -> Signal:
    """Return a strong signal; or with doubts a weaker one that tells them."""
    details = tuple({each.key: each for each in unsure}.values())
    found = signal(Grade.FITS if details else Grade.STRONG, cause, key, **values)
    return found._replace(details=details, is_about_failure=True, is_symptom=bool(details))
