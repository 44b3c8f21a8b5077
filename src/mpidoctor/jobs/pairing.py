"""Sort outputs and records into jobs, by their names and folders."""

from __future__ import annotations

import os
import pwd
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from mpidoctor.jobs import names
from mpidoctor.jobs.listing import Found
from mpidoctor.jobs.mentions import outputs_naming
from mpidoctor.jobs.names import OutputName
from mpidoctor.jobs.summary import JobInput

_DIGITS_OF_A_PID = 4


def paired(found: Iterable[Found]) -> list[JobInput]:
    """Return the jobs, in the order of their keys."""
    by_home: dict[str, list[Found]] = {}
    for each in found:
        by_home.setdefault(_home(os.path.dirname(each.path)), []).append(each)
    jobs = [job for home, files in by_home.items() for job in _jobs_in(home, files)]
    return sorted(jobs, key=lambda job: job.key)


@lru_cache(maxsize=1024)
def _home(folder: str) -> str:
    """Return the folder that a job's files have in common, above its logs/ or rank.0/."""
    home = names.without_rank_folders(folder)
    above, last = os.path.split(home)
    is_below_job = names.job_of_folder(os.path.basename(above)) and home != folder
    return above if names.is_stream_folder(last) or is_below_job else home


def _jobs_in(home: str, files: list[Found]) -> Iterator[JobInput]:
    groups = _outputs_by_job(files)
    _add_records(groups, files)
    with_id = [group for group in groups.values() if _name(group).has_job_id]
    folder_id = names.job_of_folder(os.path.basename(home))
    if folder_id and _are_of_one_job(list(groups.values()), len(with_id)):
        name = _name(with_id[0]) if with_id else _name_of_folder(folder_id)
        yield _job(home, name.id if with_id else "", name, files, is_doubtful=False)
        return
    _join_parts(groups, with_id)
    for label, group in groups.items():
        name = _name(group)
        # Beside a scheduler's outputs, energy.out is the program's own file.
        is_lone = bool(with_id) and len(group) == 1 and group[0].name and not name.number
        is_doubtful = bool(is_lone) or all(x.name and x.name.is_doubtful for x in group)
        yield _job(home, label, name, group, is_doubtful)


def _outputs_by_job(files: list[Found]) -> dict[str, list[Found]]:
    named = [(each, each.name) for each in files if each.name]
    whole = {name.number for _, name in named if name.has_job_id and not name.task}
    groups: dict[str, list[Found]] = {}
    # A group takes its name from its first file.
    named.sort(key=lambda pair: (not pair[1].has_job_id, bool(pair[1].task), pair[0].path))
    for each, name in named:
        is_part = name.number in whole and (name.may_be_rank or not name.task)
        is_part &= name.has_job_id or len(name.number) >= _DIGITS_OF_A_PID
        label = name.number if is_part else name.id if name.has_job_id else name.stem
        groups.setdefault(label, []).append(each)
    return groups


def _add_records(groups: dict[str, list[Found]], files: list[Found]) -> None:
    """Add each to the job with its number, to the output that names it, or as a job of its own."""
    by_id = {_name(group).id: group for group in groups.values()}
    by_output = {each.path: group for group in groups.values() for each in group}
    records = [(x, names.job_of_record(os.path.basename(x.path))) for x in files if not x.name]
    strays = [each for each, number in records if number not in by_id]
    outputs = outputs_naming(strays, [each for each in files if each.name])
    for each, number in records:
        if each.path in outputs:
            by_output[outputs[each.path].path].append(each)
        elif number in by_id:
            by_id[number].append(each)
        else:
            groups.setdefault(number or each.path, []).append(each)


def _are_of_one_job(groups: list[list[Found]], with_id: int) -> bool:
    """Return whether a folder with a job's number is not that of an array or a campaign."""
    outs = sum(any(names.unpacked(x.path).endswith(".out") for x in group) for group in groups)
    numbered = sum(bool(_name(group).number) for group in groups)
    return with_id == 1 or (not with_id and outs <= 1 and numbered <= 1)


def _join_parts(groups: dict[str, list[Found]], with_id: list[list[Found]]) -> None:
    """Give the ranks' files and the program's own logs to the folder's job, if it has just one."""
    parts = [label for label, group in groups.items() if _is_of_ranks(label, group)]
    mains = with_id or ([groups["job"]] if "job" in groups else [])
    if len(mains) == 1:
        parts += (label for label, group in groups.items() if _is_programs_log(group))
    rest = groups.keys() - parts
    mains = mains or [groups[label] for label in rest]
    if len(mains) == 1:
        for label in dict.fromkeys(parts):
            if groups[label] is not mains[0]:
                mains[0] += groups.pop(label)


def _is_programs_log(group: list[Found]) -> bool:
    number = _name(group).number
    is_case = 0 < len(number) < _DIGITS_OF_A_PID
    return not is_case and all(names.unpacked(each.path).endswith(".log") for each in group)


def _is_of_ranks(label: str, group: list[Found]) -> bool:
    name = _name(group)
    return not name.has_job_id and (name.is_rank or not label)


def _name(group: list[Found]) -> OutputName:
    first = group[0]
    if first.name:
        return first.name
    folder = os.path.basename(first.path)
    number = names.job_of_record(folder)
    return OutputName(folder, number=number or "", has_job_id=bool(number))


def _name_of_folder(job_id: str) -> OutputName:
    number, _, task = job_id.partition("_")
    return OutputName(job_id, number=number, task=task, has_job_id=True)


def _job(
    home: str, label: str, name: OutputName, files: list[Found], is_doubtful: bool
) -> JobInput:
    is_plain = names.is_plainly_of_a_job(os.path.basename(files[0].path), name)
    files = sorted(files, key=lambda each: each.path)
    return JobInput(
        key=os.path.join(home, label),
        id=name.id or name.stem or os.path.basename(home),
        name=name.name,
        array=name.number if name.task else None,
        user=_user(files[0].owner),
        paths=[each.path for each in files],
        stamp=" ".join(each.stamp for each in files),
        ended_at=max(each.changed_at for each in files),
        has_job_id=name.has_job_id,
        is_plain=is_plain,
        is_doubtful=is_doubtful,
    )


@cache
def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
