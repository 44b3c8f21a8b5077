"""What a file's name tells of the job that wrote it."""

from __future__ import annotations

import re
from typing import NamedTuple

_PACKED = re.compile(r"\.(?:gz|bz2|xz|zst)$")
_STREAM = r"(?:std[-_]?)?(?:out(?:put)?|err(?:ors?)?)|logs?"
_STREAM_WORD = re.compile(rf"(?:^|[._-])(?:{_STREAM})(?=[._-]|\d|$)|(?<=\d{3})\.[oe]$", re.I)
_LAST_WORD = re.compile(rf"(?:^|[._-])(?:{_STREAM}|txt)(?:[._-]?\d+)*$|\d{{3}}\.[oe]$", re.I)
_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,7}$")
_JOB_WORD = re.compile(r"(?:slurm|job|lsf|pbs|flux)[._-]?(?=\d|ƒ)", re.I)
# name.o123, a task's name.o123.4 or name.o123-4, and Grid Engine's name.po123.
_PBS = re.compile(r"(?P<name>.+)\.p?[oe](?P<id>\d+)(?:[.-](?P<task>\d+))?")
_PBS_SPOOL = re.compile(r"(?P<name>)(?P<id>\d+)(?:(?:\[|-)(?P<task>\d+)\]?)?\.[\w.-]+\.(?:OU|ER)")
_RANK = re.compile(r"(?:^|[._-])(?:rank|proc|pe|pet)[._-]?\d+(?=[._-]|$)", re.I)
# out.0, rsl.error.0003, Open MPI's out.1.0, or app.0.log.
_NUMBERED_LIKE_RANKS = [
    re.compile(rf"((?:.*[._-])?(?:{_STREAM})(?:\.1)?)[._-](\d+)()", re.I),
    re.compile(rf"(.+)\.(\d+)(\.(?:{_STREAM}|txt))", re.I),
]
_NUMBER = re.compile(r"(?<!\d)(?P<id>\d+)(?:(?P<mark>[_.-])(?P<task>\d+)(?!\d))?")
_DATE = re.compile(r"(?<!\d)20\d\d-?[01]\d-?[0-3]\d(?:[T_-]?\d\d[:-]?\d\d(?:[:-]?\d\d)?)?(?!\d)")
_RECORD = re.compile(r"mpidoctor-(?!20\d{6}-\d{6})(\d+)(?:-\d+)?")
_JOB_FOLDER = re.compile(
    r"(?:job|slurm|run)[._-]?(\d+(?:_\d+)?)|(?!20\d\d(?:\d\d){0,2}$)(\d{3,}(?:_\d+)?)"
)
_STREAM_FOLDER = re.compile(rf"(?:{_STREAM})s?|ranks?", re.I)
# What Open MPI's --output-filename makes.
_RANK_FOLDERS = re.compile(r"(?:/(?:1|[^/]+@\d+))?/rank[._-]?\d+$")
_NO_OUTPUTS = re.compile(r"(?:config|configure|make|build|install|CMake\w*)\.(?:log|txt)")
_GENERIC_NAMES = ("slurm", "job", "lsf", "pbs", "flux", "wrap", "sbatch", "STDIN")
# Fewer digits are as often a count of ranks or a case's number.
_DIGITS_OF_AN_ID = 5
# With Slurm's default MaxArraySize.
_LAST_TASK = 1000


class OutputName(NamedTuple):
    # The same for a job's output and its errors. Empty for a name such as stdout.
    stem: str
    name: str = ""
    number: str = ""
    task: str = ""
    # The number is plainly a scheduler's.
    has_job_id: bool = False
    # The 4 of run-123-4.out is a task's or a rank's.
    may_be_rank: bool = False
    is_rank: bool = False
    is_doubtful: bool = False

    @property
    def id(self) -> str:
        return f"{self.number}_{self.task}" if self.task else self.number


def unpacked(name: str) -> str:
    return _PACKED.sub("", name)


