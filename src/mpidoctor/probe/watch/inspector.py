"""Take the ranks' stacks when nothing moves, and before the job is ended.

It has a thread of its own: a rank that is stuck in the kernel can block whoever reads its memory.
"""

from __future__ import annotations

import os
import sys
import time

from ..invocation import probe_command
from ..records.looks import Looks
from ..records.watch import Inspection, Motion, Stillness
from .clock import Clock
from .deadlines import Deadlines
from .family import children_of, environment_of, is_alive, stat_fields
from .job_context import JobContext
from .journal import Journal
from .notices import Notices
from .process import WatchedProcess
from .pulse import Pulse
from .signs import Signs, can_read_memory
from .sockets import unanswered_connections
from .survey import output_of
from .usage import NodeMeter

# A job that pauses often is looked at ever more seldom: each look doubles the patience.
_PATIENCE_SECONDS, _ATTACHED_PATIENCE_SECONDS, _MOST_PATIENCE_SECONDS = 10.0, 6.0, 640.0
_SHORTEST_PAUSE_SECONDS, _USUAL_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 5.0, 60.0
_STILL_PAUSE_SECONDS = 15.0
# Of one core over the job's life, beyond what each rank may cost at the start.
_SHARE, _STARTING_SECONDS_A_RANK = 0.0003, 0.03
# Ranks also move as they are killed, so motion counts only if they outlive it.
_DYING_SECONDS = 3.0
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "FLUX_JOB_SIZE",
)


