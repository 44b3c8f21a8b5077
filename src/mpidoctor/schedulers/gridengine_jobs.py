"""A Grid Engine job as qstat shows it while it lasts, and as qacct does afterwards."""

from __future__ import annotations

import os
import re
import time
from typing import NamedTuple

from msgspec.structs import replace

from mpidoctor.record.allocation import Allocation
from mpidoctor.schedulers import gridengine_limits as limits_of
from mpidoctor.schedulers.accounts import (
    account_of,
    existing,
    files_matching,
    logs_named_after,
    size_of,
)
from mpidoctor.schedulers.gridengine_endings import Fields, ending_of
from mpidoctor.schedulers.scheduler import FoundJob
from mpidoctor.schedulers.tools import tool_output

# qacct reads the cluster's whole accounting file.
_ACCOUNTING_SECONDS = 120
_YEAR_SECONDS = 365 * 86400
_STATES = (("E", "FAILED"), ("d", "CANCELLED"), ("[sST]", "SUSPENDED"), ("[rt]", "RUNNING"))


class _Request(NamedTuple):
    limits: dict[str, str]
    allocation: Allocation


def find_tasks(number: str, task: str) -> list[FoundJob]:
    """Return the job, the task that is named, or all tasks of an array."""
    shown = shown_job(number, 20)
    queued = _queued(number, task, shown) if shown else {}
    if queued and (task or "job-array tasks" not in shown):
        return list(queued.values())
    tasks = {**_finished(number, task, shown.get("job_name")), **queued}
    return [tasks[each] for each in sorted(tasks, key=lambda each: int(each or 0))]


def shown_job(number: str, timeout: float) -> Fields:
    text = tool_output(["qstat", "-j", number], timeout) or ""
    return dict(re.findall(r"^([a-z][a-z_ -]*?)(?: +\d+)?: +(.*)", text, re.M))


def default_outputs(name: str, number: str, task: str, folders: list[str]) -> list[str]:
    """`name` is a pattern. A parallel environment's scripts write to .po and .pe."""
    ending = rf"\.{task}" if task else r"(?:\.\d+)?"
    return files_matching(rf"{name}\.p?[oe]{number}{ending}", folders)


def _queued(number: str, task: str, shown: Fields) -> dict[str, FoundJob]:
    listed = tool_output(["qstat", "-xml", "-g", "d", "-u", shown.get("owner", "*")]) or ""
    environment = shown.get("parallel environment", "").partition(" ")[0] or None
    found: dict[str, FoundJob] = {}
    request = None
    for entry in re.findall(r"<job_list.*?</job_list>", listed, re.S):
        row = dict(re.findall(r"<(\w+)>([^<]*)</", entry))
        own = row.get("tasks", "")
        if row.get("JB_job_number") != number or task not in ("", own):
            continue
        queue, _, host = row.get("queue_name", "").partition("@")
        asked = shown.get("hard resource_list", "")
        request = request or _request(asked, queue, host, environment, row.get("slots", ""))
        state = next(
            (x for letters, x in _STATES if re.search(letters, row.get("state", ""))), "PENDING"
        )
        told = "being deleted" if state == "CANCELLED" else state.lower()
        if state == "FAILED":
            told = f"unable to start ({shown.get('error reason', '').rpartition(']: ')[2]})"
        account = account_of(
            _id(number, own), state, told, request.allocation, filter(None, [host])
        )
        found[own] = FoundJob(account, _named_outputs(shown, number, own))
    return found


def _named_outputs(shown: Fields, number: str, task: str) -> list[str]:
    """Return the files of -o and -e, which may name a folder, or else the usual ones."""
    name, home = shown.get("job_name", ""), shown.get("sge_o_home", "")
    tags = {"JOB_ID": number, "JOB_NAME": name, "TASK_ID": task or "undefined", "HOME": home}
    tags["USER"] = shown.get("owner", "")
    paths = []
    for stream in ("stdout", "stderr"):
        given = shown.get(f"{stream}_path_list", "").split(":", 2)[-1]
        given = re.sub(r"\$([A-Z_]*[A-Z])", lambda tag: tags.get(tag[1], tag[0]), given)
        path = os.path.join(shown.get("cwd", home), given)
        paths += [path, *default_outputs(re.escape(name), number, task, [path])]
    return existing(paths)


