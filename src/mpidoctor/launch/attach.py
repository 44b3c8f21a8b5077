"""The command that puts a watcher beside a running job."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import innermost_first
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launch import slurm
from mpidoctor.launch.process import ask
from mpidoctor.launch.shipping import find_probe_code


def beside_process(pid: int, folder: Path, seconds: float, knowledge: Knowledge) -> list[str]:
    return _probe(folder, seconds, "pid", str(pid), knowledge)


def beside_job(job: RunningJob, folder: Path, seconds: float, knowledge: Knowledge) -> list[str]:
    """A step of its own, so that ending it leaves the job's steps alone."""
    step = [
        "srun",
        f"--jobid={job.id}",
        "--overlap",
        f"--nodes={job.nodes}",
        f"--ntasks={job.nodes}",
    ]
    step += ["--ntasks-per-node=1", "--cpus-per-task=1", "--mpi=none", "--job-name=mpidoctor"]
    return step + _probe(folder, seconds, "job", job.id, knowledge)


class RunningJob:
    def __init__(self, text: str) -> None:
        wanted = slurm.checked_job_id(text)
        answer = ask(["squeue", "--noheader", f"--jobs={wanted}", "--format=%A %T %D %U"])
        rows = [line.split() for line in (answer or "").splitlines()]
        if not rows or len(rows[0]) != 4:
            raise InputError(f"job {wanted} is not running; for a past job use: explain --job")
        if rows[1:]:
            raise InputError(f"job {wanted} is an array; name one task, such as {wanted}_0")
        self.id, state, self.nodes, user = rows[0]
        if state != "RUNNING":
            raise InputError(f"job {wanted} is {state.lower()}, not running")
        if user != str(os.getuid()):
            raise InputError(f"job {wanted} belongs to another user")


def require_own_process(pid: int) -> None:
    try:
        owner = os.stat(f"/proc/{pid}").st_uid
    except OSError:
        raise InputError(f"there is no process {pid} on this machine") from None
    if os.getuid() not in (owner, 0):
        raise InputError(f"process {pid} belongs to another user")


def _probe(folder: Path, seconds: float, kind: str, target: str, knowledge: Knowledge) -> list[str]:
    variables = dict.fromkeys(launcher.rank_variable for launcher in innermost_first(knowledge))
    words = shlex.join(["attach", str(folder.absolute()), str(seconds), kind, target, *variables])
    return ["/bin/sh", "-c", f'{find_probe_code()}; exec "$y" -I -S -B "$p" {words}']