class Inspector:
    def __init__(
        self,
        journal: Journal,
        meter: NodeMeter,
        job: JobContext,
        processes: dict[int, WatchedProcess],
        clock: Clock,
    ) -> None:
        self._journal, self._meter, self._job = journal, meter, job
        self._processes, self._clock = processes, clock
        self._signs = Signs(meter)
        self._pulse = Pulse(self._signs, clock)
        self._patience = _ATTACHED_PATIENCE_SECONDS if job.is_attached else _PATIENCE_SECONDS
        self._retries_before = 0 if job.is_attached else meter.rdma_retries()
        self._notices = Notices(journal.folder)
        self._deadlines = Deadlines(self._notices, job, clock)
        self._looked_at = 0.0
        # The processes of an inspection that still holds, and when they first moved after it.
        self._standing: list[int] = []
        self._moved_at: float | None = None

    def run(self) -> None:
        while True:
            ranks = self._ranks()
            self._deadlines.refresh(any(each.rank == 0 for each in ranks))
            if self._clock.seconds() >= self._deadlines.next:
                with self._notices.looking(self._journal.name):
                    self._look_last(ranks, self._deadlines.is_ending)
                self._deadlines.pass_next()
            elif ranks:
                self._beat(ranks)
            time.sleep(self._pause())

    def _ranks(self) -> list[WatchedProcess]:
        """With their children, and without a launcher above them. None unless it is an MPI job."""
        alive = list(self._processes.values())
        ranks = [each for each in alive if each.rank is not None] or alive
        # A statically linked MPI is known only by its traffic, so such a job is watched too.
        is_parallel = any(each.is_mpi or each.rank is not None for each in ranks)
        return ranks if is_parallel or self._job.is_attached else []

    def _beat(self, ranks: list[WatchedProcess]) -> None:
        pids = [each.pid for each in ranks]
        self._pulse.take(pids)
        now, since = self._clock.seconds(), self._pulse.still_since
        if self._standing:
            self._follow_up(now, since)
        if now >= self._look_due():
            self._patience = min(2 * self._patience, _MOST_PATIENCE_SECONDS)
            self._inspect(ranks, may_stop=pids, is_last=False)

    def _look_due(self) -> float:
        since = self._pulse.still_since
        # Ranks that have not run since the last look stand where they did.
        if since is None or (self._standing and self._pulse.ran_at <= self._looked_at):
            return float("inf")
        return max(since, self._looked_at) + self._patience

    def _follow_up(self, now: float, since: float | None) -> None:
        if since is not None and since <= self._looked_at:
            self._journal.write(Stillness(now))
        elif self._moved_at is None:
            self._moved_at = now
        elif now - self._moved_at >= _DYING_SECONDS and any(map(is_alive, self._standing)):
            self._journal.write(Motion(self._moved_at))
            self._standing, self._moved_at = [], None

    def _look_last(self, ranks: list[WatchedProcess], is_ending: bool) -> None:
        if not ranks:
            return
        pids = [each.pid for each in ranks]
        self._pulse.take(pids, in_full=True)
        if not is_ending and self._pulse.still_since == self._pulse.read_at:
            time.sleep(_SHORTEST_PAUSE_SECONDS)
            busy = {pid for _, pid, _, _ in self._pulse.take(pids, in_full=True)}
            # A job that may go on is not stopped where it works.
            pids = [] if 0 in busy else [pid for pid in pids if pid not in busy]
        self._inspect(ranks, may_stop=pids, is_last=True)

    def _inspect(self, ranks: list[WatchedProcess], may_stop: list[int], is_last: bool) -> None:
        pids = [each.pid for each in ranks]
        looks = _take_looks(pids, may_stop if self._job.may_stop_ranks else [])
        moved = self._pulse.take(pids, in_full=True)
        self._looked_at = now = self._clock.seconds()
        since = self._pulse.still_since
        is_still = since is not None and since < self._pulse.read_at
        retries = self._meter.rdma_retries() if self._signs.uses_rdma else None
        if looks is None or not (is_still or is_last) or not all(map(is_alive, _mpi_pids(ranks))):
            return
        row = Inspection(
            now,
            looks,
            still_seconds=round(now - since, 2) if since is not None and is_still else 0.0,
            signs=sorted({kind for kind, _, _, _ in moved}),
            busy=sorted({pid for _, pid, _, _ in moved if pid}),
            world_size=_world_size(ranks[0].pid),
            unwatched_ranks=self._count_unwatched(ranks),
            unanswered_connections=unanswered_connections(pids),
            rdma_retries=None if retries is None else max(0, retries - (self._retries_before or 0)),
            sees_traffic=self._signs.sees_traffic and all(map(can_read_memory, _mpi_pids(ranks))),
            is_last=is_last,
        )
        self._journal.write(row)
        self._notices.post_look()
        self._standing, self._moved_at = pids if is_still else [], None

    def _count_unwatched(self, ranks: list[WatchedProcess]) -> int:
        """The ranks that the same daemons have started without us, as for MPI_Comm_spawn."""
        daemons = {parent for x in ranks if x.is_first for parent in stat_fields(x.pid)[1:2]}
        others = {pid for daemon in daemons for pid in children_of(int(daemon))}
        others -= {*self._processes, os.getpid()}
        return sum(_world_size(pid) is not None for pid in others)

    def _pause(self) -> float:
        now, since = self._clock.seconds(), self._pulse.still_since
        pause = min(0.1 * now, _USUAL_PAUSE_SECONDS)
        if since is not None:
            pause = max(pause, min(0.5 * (now - since), _STILL_PAUSE_SECONDS))
        if not self._job.is_attached:
            allowed = _STARTING_SECONDS_A_RANK * len(self._processes) + _SHARE * now
            overdrawn = (time.thread_time() - allowed) / _SHARE
            pause = max(pause, min(overdrawn, 0.5 * now, _LONGEST_PAUSE_SECONDS))
        pause = max(_SHORTEST_PAUSE_SECONDS, min(pause, self._look_due() - now))
        return max(0, min(pause, self._deadlines.next - now))


def _take_looks(pids: list[int], may_stop: list[int]) -> Looks | None:
    """In a child, which loads libdw and limits its own time."""
    from ..frames import Receiver
    from ..records.decoding import from_json

    command = probe_command(sys.argv[0], "look", ",".join(map(str, may_stop)), *map(str, pids))
    documents = Receiver().take(output_of(command, environment_of("self")))
    return from_json(documents[0], Looks)[0] if documents else None


def _mpi_pids(ranks: list[WatchedProcess]) -> list[int]:
    return [each.pid for each in ranks if each.is_mpi]


def _world_size(pid: int) -> int | None:
    environment = environment_of(pid)
    stated = next((environment[name] for name in _SIZE_VARIABLES if name in environment), "")
    return int(stated) if stated.isdecimal() else None
