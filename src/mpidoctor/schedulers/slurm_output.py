"""Find the files to which a Slurm job wrote its output."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from datetime import datetime
from typing import Callable

from mpidoctor.schedulers.slurm_jobs import SlurmJob, accounted_text

ColumnText = Callable[[SlurmJob, str], str]

_FIELD = re.compile(r"%(\d{0,2})([%AabJjNnstux])")
_OPTION = re.compile(r"""\s(?:-([oe])\s*|--(out|err)\w*[=\s]\s*)("[^"]*"|'[^']*'|\S+)""")
_NO_TASK = str(2**32 - 2)
_SCRIPT_BYTES = 64 << 10
# An epilog may add to a job's output, and clocks differ.
_LATE_SECONDS = 600
# With the default MaxArraySize.
_LAST_INDEX = 1000


def output_files(job: SlurmJob) -> list[str]:
    """Return those that exist and are this job's."""
    folder = job.folder or accounted_text(job, "WorkDir")
    if found := stated_files(job, folder, accounted_text):
        return found
    ids = [job.id] if job.task else [job.number]
    # The last task's number is that of its whole array.
    if job.task and job.number != job.parent:
        ids.append(job.number)
    return [path for each in ids for path in files_named_after(each, [folder or ".", "."])]


def stated_files(job: SlurmJob, folder: str, text: ColumnText) -> list[str]:
    """Return those that the job was told to write. `text` gives a column of its accounts."""
    patterns = job.outputs or _accounted_patterns(job, folder, text)
    paths = dict.fromkeys(path for each in patterns for path in _matches(each, job, folder))
    return [path for path in paths if os.path.isfile(path) and _is_own(path, job)]


def files_named_after(job_id: str, folders: list[str]) -> list[str]:
    """Return the files with this id in their name."""
    # The 3 of slurm-12_3.out is no job's id, but the 4711 of run2_4711.out is.
    before = r"(?<!\d_)" if job_id.isdecimal() and int(job_id) <= _LAST_INDEX else ""
    name = re.compile(rf"(?<!\d){before}0*{re.escape(job_id)}(?!\d)")
    paths = (path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/*{job_id}*"))
    named = (path for path in paths if name.search(os.path.basename(path)) and os.path.isfile(path))
    return sorted({os.path.realpath(path) for path in named})


def _accounted_patterns(job: SlurmJob, folder: str, text: ColumnText) -> list[str]:
    """Return StdOut and StdErr, which Slurm keeps from 24.05, or else what sbatch was told."""
    if output := text(job, "StdOut"):
        return [output, text(job, "StdErr") or output]
    # The words are not quoted. Those after the script or --wrap are the job's own.
    words = text(job, "SubmitLine").partition(" --wrap")[0].split(" ")
    directives = ""
    for place, word in enumerate(words[1:], 1):
        if script := _script(os.path.join(folder, word)):
            directives = " ".join(re.findall(r"^#SBATCH(\s[^#\n]*)", script, re.M))
            words = words[:place]
            break
    files = {"o": "slurm-%A_%a.out" if job.task else "slurm-%j.out"}
    for short, long, value in _OPTION.findall(" ".join([directives, *words])):
        files[short or long[0]] = value.strip("\"'")
    return list(files.values())


def _script(path: str) -> str:
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            text = os.fsdecode(file.read(_SCRIPT_BYTES))
            return text if text.startswith("#!") else ""
    return ""


def _matches(pattern: str, job: SlurmJob, folder: str) -> list[str]:
    """Return the paths that one of sbatch's filename patterns can stand for."""
    task = job.task if job.task.isdecimal() else _NO_TASK
    values = {"A": job.parent if job.task else job.number, "a": task, "b": task[-1]}
    values |= {"j": job.number, "J": job.number, "n": "0", "t": "0", "s": "batch", "%": "%"}
    values |= {"u": job.user, "x": job.name}

    def expand(field: re.Match[str]) -> str:
        width, letter = min(int(field[1] or 0), 10), field[2]
        if letter == "N":  # A host's name, which need not be its node's.
            return "*"
        return values[letter].zfill(width) if letter in "AabJjnt" else glob.escape(values[letter])

    path = os.path.join(folder, pattern)
    # scontrol has replaced most fields, and a backslash turns them all off.
    if os.path.isfile(literal := path.replace("\\", "")):
        return [literal]
    found = sorted(glob.glob(_FIELD.sub(expand, glob.escape(path))))
    # Without an id beside it, the star would also take the files of other jobs.
    has_id = _has_number(os.path.basename(pattern), job.number) or re.search(r"%\d*[AJj]", pattern)
    return found if has_id or len(found) == 1 else []


def _is_own(path: str, job: SlurmJob) -> bool:
    """Return False for a file with a fixed name that holds another job's output."""
    if job.task and job.state == "COMPLETED":
        # Where all tasks write to one file, its errors are those of the tasks that failed.
        is_numbered = job.number != job.parent and _has_number(path, job.number)
        if not (is_numbered or _has_number(path, job.task)):
            return False
    if _has_number(path, job.number) or _has_number(path, job.parent):
        return True
    try:
        return os.path.getmtime(path) < datetime.fromisoformat(job.end).timestamp() + _LATE_SECONDS
    except (OSError, ValueError):  # It has no end yet.
        return True


def _has_number(path: str, number: str) -> bool:
    """Return whether the file's name or its folder's holds it."""
    tail = "/".join(path.split("/")[-2:])
    return bool(re.search(rf"(?<!\d)0*{re.escape(number)}(?!\d)", tail))
