"""Describe how a job is being started."""

from __future__ import annotations

import re

from mpidoctor.launch import slurm
from mpidoctor.launch.command_line import LaunchLine
from mpidoctor.launch.container import describe_container
from mpidoctor.launch.script import is_outside_allocation
from mpidoctor.probe import procfs
from mpidoctor.probe.environment import os_text
from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.system import System
from mpidoctor.record.submission import HIDDEN, Submission

_SECRET_NAME = r"[\w-]*(?:key|token|secret|passw|credential)[\w-]*"
_SECRET_VALUE = re.compile(rf"(?<![\w-])({_SECRET_NAME})=[^,]*", re.IGNORECASE)
_SECRET_OPTION = re.compile(rf"-{_SECRET_NAME}|(?=[A-Z_0-9]+$)(?i:{_SECRET_NAME})")


def describe_submission(line: LaunchLine) -> Submission:
    family = line.launcher.family if line.launcher else None
    srun = line.path if family == "srun" else None
    return Submission(
        command=without_secrets(line.words),
        launcher=family,
        launcher_product=line.product,
        launcher_version=line.version,
        launcher_path=line.path,
        container=describe_container(line.segments, line.path, line.environment),
        host=System().text("/proc/sys/kernel/hostname"),
        limits={name: Limit(*pair) for name, pair in procfs.limits(System()).items()},
        is_outside_allocation=is_outside_allocation(),
        slurm=slurm.configuration(srun) if srun else {},
        pmi_types=slurm.pmi_types(srun) if srun else [],
    )


def without_secrets(words: list[str]) -> list[str]:
    """Hide the values of NAME=value, `--token value` and `-genv NAME value` that look secret."""
    kept = [_SECRET_VALUE.sub(rf"\1={HIDDEN}", os_text(word)) for word in words]
    for index, word in enumerate(words[:-1]):
        if _SECRET_OPTION.fullmatch(word) and words[index - 1] != "-x":
            kept[index + 1] = HIDDEN
    return kept
