"""A job's memory on a node, as far as Slurm's accounting tells it."""

from __future__ import annotations

import math
from typing import NamedTuple

from mpidoctor.knowledge.values import parse_amount
from mpidoctor.schedulers.slurm_jobs import SlurmJob

# The daemons that other launchers start with srun, each with a node's ranks below it.
_DAEMONS = ("orted", "prted", "hydra_", "pmi_proxy", "mpispawn")


class _Peaks(NamedTuple):
    is_batch: bool
    is_of_ranks: bool
    largest_task_bytes: int
    node_bytes: int


def request_per_node(job: SlurmJob, nodes: int) -> int | None:
    """ReqMem is the whole job's, or before Slurm 21.08 with "n" a node's and with "c" a CPU's."""
    text = job.allocated_memory or job.requested_memory
    size = _amount(text.rstrip("nc"))
    if text.endswith("c"):
        size *= _amount(job.cpus)
    return (size if text.endswith("n") else size // nodes if nodes else 0) or None


def peak_per_node(job: SlurmJob) -> int | None:
    """Return the largest step's peak, with the batch script's if srun ran beside that."""
    steps = _peaks(job)
    script = max((each.node_bytes for each in steps if each.is_batch), default=0)
    peaks = (each.node_bytes + (script if each.is_of_ranks else 0) for each in steps)
    return max(peaks, default=None)


def largest_rank(job: SlurmJob) -> int | None:
    return max((x.largest_task_bytes for x in _peaks(job) if x.is_of_ranks), default=None)


def largest_task(job: SlurmJob) -> int | None:
    return max((_amount(step.largest_task) for step in job.steps), default=0) or None


def _peaks(job: SlurmJob) -> list[_Peaks]:
    found = []
    for step in job.steps:
        largest, nodes, tasks = map(_amount, (step.largest_task, step.nodes, step.tasks))
        if step.id != "extern" and largest and nodes and tasks:
            is_of_ranks = step.id[:1].isdecimal() and not step.name.startswith(_DAEMONS)
            # Where one task is much the largest, the sum over all nodes is the closer bound.
            most = largest * math.ceil(tasks / nodes)
            on_node = min(most, max(_amount(step.all_tasks), largest)) if step.all_tasks else most
            found.append(_Peaks(step.id == "batch", is_of_ranks, largest, on_node))
    return found


def _amount(text: str) -> int:
    amount = parse_amount(text)
    return int(amount) if amount and amount < math.inf else 0