def _finished(number: str, task: str, name: str | None) -> dict[str, FoundJob]:
    command = ["qacct", "-j", number, *(["-t", task] if task else [])]
    blocks = re.split(r"^=+$", tool_output(command, _ACCOUNTING_SECONDS) or "", flags=re.M)
    rows = [dict(re.findall(r"^(\w+) +(.*\S)", block, re.M)) for block in blocks]
    rows = [
        row for row in rows if row.get("jobnumber") == number and name in (None, row.get("jobname"))
    ]
    by_task: dict[str, list[Fields]] = {}
    for row in rows:
        by_task.setdefault(_task(row), []).append(row)
    if not (own_rows := [row for row in rows if not _is_remote_task(row, by_task[_task(row)])]):
        return {}
    # An older job may have had the same number, and a job that is run again has several records.
    last = own_rows[-1]
    tasks = {_task(row): row for row in own_rows if row.get("qsub_time") == last.get("qsub_time")}
    asked = " ".join(re.findall(r"-l (\S+)", last.get("category", "").partition("-soft")[0]))
    environment = None if last.get("granted_pe", "NONE") == "NONE" else last["granted_pe"]
    queue, host = last.get("qname", ""), last.get("hostname", "")
    request = _request(asked, queue, host, environment, last.get("slots", ""))
    found = {}
    for own, main in tasks.items():
        remote = [
            x for x in by_task[own] if _is_remote_task(x, by_task[own]) and _began_during(x, main)
        ]
        found[own] = _accounted(number, own, [*remote, main], request)
    return found


def _task(row: Fields) -> str:
    return row["taskid"] if row.get("taskid", "").isdecimal() else ""


def _is_remote_task(row: Fields, rows: list[Fields]) -> bool:
    """Whether it is of something that the job started with qrsh, as mpirun does on other nodes."""
    if "pe_taskid" in row or row.get("granted_pe", "NONE") == "NONE":
        return row.get("pe_taskid", "NONE") != "NONE"
    # Before that field, such a task has no time of submission, or a later one than its job.
    submitted = _time(row, "qsub_time")
    earlier = (x for x in rows if _YEAR_SECONDS < _time(x, "qsub_time") < submitted)
    return submitted < _YEAR_SECONDS or any(_began_during(row, each) for each in earlier)


def _began_during(row: Fields, job: Fields) -> bool:
    return _time(job, "start_time") <= _time(row, "start_time") <= _time(job, "end_time")


def _time(row: Fields, name: str) -> float:
    try:
        return time.mktime(time.strptime(row.get(name, "")))
    except ValueError:
        return 0


def _accounted(number: str, task: str, rows: list[Fields], request: _Request) -> FoundJob:
    main = rows[-1]
    state, told, killed_for = ending_of(rows, request.limits, request.allocation)
    account = account_of(
        _id(number, task),
        state,
        told,
        request.allocation,
        (row["hostname"] for row in rows if "hostname" in row),
        killed_for=killed_for,
        virtual_bytes=max(size_of(row.get("maxvmem")) or 0 for row in rows) or None,
    )
    # It is in KiB, which 8.1.9 prints as if they were bytes.
    largest = max(size_of(row.get("ru_maxrss")) or 0 for row in rows) << 10
    # Only some forks keep the job's folder. Without -cwd it is the home folder.
    folders = [main.get("cwd", "."), ".", os.path.expanduser(f"~{main.get('owner', '')}")]
    outputs = default_outputs(re.escape(main.get("jobname", "")), number, task, folders)
    outputs = outputs or logs_named_after(f"{number}[._-]{task}" if task else number)
    return FoundJob(replace(account, peak_resident_bytes=largest or None), outputs)


def _request(asked: str, queue: str, host: str, environment: str | None, slots: str) -> _Request:
    defaults, for_job = limits_of.consumables()
    limits = {**limits_of.queue_limits(queue, host), **defaults, **limits_of.requests_in(asked)}
    on_node = limits_of.slots_per_node(environment, int(slots) if slots.isdecimal() else 1)
    return _Request(limits, limits_of.allocation_of(limits, on_node, for_job, environment))


def _id(number: str, task: str) -> str:
    return f"{number}.{task}" if task else number
