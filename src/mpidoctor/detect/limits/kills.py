"""Whether the kernel killed a watched job for lack of memory."""

from __future__ import annotations

import signal as signals
from collections.abc import Iterator

from mpidoctor.detect.evidence.at_death import last_states
from mpidoctor.detect.evidence.directives import allocation_of
from mpidoctor.detect.evidence.gauges import Gauge, node_gauges
from mpidoctor.detect.evidence.job_memory import NodeMemory
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.watched_job import Failure, Manner
from mpidoctor.detect.limits.request import advice_after_kill
from mpidoctor.detect.signal import Grade, Signal, Value, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import Exit, Sample
from mpidoctor.record.submission import Submission

CAUSE = "out-of-memory"
_SLURMS_MESSAGES = ("slurm-oom-kill", "slurm-task-oom")
_NEARLY_FULL, _FAR_FROM_FULL = 0.9, 0.5
_ENDING_SECONDS = 10
# A kill that all ranks outlived for so long did not end them. Our cgroup's victim may be a helper,
# whose loss takes a while to tell. The node's counts only if it was a rank.
_OUTLIVED_SECONDS = {"cgroup_oom_kills": 60, "oom_kills": 1}


def detect_kills(parsed: ParsedCase) -> Iterator[Signal]:
    is_said_by_slurm = any(each.hit.signature in _SLURMS_MESSAGES for each in parsed.messages)
    for end, memory in zip(parsed.job_ends, parsed.memories):
        failure = end.job.failure
        if failure is None or failure.manner is Manner.STOPPED:
            continue
        largest = _victims(failure)
        nodes = {each.name: each for each in memory.nodes} if memory else {}
        found = [_on_node(rank, failure, end, nodes.get(rank.node)) for rank in largest]
        is_proved = any(each and each.grade is Grade.PROOF for each in found)
        # A step that is killed as a whole takes the watcher along, before it can count.
        if is_said_by_slurm and failure.manner is Manner.KILLED and not is_proved:
            yield signal(Grade.PROOF, CAUSE, "step-killed")._replace(is_about_failure=True)
        is_clear = all(each and each.grade is Grade.CLEARS for each in found)
        for each, rank in zip(found, largest):
            if each and (each.grade is not Grade.CLEARS or is_clear):
                yield each._replace(is_about_failure=True, ranks=rank.ranks).on(rank.node)


def _victims(failure: Failure) -> list[RankProcess]:
    """Return a rank for each node. The kernel kills the largest, and a launcher then the rest."""
    peaks = [(rank, rank.peak("resident_kib") or 0) for rank in failure.ranks]
    most = {rank.node: peak for rank, peak in sorted(peaks, key=lambda pair: pair[1])}
    large = [rank for rank, peak in peaks if peak >= _NEARLY_FULL * most[rank.node]]
    return list({rank.node: rank for rank in sorted(large, key=lambda x: -x.end_time)}.values())


def _on_node(
    rank: RankProcess, failure: Failure, end: JobEnd, memory: NodeMemory | None
) -> Signal | None:
    gauges = node_gauges(rank.node, rank.watch.report, last_states(rank))
    fullest = max((x for x in gauges if x.cause == CAUSE), key=lambda x: x.share, default=None)
    amounts = fullest.amounts if fullest else None
    told: dict[str, Value] = {"amounts": amounts}
    # A larger request is no cure if it was the node that was full.
    if memory and fullest and fullest.limit < (memory.total_bytes or 0):
        told.update(advice_after_kill(memory) or _advice_in_container(rank.watch.report))
    manner, held = failure.manner, (rank.peak("resident_kib") or 0) * 1024
    is_killed = manner is Manner.KILLED and rank.fatal_signal == signals.SIGKILL
    is_unseen = manner is Manner.KILLED and not rank.is_exact
    kills = _new_kills(rank, failure, "cgroup_oom_kills")
    if kills and is_killed:
        return signal(Grade.PROOF, CAUSE, "killed", who=rank.who, held_bytes=held, **told)
    if kills:
        grade = Grade.PROOF if is_unseen else Grade.FITS
        return signal(grade, CAUSE, "killed-something", node=rank.node, **told)
    # The node's counter also moves for other jobs, so it serves only where ours may miss a rank.
    may_be_victim = is_killed or (is_unseen and rank.fatal_signal is None)
    is_counted = any(state.cgroup_has_all_ranks for state in last_states(rank)[:1])
    if kills is None or (may_be_victim and not is_counted):
        kills = _new_kills(rank, failure, "oom_kills")
    if kills:
        grade = _by_the_nodes_count(rank, failure, fullest) if may_be_victim else Grade.SUPPORTS
        if grade is Grade.PROOF:
            return signal(grade, CAUSE, "killed", who=rank.who, held_bytes=held, **told)
        key = "killed-on-node" if is_killed and grade is Grade.STRONG else "killed-something"
        return signal(grade, CAUSE, key, node=rank.node, who=rank.who, **told)
    if fullest is None:
        return None
    # Slurm kills the watcher with the rest of a failed step, but it has counted at the first end.
    is_last_seen = rank.exit is not None and _last_seen(rank) - rank.exit.seconds < _ENDING_SECONDS
    had_room = is_counted and is_last_seen and fullest.share < _FAR_FROM_FULL
    if kills == 0 and (rank.watch.has_ended or had_room):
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


def _advice_in_container(node: NodeReport | None) -> dict[str, Value]:
    """Return the remedy for a cgroup that no scheduler has made."""
    if node is None or node.container not in ("docker", "podman"):
        return {}
    if "SLURM_JOB_ID" in node.environment or allocation_of(Submission(), node.environment):
        return {}
    return {"cure": phrase("container-memory", container=node.container)}


def _by_the_nodes_count(rank: RankProcess, failure: Failure, fullest: Gauge | None) -> Grade:
    """Return how far a kill somewhere on the node explains the death of this rank."""
    if fullest is None or fullest.share >= _NEARLY_FULL:
        return Grade.PROOF if rank.fatal_signal else Grade.STRONG
    levels = [x for state in last_states(rank) for x in state.cgroups if x.resource == "memory"]
    # A limit on the watcher's own task says nothing of the room that another task had.
    if not levels or any("/task_" in each.path for each in levels):
        return Grade.STRONG
    peaks = sum(x.peak("resident_kib") or 0 for x in failure.ranks if x.node == rank.node) * 1024
    if fullest.used + peaks >= _FAR_FROM_FULL * fullest.limit:
        return Grade.STRONG
    # The job had room, unless it took all of that after the last sample.
    return Grade.SUPPORTS if rank.is_read_at_death else Grade.FITS


def _last_seen(rank: RankProcess) -> float:
    return max((sample.seconds for sample in rank.watch.samples), default=0)


def _new_kills(rank: RankProcess, failure: Failure, counter: str) -> int | None:
    """Return how far a counter of the kernel's rose from before the failure to the rank's end."""
    watch = rank.watch
    now = next((getattr(state, counter) for state in last_states(rank)), None)
    if now is None or not watch.start or getattr(watch.start.node, counter) is None:
        return None
    end = rank.exit.seconds if rank.exit else _last_seen(rank)
    failed = min(failure.time - watch.start.time, end)
    rows: list[Sample | Exit] = [*watch.samples, *watch.exits.values()]
    earlier = [row.node for row in rows if row.seconds < failed - _OUTLIVED_SECONDS[counter]]
    before = max(getattr(state, counter) or 0 for state in (watch.start.node, *earlier))
    return max(0, int(now - before))
