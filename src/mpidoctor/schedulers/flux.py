"""Flux, through flux jobs and flux job."""

from __future__ import annotations

import os
import re
import shutil
from typing import TYPE_CHECKING

from mpidoctor.schedulers.batch import BatchScheduler
from mpidoctor.schedulers.scheduler import FoundJob
from mpidoctor.schedulers.tools import tool_output

if TYPE_CHECKING:
    from mpidoctor.record.allocation import Allocation

# What `flux job timeleft` prints for no limit is UINT_MAX.
_UNLIMITED_SECONDS = 2**32 - 1
_SYSTEM_SOCKET = "/run/flux/local"


class Flux(BatchScheduler):
    name, title = "flux", "Flux"
    batch_command = "flux batch"
    submitters = ("flux batch", "flux alloc", "flux submit", "flux bulksubmit")
    # An instance that a batch job or `flux start` made. The system's own needs no address.
    job_variable = "FLUX_URI"
    id_pattern = r"[\u0192f][1-9A-HJ-NP-Za-km-z]{1,12}|[0-9]{1,20}|0x[0-9a-f]{1,16}"
    id_examples = "f2Ab3Cd4"
    prefix = r"# ?(?:flux|FLUX):"

    def is_installed(self) -> bool:
        return shutil.which("flux") is not None

    def is_configured(self) -> bool:
        return os.path.exists(_SYSTEM_SOCKET) and self.is_installed()

    def is_inside(self) -> bool:
        return "FLUX_JOB_ID" in os.environ or self.own_id not in ("", f"local://{_SYSTEM_SOCKET}")

    def jobs_with_id(self, job_id: str) -> list[FoundJob]:
        from mpidoctor.schedulers.flux_jobs import read_job

        listed = tool_output(["flux", "jobs", "--json", job_id])
        jobspec = listed and tool_output(["flux", "job", "info", job_id, "jobspec"])
        return read_job(listed or "", jobspec or "")

    def default_outputs(self, job_id: str) -> list[str]:
        from mpidoctor.schedulers.accounts import files_matching

        return files_matching(r"flux-{}\.out".format(re.sub("^[\u0192f]", "[\u0192f]", job_id)))

    def own_allocation(self) -> Allocation:
        from mpidoctor.record.allocation import Allocation

        return Allocation(self.name)

    def seconds_left(self) -> float | None:
        left = _count(["flux", "job", "timeleft"])
        return left if left is not None and left < _UNLIMITED_SECONDS else None

    def allocated_nodes(self) -> int | None:
        stated = os.environ.get("FLUX_JOB_NNODES", "")
        return int(stated) if stated.isdecimal() else _count(["flux", "getattr", "size"])


def _count(command: list[str]) -> int | None:
    text = (tool_output(command, 5) or "").strip()
    return int(text) if text.isdecimal() else None
