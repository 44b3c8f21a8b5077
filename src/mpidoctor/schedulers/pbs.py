"""PBS Professional, OpenPBS and Torque, through qstat."""

from __future__ import annotations

import os
import re
import shutil
import time
from typing import TYPE_CHECKING

from mpidoctor.schedulers.batch import BatchScheduler
from mpidoctor.schedulers.scheduler import FoundJob
from mpidoctor.schedulers.tools import tool_answer, tool_output

if TYPE_CHECKING:
    from mpidoctor.record.allocation import Allocation
    from mpidoctor.schedulers.pbs_jobs import PbsJob

_ID = r"([0-9]{1,12})(?:\[([0-9]{0,9})\])?(?:\.[A-Za-z][\w.@-]*)?"


class Pbs(BatchScheduler):
    name, title = "pbs", "PBS"
    batch_command = "qsub"
    submitters = ("qsub",)
    job_variable = "PBS_JOBID"
    id_pattern, id_examples = _ID, "1234, 1234.server or 1234[5]"
    prefix = r"#PBS\b"
    # How its qstat answers --version.
    version_pattern = r"pbs_version = "
    # The first includes finished jobs, and is refused by a server that keeps no history.
    queries: tuple[tuple[str, ...], ...] = (("-x", "-f", "-t"), ("-f", "-t"))

    def is_installed(self) -> bool:
        return bool(re.search(self.version_pattern, tool_answer(["qstat", "--version"])))

    def is_configured(self) -> bool:
        path = os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf")
        return os.path.isfile(path) and shutil.which("qsub") is not None

    def is_inside(self) -> bool:
        return super().is_inside() and "PBS_NUM_PPN" not in os.environ

    def jobs_with_id(self, job_id: str) -> list[FoundJob]:
        jobs = self._query(job_id)
        if not jobs and "[" not in job_id:
            jobs = self._query(re.sub(r"^\d+", r"\g<0>[]", job_id))
        # An array is listed before its tasks.
        tasks = [job for job in jobs if "[]" not in job.id] or jobs
        return [FoundJob(job.account(), job.outputs()) for job in tasks]

    def default_outputs(self, job_id: str) -> list[str]:
        from mpidoctor.schedulers.accounts import files_matching

        number, task = re.findall(_ID, job_id)[0]
        ending = f"[.-]{task}" if task else r"(?:[.-]\d+)?"
        # The second is how they are named when -o gives a folder.
        in_folder = rf"{number}(?:\[{task or '[0-9]+'}\])?\..+\.(?:OU|ER)"
        return files_matching(rf".+\.[oe]{number}{ending}|{in_folder}")

    def own_allocation(self) -> Allocation:
        from mpidoctor.record.allocation import Allocation

        job = self._own_job()
        return job.allocation() if job else Allocation(self.name)

    def seconds_left(self) -> float | None:
        job = self._own_job()
        return job.seconds_left(time.time()) if job else None

    def allocated_nodes(self) -> int | None:
        try:
            with open(os.environ.get("PBS_NODEFILE", ""), "rb") as file:
                return len(set(file.read().split())) or None
        except OSError:
            return None

    def _own_job(self) -> PbsJob | None:
        is_id = re.fullmatch(_ID, self.own_id)
        return next(iter(self._query(self.own_id, 5)), None) if is_id else None

    def _query(self, job_id: str, timeout: float = 20) -> list[PbsJob]:
        from mpidoctor.schedulers.pbs_jobs import read_jobs

        answers = (tool_output(["qstat", *options, job_id], timeout) for options in self.queries)
        return read_jobs(next(filter(None, answers), ""), self.name)


class Torque(Pbs):
    name, title = "torque", "Torque"
    version_pattern = r"(?m)^[Vv]ersion: \d"
    # Its -x asks for XML.
    queries = (("-f", "-t"),)

    def is_configured(self) -> bool:
        home = os.environ.get("PBS_SERVER_HOME", "/var/spool/torque")
        return os.path.isfile(f"{home}/server_name") and shutil.which("qsub") is not None

    def is_inside(self) -> bool:
        return bool(self.own_id) and "PBS_NUM_PPN" in os.environ
