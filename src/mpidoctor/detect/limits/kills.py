"""Whether the kernel killed a watched job for lack of memory."""

from __future__ import annotations

import signal as signals
from collections.abc import Iterator

from mpidoctor.detect.evidence.at_death import last_states
from mpidoctor.detect.evidence.gauges import node_gauges
from mpidoctor.detect.evidence.job_memory import NodeMemory
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.watched_job import Manner
from mpidoctor.detect.limits.request import advice_after_kill
from mpidoctor.detect.signal import Grade, Signal, Value, signal

CAUSE = "out-of-memory"
_NEARLY_FULL = 0.9


def detect_kills(parsed: ParsedCase) -> Iterator[Signal]:
    for end, memory in zip(parsed.job_ends, parsed.memories):
        failure = end.job.failure
        if failure is None or failure.manner is Manner.STOPPED:
            continue
        # The kernel kills the largest, and a launcher then kills the rest.
        ranks = sorted(failure.ranks, key=lambda rank: rank.peak("resident_kib") or 0)
        largest = {rank.node: rank for rank in ranks}.values()
        nodes = {each.name: each for each in memory.nodes} if memory else {}
        found = [_on_node(rank, failure.manner, end, nodes.get(rank.node)) for rank in largest]
        is_clear = all(each and each.grade is Grade.CLEARS for each in found)
        for each, rank in zip(found, largest):
            if each and (each.grade is not Grade.CLEARS or is_clear):
                yield each._replace(is_about_failure=True, ranks=rank.ranks).on(rank.node)


def _on_node(
    rank: RankProcess, manner: Manner, end: JobEnd, memory: NodeMemory | None
) -> Signal | None:
    gauges = node_gauges(rank.node, rank.watch.report, last_states(rank))
    fullest = max((x for x in gauges if x.cause == CAUSE), key=lambda x: x.share, default=None)
    amounts = fullest.amounts if fullest else None
    told: dict[str, Value] = {"amounts": amounts}
    # A larger request is no cure if it was the node that was full.
    if memory and fullest and fullest.limit < (memory.total_bytes or 0):
        told.update(advice_after_kill(memory))
    in_cgroup = _new_kills(rank, "cgroup_oom_kills")
    # The node's counter also moves for other jobs, so it serves only where ours is absent.
    kills = _new_kills(rank, "oom_kills") if in_cgroup is None else in_cgroup
    if kills and manner is Manner.KILLED and rank.fatal_signal == signals.SIGKILL:
        held = (rank.peak("resident_kib") or 0) * 1024
        return signal(Grade.PROOF, CAUSE, "killed", who=rank.who, held_bytes=held, **told)
    if kills:
        is_unseen = manner is Manner.KILLED and not rank.is_exact
        grade = Grade.FITS if not is_unseen else Grade.PROOF if in_cgroup else Grade.STRONG
        return signal(grade, CAUSE, "killed-something", node=rank.node, **told)
    if fullest is None:
        return None
    if kills == 0 and rank.watch.has_ended:
        # Without a kill, memory is refused only in amounts that the node does not have.
        sizes = [each.size_bytes for each in end.refusals if CAUSE in each.causes]
        is_clear = all(size and size < fullest.room for size in sizes)
        return signal(Grade.CLEARS, CAUSE, "killed-nothing", amounts=amounts) if is_clear else None
    if fullest.share < _NEARLY_FULL or manner is not Manner.KILLED:
        return None
    # With memory.oom.group the kill takes the watcher too, before it can count it.
    is_gone = not rank.watch.has_ended and end.job.has_failed
    grade = Grade.STRONG if is_gone else Grade.SUPPORTS
    return signal(grade, CAUSE, "nearly-full", node=rank.node, **told)


def _new_kills(rank: RankProcess, counter: str) -> int | None:
    """How far a counter of the kernel's rose between the watcher's start and the rank's end."""
    before = rank.watch.start and getattr(rank.watch.start.node, counter)
    now = next((getattr(state, counter) for state in last_states(rank)), None)
    return None if before is None or now is None else int(now - before)
