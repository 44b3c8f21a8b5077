"""A job's memory on a node, as far as Slurm's accounting tells it."""

from __future__ import annotations

import math
from typing import NamedTuple

from mpidoctor.knowledge.values import parse_amount

# Of the rows that the functions below take: the job's own first, then one for each step.
COLUMNS = "JobID,JobName,NNodes,NTasks,NCPUS,MaxRSS"
# The daemons that other launchers start with srun, each with a node's ranks below it.
_DAEMONS = ("orted", "prted", "hydra_", "pmi_proxy", "mpispawn")


class _Step(NamedTuple):
    is_batch: bool
    is_of_ranks: bool
    tasks_per_node: int
    largest_task_bytes: int


def request_per_node(text: str, nodes: int, rows: list[list[str]]) -> int | None:
    """From ReqMem: the whole job's, or before Slurm 21.08 with "n" a node's and "c" a CPU's."""
    size = _amount(text.rstrip("nc"))
    if text.endswith("c"):
        size *= _amount(rows[0][4]) if rows else 0
    return (size if text.endswith("n") else size // nodes if nodes else 0) or None


def peak_per_node(rows: list[list[str]]) -> int | None:
    """Steps are taken to follow each other, and srun's to run beside the batch script."""
    steps = _steps(rows)
    script = max((each.largest_task_bytes for each in steps if each.is_batch), default=0)
    sizes = (x.largest_task_bytes * x.tasks_per_node + script * x.is_of_ranks for x in steps)
    return max(sizes, default=None)


def largest_rank(rows: list[list[str]]) -> int | None:
    return max((x.largest_task_bytes for x in _steps(rows) if x.is_of_ranks), default=None)


def _steps(rows: list[list[str]]) -> list[_Step]:
    steps = []
    for step, name, nodes, tasks, _, peak in rows:
        kind = step.partition(".")[2]
        if kind not in ("", "extern") and _amount(peak) and _amount(nodes) and _amount(tasks):
            is_of_ranks = kind.isdecimal() and not name.startswith(_DAEMONS)
            tasks_per_node = math.ceil(_amount(tasks) / _amount(nodes))
            steps.append(_Step(kind == "batch", is_of_ranks, tasks_per_node, _amount(peak)))
    return steps


def _amount(text: str) -> int:
    amount = parse_amount(text)
    return int(amount) if amount and amount < math.inf else 0
