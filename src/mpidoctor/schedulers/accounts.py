"""Turn what a scheduler prints into an account, and find a job's files."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterable

from msgspec.structs import replace

from mpidoctor.knowledge.values import parse_amount
from mpidoctor.record.allocation import Allocation
from mpidoctor.record.job import JobAccount
from mpidoctor.record.nodesets import fold_nodes
from mpidoctor.schedulers.scheduler import FoundJob


def size_of(text: str | None) -> int | None:
    """Return the bytes of 4gb or 313.2M; None for nothing, for 0 and for no limit."""
    amount = parse_amount(text or "")
    return int(amount) if amount and amount < math.inf else None


def seconds_of(text: str | None) -> float | None:
    """Return the seconds of 1:30:00, 90:00, 5400 or 5400s; None for no limit."""
    found = re.fullmatch(r"(?:(?:(\d*):)?(\d*):)?(\d{0,12}(?:\.\d+)?)s?", (text or "").strip())
    if not found or not any(found.groups()):
        return None
    hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return 3600 * hours + 60 * minutes + seconds


def account_of(
    job_id: str,
    state: str,
    own_state: str,
    allocation: Allocation,
    hosts: Iterable[str],
    *,
    killed_for: str | None = None,
    resident_bytes: int | None = None,
    virtual_bytes: int | None = None,
) -> JobAccount:
    """The two peaks are of the whole job, and so a node's only if it had one."""
    nodes = set(hosts)
    requests = [allocation.resident_option, allocation.virtual_option]
    return JobAccount(
        id=job_id,
        state=state,
        own_state=own_state,
        allocation=allocation,
        nodes=fold_nodes(nodes) or None,
        killed_for=killed_for,
        requested_bytes_per_node=next((each.bytes_per_node for each in requests if each), None),
        peak_bytes_per_node=resident_bytes if len(nodes) == 1 else None,
        total_resident_bytes=resident_bytes,
        total_virtual_bytes=virtual_bytes,
    )


def telling_task(tasks: list[FoundJob]) -> FoundJob:
    """Return the task that stands for an array: the first that failed, or else that is not done."""
    accounts = [task.accounting for task in tasks if task.accounting]
    if len(accounts) < 2:
        return tasks[0]

    def place(account: JobAccount) -> tuple[bool, bool, bool]:
        return not account.has_failed, account.state == "CANCELLED", account.state == "COMPLETED"

    chosen = min(accounts, key=place)
    states = {each.id: each.state for each in accounts}
    return FoundJob(replace(chosen, part_states=states), tasks[accounts.index(chosen)].outputs)


def existing(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if os.path.isfile(path)))


def files_matching(pattern: str, folders: Iterable[str] = (".",)) -> list[str]:
    """Return the files whose whole name fits, from the first of the folders that has any."""
    for folder in folders:
        with contextlib.suppress(OSError):
            names = sorted(name for name in os.listdir(folder) if re.fullmatch(pattern, name))
            if found := existing(os.path.join(folder, name) for name in names):
                return found
    return []


def logs_named_after(number: str) -> list[str]:
    """Return this folder's logs with a job's number in a name of the user's choice."""
    return files_matching(rf"(?!slurm-)(?:.*[._-])?{number}[._-](?:.*\.)?(?:out|err|log)")
