"""IBM Spectrum LSF, through bjobs, bhist and bparams."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from typing import TYPE_CHECKING

from mpidoctor.schedulers.batch import BatchScheduler
from mpidoctor.schedulers.scheduler import FoundJob
from mpidoctor.schedulers.tools import tool_output

if TYPE_CHECKING:
    from mpidoctor.record.allocation import Allocation
    from mpidoctor.schedulers.lsf_jobs import LsfJob

_ID = r"([0-9]{1,12})(?:\[([0-9]{1,9})\])?"
# bhist reads through the cluster's event logs.
_HISTORY_SECONDS = 120


class Lsf(BatchScheduler):
    name, title = "lsf", "LSF"
    batch_command = "bsub"
    submitters = ("bsub",)
    job_variable = "LSB_JOBID"
    id_pattern, id_examples = _ID, "1234 or 1234[5]"
    prefix = r"#BSUB\b"

    def is_configured(self) -> bool:
        return "LSF_ENVDIR" in os.environ and self.is_installed()

    def is_installed(self) -> bool:
        return shutil.which("bjobs") is not None

    def jobs_with_id(self, job_id: str) -> list[FoundJob]:
        # bjobs forgets a job an hour after its end.
        jobs = _query(["bjobs", "-l", job_id], 20)
        jobs = jobs or _query(["bhist", "-l", "-n", "0", job_id], _HISTORY_SECONDS)
        return [FoundJob(job.account(), job.outputs()) for job in jobs]

    def default_outputs(self, job_id: str) -> list[str]:
        from mpidoctor.schedulers.accounts import logs_named_after

        number, task = re.findall(_ID, job_id)[0]
        return logs_named_after(f"{number}[._-]{task}" if task else number)

    def own_allocation(self) -> Allocation:
        from mpidoctor.record.allocation import Allocation

        jobs = _query(["bjobs", "-l", self._own_task], 5) if self._own_task else []
        return jobs[0].allocation() if jobs else Allocation(self.name)

    def seconds_left(self) -> float | None:
        command = ["bjobs", "-noheader", "-o", "time_left", self._own_task]
        # Hours and minutes. With E for L it is an estimate, which ends nothing.
        left = re.match(r"\s*(\d+):(\d+) L", (self._own_task and tool_output(command, 5)) or "")
        return 3600 * int(left[1]) + 60 * int(left[2]) if left else None

    def allocated_nodes(self) -> int | None:
        return len(set(os.environ.get("LSB_MCPU_HOSTS", "").split()[::2])) or None

    @property
    def _own_task(self) -> str:
        index = os.environ.get("LSB_JOBINDEX", "0")
        task = self.own_id if index == "0" else f"{self.own_id}[{index}]"
        return task if re.fullmatch(_ID, task) else ""


def _query(command: list[str], timeout: float) -> list[LsfJob]:
    from mpidoctor.schedulers.lsf_jobs import read_jobs

    text = tool_output(command, timeout) or ""
    return read_jobs(text, _settings()) if "Job <" in text else []


def _settings() -> dict[str, str]:
    """Return those of lsf.conf and lsb.params, which say what a bare number means."""
    text = tool_output(["bparams", "-a"], 5) or ""
    path = os.path.join(os.environ.get("LSF_ENVDIR", "/etc"), "lsf.conf")
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        text = f"{file.read()}\n{text}"
    return dict(re.findall(r'^[ \t]*(\w+) *= *"?(\w+)', text.upper(), re.M))
