"""Sample a job that is already running. No rank is traced, and none that works is stopped."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
import time

from .family import environment_of, is_alive
from .job_context import JobContext
from .notices import Notices, lead_seconds
from .process import WatchedProcess
from .recorder import Recorder
from .untraced import Untraced

_POLL_SECONDS, _SEARCH_SECONDS, _CLOSING_SECONDS = 0.25, 5.0, 5.0


def attach(folder: str, seconds: float, kind: str, target: str, rank_variables: list[str]) -> None:
    """`kind` is "pid" or "job". Ends after `seconds`, at SIGTERM, or when a process is gone."""
    should_stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: should_stop.set())
    deadline, next_search, parent = time.monotonic() + seconds, 0.0, os.getppid()
    recorder: Recorder | None = None
    untraced: Untraced | None = None
    poller = select.poll()
    while time.monotonic() < deadline and os.getppid() == parent:
        if time.monotonic() >= next_search:
            next_search = time.monotonic() + (_SEARCH_SECONDS if recorder else 1)
            pids = [int(target)] if kind == "pid" else _ranks_of_job(target, rank_variables)
            for pid in filter(is_alive, pids):
                recorder = recorder or _recorder(folder, pid, deadline - time.monotonic())
                untraced = untraced or Untraced(recorder.processes, poller)
                if pid not in recorder.processes:
                    rank = rank_of(pid, rank_variables)
                    untraced.add(WatchedProcess(pid, rank, is_first=True, is_traced=False))
        if recorder and untraced:
            if untraced.has_news():
                untraced.add_children()
            for process in recorder.processes.values():
                if not process.is_described:
                    process.rank = rank_of(process.pid, rank_variables)
            for process, status in untraced.ended([each for each, _ in poller.poll(0)]):
                if process.is_described:
                    recorder.exited(process, status, recorder.clock.seconds())
        is_over = kind == "pid" and not (recorder and recorder.processes)
        if is_over or should_stop.wait(_POLL_SECONDS):
            break
    if recorder:
        if not should_stop.is_set():
            Notices(folder).wait_for_looks()
        recorder.finish(_CLOSING_SECONDS)


def _recorder(folder: str, pid: int, seconds: float) -> Recorder:
    job = JobContext(pid)
    job.watch_seconds = seconds - lead_seconds(seconds)
    return Recorder(folder, job, lambda: None)


def rank_of(pid: int, variables: list[str]) -> int | None:
    environment = environment_of(pid)
    stated = next((environment[name] for name in variables if name in environment), "")
    return int(stated) if stated.isdecimal() else None


def _ranks_of_job(job: str, rank_variables: list[str]) -> list[int]:
    """Ours, on this node, and neither the job's script nor the step that we run in."""
    own = [os.environ.get(name) for name in ("SLURM_JOB_ID", "SLURMD_NODENAME", "SLURM_STEP_ID")]
    found = []
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid != os.getuid():
                continue
        environment = environment_of(pid)
        step = environment.get("SLURM_STEP_ID")
        is_here = environment.get("SLURMD_NODENAME", own[1]) == own[1]
        has_rank = any(name in environment for name in rank_variables if name != "SLURM_PROCID")
        is_task = step is not None and step.isdecimal() and "SLURM_PROCID" in environment
        is_ours = step is not None and step == own[2]
        is_in_job = environment.get("SLURM_JOB_ID") == (own[0] or job)
        if is_in_job and is_here and (has_rank or is_task) and not is_ours:
            found.append(pid)
    return found
