"""A watched job: whether it failed, which ranks failed first, and how."""

from __future__ import annotations

import signal
from bisect import bisect_right
from enum import Enum
from typing import NamedTuple

from mpidoctor.detect.evidence.messages import Message
from mpidoctor.detect.evidence.processes import RankProcess, rank_processes
from mpidoctor.record.layout import OUTPUT
from mpidoctor.record.record import Record

# Ranks that do the same work fail together. Those that follow a failure are rarely this quick.
_TOGETHER_SECONDS = 0.1
# Older records do not say when the job was stopped. A launcher ends its ranks within this time.
_STOPPING_SECONDS = 1.5
_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)


class Manner(Enum):
    # A segmentation fault or a bus error.
    BAD_ACCESS = "bad-access"
    # A division by zero or an illegal instruction, which no refusal brings about.
    BAD_INSTRUCTION = "bad-instruction"
    # It exited with an error, or aborted.
    GAVE_UP = "gave-up"
    # By the kernel, a scheduler or a launcher; or in a way that the watcher could not see.
    KILLED = "killed"
    # By our own --timeout, or by a signal that we passed on.
    STOPPED = "stopped"

    @property
    def is_from_outside(self) -> bool:
        return self in (Manner.KILLED, Manner.STOPPED)


_MANNERS = {
    signal.SIGSEGV.value: Manner.BAD_ACCESS,
    signal.SIGBUS.value: Manner.BAD_ACCESS,
    signal.SIGFPE.value: Manner.BAD_INSTRUCTION,
    signal.SIGILL.value: Manner.BAD_INSTRUCTION,
}


class Failure(NamedTuple):
    manner: Manner
    # The first to fail. All ranks, when none can be told from the rest.
    ranks: list[RankProcess]
    time: float


class WatchedJob:
    def __init__(self, record: Record, messages: list[Message]) -> None:
        self.record, self.ending = record, record.manifest.ending
        self.by_node = [(watch, rank_processes(watch)) for watch in record.watches]
        self.processes = [each for _, processes in self.by_node for each in processes]
        self.size = len({(each.node, each.process.rank) for each in self.processes})
        self.has_failed = self._has_failed(messages)
        is_cut_off = self.has_failed is None and not all(x.has_ended for x in record.watches)
        self.failure = self._first_failure(messages) if self.has_failed or is_cut_off else None

    def time_of(self, source: str, line: int) -> float | None:
        """When a line of the job's own output arrived, as Unix time."""
        times = self.ending.line_times if self.ending and source.endswith(OUTPUT) else []
        place = bisect_right(times, (line, float("inf")))
        return (times[place - 1][1] or None) if place else None

    def _has_failed(self, messages: list[Message]) -> bool | None:
        """None for a job that still runs, or whose end was not seen."""
        if self.ending:
            # A job script's status is that of its last command.
            has_deaths = any(each.has_failed and each.process.is_mpi for each in self.processes)
            return self.ending.status != 0 or has_deaths or self._has_aborted_unseen(messages)
        if any(each.has_failed for each in self.processes):
            return True
        if self.processes and all(each.exit and each.exit.code == 0 for each in self.processes):
            return False
        return True if any(message.tells_of_failure for message in messages) else None

    def _has_aborted_unseen(self, messages: list[Message]) -> bool:
        """Whether only the output tells of an abort. Hydra may exit with 0 after one."""
        exits = [each.exit for each in self.processes]
        if exits and all(each and each.code == 0 for each in exits):
            return False
        return any("abort_code" in x.hit.facts and x.hit.source.endswith(OUTPUT) for x in messages)

    def _first_failure(self, messages: list[Message]) -> Failure:
        stopped_at = self._stopped_at()
        failed = [x for x in self.processes if x.has_failed and x.end_time < stopped_at]
        failed.sort(key=lambda each: each.end_time)
        # MPI_Abort has the launcher kill the ranks, and Hydra kills the caller too.
        named = next((x.hit.rank for x in messages if x.hit.rank is not None), None)
        own = [x for x in failed if x.fatal_signal not in _KILLS or named in x.ranks]
        if own and not self._was_killed_first(failed[0], own[0], named):
            time, manner = own[0].end_time, _manner(own[0])
            together = [x for x in own if x.end_time - time <= _TOGETHER_SECONDS]
            ranks = [x for x in together if _manner(x) is manner]
            # A handler that lacks memory for its backtrace turns any fault into a bad access.
            told = next(filter(None, (x.hit.facts.get("fault_signal") for x in messages)), "")
            if manner is Manner.BAD_ACCESS and told.isdecimal():
                manner = _MANNERS.get(int(told), manner)
            return Failure(manner, ranks, time)
        if not failed and stopped_at < float("inf"):
            return Failure(Manner.STOPPED, self.processes, stopped_at)
        time = min((each.end_time for each in failed or self.processes), default=float("inf"))
        return Failure(Manner.KILLED, failed or self.processes, time)

    @staticmethod
    def _was_killed_first(first: RankProcess, own: RankProcess, aborter: int | None) -> bool:
        """Whether a rank's SIGKILL came first, so that the others only lost their peer."""
        is_killed = first is not own and first.fatal_signal == signal.SIGKILL
        return is_killed and aborter not in own.ranks

    def _stopped_at(self) -> float:
        if self.ending and self.ending.stopped_at:
            return self.ending.stopped_at
        if not (self.ending and self.ending.timed_out):
            return float("inf")
        ends = [each.end_time for each in self.processes if each.exit]
        return max(ends, default=_STOPPING_SECONDS) - _STOPPING_SECONDS


def _manner(rank: RankProcess) -> Manner:
    return _MANNERS.get(rank.fatal_signal or 0, Manner.GAVE_UP)