def read_name(file: str, rank_series: set[str]) -> OutputName | None:
    """Return what the name tells, or None if it is not that of an output."""
    file = unpacked(file)
    if found := _PBS.fullmatch(file) or _PBS_SPOOL.fullmatch(file):
        return OutputName(file, job_name(found["name"]), found["id"], found["task"] or "", True)
    has_stream = bool(_STREAM_WORD.search(file))
    is_of_job = bool(_JOB_WORD.match(file))
    is_log = _LAST_WORD.search(file) or ((has_stream or is_of_job) and not _SUFFIX.search(file))
    if not is_log or _NO_OUTPUTS.fullmatch(file) or not (has_stream or is_of_job or "." in file):
        return None
    is_rank = bool(_RANK.search(file))
    if rank_series and (series := _series_of(file)[0]) in rank_series:
        file, is_rank = series, True
    stem = _STREAM_WORD.sub("", _RANK.sub("", file.removesuffix(".txt"))).strip("._-")
    is_doubtful = not (has_stream or is_of_job or is_rank)
    name = _numbered(stem)
    # The number of ucx.31337.log is a process's.
    has_job_id = name.has_job_id and (is_of_job or not file.endswith((".log", ".txt")))
    return name._replace(has_job_id=has_job_id, is_rank=is_rank, is_doubtful=is_doubtful)


def _numbered(stem: str) -> OutputName:
    undated = _DATE.sub(lambda date: "x" * len(date[0]), stem)
    word = _JOB_WORD.match(stem)
    found = _NUMBER.match(stem, word.end()) if word else None
    found = found or max(_NUMBER.finditer(undated), key=_digits, default=None)
    if found is None:
        return OutputName(stem, job_name(stem))
    number, mark, task = found["id"], found["mark"], found["task"] or ""
    is_slurms = stem.startswith("slurm")
    name = stem[: found.start()]
    if task and int(task) > _LAST_TASK and len(task) > len(number) and not is_slurms:
        number, task = task, ""  # As in run2_4711.
    elif mark == "." or (mark == "-" and is_slurms and stem[found.end() :]):
        task = ""  # A step's or a rank's.
    has_job_id = is_slurms or (len(number) >= _DIGITS_OF_AN_ID and not number.endswith("000"))
    has_job_id &= is_slurms or not number.startswith("0")
    return OutputName(stem, job_name(name), number, task, has_job_id, mark == "-" and bool(task))


def _digits(found: re.Match[str]) -> tuple[int, int]:
    return max(len(found["id"]), len(found["task"] or "")), found.start()


def job_name(text: str) -> str:
    """Return the name that a user gave a job; nothing for a scheduler's default."""
    name = text.strip("._-")
    return "" if name in _GENERIC_NAMES else name


def rank_series(files: list[str]) -> set[str]:
    """Return the names that are numbered from 0, as ranks are and jobs are not."""
    numbered = (_series_of(unpacked(name)) for name in files if "0" in name)
    return {series for series, number in numbered if series and not number.strip("0")}


def _series_of(file: str) -> tuple[str, str]:
    """Return the name without what could be a rank's number, and that number."""
    found = next(filter(None, (form.fullmatch(file) for form in _NUMBERED_LIKE_RANKS)), None)
    return (found[1] + found[3], found[2]) if found else ("", "")


def is_plainly_of_a_job(file: str, name: OutputName) -> bool:
    """Return whether it cannot be the log of one rank or process."""
    if name.has_job_id or _JOB_WORD.match(file):
        return True
    return len(name.number.lstrip("0")) >= _DIGITS_OF_AN_ID - 1 and unpacked(file).endswith(".out")


def job_of_record(folder_name: str) -> str | None:
    found = _RECORD.fullmatch(folder_name)
    return found[1] if found else None


def job_of_folder(folder_name: str) -> str | None:
    found = _JOB_FOLDER.fullmatch(folder_name)
    return (found[1] or found[2]) if found else None


def without_rank_folders(folder: str) -> str:
    return _RANK_FOLDERS.sub("", folder)


def is_stream_folder(folder_name: str) -> bool:
    """Return whether it is named like out/ or err/, over which a job's files are spread."""
    return bool(_STREAM_FOLDER.fullmatch(folder_name))
