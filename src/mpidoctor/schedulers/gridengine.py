"""Grid Engine, through qstat, qacct, qconf and a running job's spool folder."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from typing import TYPE_CHECKING

from mpidoctor.schedulers.batch import BatchScheduler
from mpidoctor.schedulers.scheduler import FoundJob
from mpidoctor.schedulers.tools import tool_answer

if TYPE_CHECKING:
    from mpidoctor.record.allocation import Allocation

_ID = r"([0-9]{1,12})(?:\.([0-9]{1,9}))?"
# Where Debian's commands look, without SGE_ROOT.
_DEFAULT_ROOT = "/var/lib/gridengine"


class GridEngine(BatchScheduler):
    name, title = "sge", "Grid Engine"
    batch_command = "qsub"
    submitters = ("qsub", "qrsh")
    # JOB_ID is too common a name.
    job_variable = "SGE_JOB_SPOOL_DIR"
    id_pattern, id_examples = _ID, "1234 or 1234.5"
    prefix = r"#\$[ \t]*-"

    def is_installed(self) -> bool:
        # Its forks go by many names, but all have this option.
        return "[-explain " in tool_answer(["qstat", "-help"])

    def is_configured(self) -> bool:
        root, cell = (
            os.environ.get("SGE_ROOT", _DEFAULT_ROOT),
            os.environ.get("SGE_CELL", "default"),
        )
        is_cell = os.path.isfile(f"{root}/{cell}/common/act_qmaster")
        return is_cell and shutil.which("qsub") is not None

    def jobs_with_id(self, job_id: str) -> list[FoundJob]:
        from mpidoctor.schedulers.gridengine_jobs import find_tasks

        return find_tasks(*re.findall(_ID, job_id)[0])

    def default_outputs(self, job_id: str) -> list[str]:
        from mpidoctor.schedulers.gridengine_jobs import default_outputs

        number, task = re.findall(_ID, job_id)[0]
        return default_outputs(".+", number, task, ["."])

    def own_allocation(self) -> Allocation:
        from mpidoctor.schedulers.gridengine_limits import allocation_of

        # The job's shepherd has set these, whether the job, its queue or a default gave them.
        config = {}
        with contextlib.suppress(OSError), open(f"{self.own_id}/config", errors="replace") as file:
            config = dict(re.findall(r"^(\w+)=(.*)", file.read(), re.M))
        slots = config.get("host_slots", "")
        for_job = [
            x.partition("_is_")[0] for x in config if "_is_consumable_job" in x and config[x] == "1"
        ]
        limits = {**self._own_limits(), **config}
        return allocation_of(
            limits, int(slots) if slots.isdecimal() else None, for_job, os.environ.get("PE")
        )

    def seconds_left(self) -> float | None:
        from mpidoctor.schedulers.gridengine_limits import time_limit

        try:
            started = os.stat(f"{self.own_id}/config").st_mtime
        except OSError:
            return None
        limit = time_limit(self._own_limits())
        return max(started + limit[1] - time.time(), 0) if limit else None

    def allocated_nodes(self) -> int | None:
        count = os.environ.get("NHOSTS", "")
        return int(count) if count.isdecimal() else None

    def _own_limits(self) -> dict[str, str]:
        from mpidoctor.schedulers.gridengine_jobs import shown_job
        from mpidoctor.schedulers.gridengine_limits import queue_limits, requests_in

        number = os.environ.get("JOB_ID", "")
        asked = shown_job(number, 5).get("hard resource_list", "") if number.isdecimal() else ""
        return {
            **queue_limits(os.environ.get("QUEUE", ""), os.uname().nodename),
            **requests_in(asked),
        }
