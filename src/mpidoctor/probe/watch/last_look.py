"""When the ranks' stacks must be taken because the job is about to be ended.

Each deadline is a small file in the record, so that no watcher has to poll a shared file system.
"""

from __future__ import annotations

import contextlib
import os
import time

from ..system import read_bytes

TIMEOUT = ".timeout"
# Written after each look at ranks that stand still.
NEWS = ".looked"
# Beside a watcher's file, for as long as it takes its last look.
LOOKING = ".looking"
# Slurm ends a job no sooner than its limit.
_BEFORE_THE_LIMIT_SECONDS = 20.0
_LEAD_SHARE, _LEAST_LEAD_SECONDS, _MOST_LEAD_SECONDS = 0.1, 1.5, 10.0
_GRACE_SECONDS = 5.0


def lead_seconds(timeout: float) -> float:
    """How long before a timeout the last look begins."""
    return min(max(_LEAD_SHARE * timeout, _LEAST_LEAD_SECONDS), _MOST_LEAD_SECONDS)


def wait_for_looks(folder: str) -> None:
    """Give a slow node a little longer to finish its last look."""
    deadline = time.monotonic() + _GRACE_SECONDS
    with contextlib.suppress(OSError):
        while time.monotonic() < deadline and any(x.endswith(LOOKING) for x in os.listdir(folder)):
            time.sleep(0.05)


def write_time(path: str, when: float) -> None:
    with contextlib.suppress(OSError), open(path, "w") as file:
        file.write(f"{when:.2f}\n")


def announce_time_limit(folder: str, environment: dict[str, str]) -> None:
    """Ask the scheduler on behalf of all nodes. Slurm tells the ranks itself from 23.02 on."""
    from .survey import output_of

    if "SLURM_JOB_ID" in environment and "SLURM_JOB_END_TIME" not in environment:
        job = environment["SLURM_JOB_ID"]
        with contextlib.suppress(OSError, ValueError):
            command = ["squeue", "--noheader", f"--jobs={job}", "--format=%e"]
            end = int(output_of(command, {**environment, "SLURM_TIME_FORMAT": "%s"}))
            write_time(f"{folder}/.limit-{job}", end - _BEFORE_THE_LIMIT_SECONDS)


def read_deadlines(folder: str, environment: dict[str, str]) -> dict[float, bool]:
    """The times of the last looks since the epoch, and for each whether the job is sure to end."""
    found = {}
    if (end := environment.get("SLURM_JOB_END_TIME", "")).isdecimal():
        found[int(end) - _BEFORE_THE_LIMIT_SECONDS] = False
    for name in (f".limit-{environment.get('SLURM_JOB_ID')}", TIMEOUT):
        with contextlib.suppress(ValueError):
            found[float(read_bytes(os.path.join(folder, name)))] = name == TIMEOUT
    return found
