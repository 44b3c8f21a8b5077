"""The commands that attach a watcher to a running job or process."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from mpidoctor.errors import InputError
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launchers.families import innermost_first
from mpidoctor.schedulers.scheduler import RunningJob
from mpidoctor.supervise.shipping import find_probe_code


def command_for_process(pid: int, folder: Path, seconds: float, knowledge: Knowledge) -> list[str]:
    return _probe(folder, seconds, "pid", str(pid), knowledge)


def command_for_job(
    job: RunningJob, folder: Path, seconds: float, knowledge: Knowledge
) -> list[str]:
    return job.on_each_node + _probe(folder, seconds, "job", job.id, knowledge)


def require_own_process(pid: int) -> None:
    try:
        owner = os.stat(f"/proc/{pid}").st_uid
    except OSError:
        raise InputError(f"there is no process {pid} on this machine") from None
    if os.getuid() not in (owner, 0):
        raise InputError(f"process {pid} belongs to another user")


def _probe(folder: Path, seconds: float, kind: str, target: str, knowledge: Knowledge) -> list[str]:
    variables = dict.fromkeys(
        launcher.rank_variable for launcher in innermost_first(knowledge.launchers)
    )
    words = shlex.join(["attach", str(folder.absolute()), str(seconds), kind, target, *variables])
    return ["/bin/sh", "-c", f'{find_probe_code()}; exec "$y" -I -S -B "$p" {words}']
