"""Describe how a job is being started."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping

from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.launchers.container import runtime_of
from mpidoctor.launchers.families import FAMILIES
from mpidoctor.probe import procfs
from mpidoctor.probe.container_command import read_container_command
from mpidoctor.probe.elf import Elf
from mpidoctor.probe.environment import os_text
from mpidoctor.probe.libraries import mpi_of_launcher
from mpidoctor.probe.mpi_library import describe_mpi
from mpidoctor.probe.records.stack import Mpi
from mpidoctor.probe.system import System
from mpidoctor.record.submission import HIDDEN, Container, Submission
from mpidoctor.schedulers.known import SCHEDULERS, is_outside_allocation

_SECRET_NAME = r"[\w-]*(?:key|token|secret|passw|credential)[\w-]*"
_SECRET_VALUE = re.compile(rf"(?<![\w-])({_SECRET_NAME})=[^,]*", re.IGNORECASE)
_SECRET_OPTION = re.compile(rf"-{_SECRET_NAME}|(?=[A-Z_0-9]+$)(?i:{_SECRET_NAME})")
_URL_PASSWORD = re.compile(r"(?<=://)[^/]*@")


def describe_submission(line: LaunchLine) -> Submission:
    submission = Submission(
        command=without_secrets(line.words),
        launcher=line.launcher.family if line.launcher else None,
        launcher_product=line.product,
        launcher_version=line.version,
        launcher_path=line.path,
        container=_describe_container(line),
        host=System().text("/proc/sys/kernel/hostname"),
        limits=procfs.limits(System()),
        is_outside_allocation=is_outside_allocation(),
    )
    for scheduler in SCHEDULERS:
        submission = scheduler.with_configuration(submission)
    return submission


def without_secrets(words: list[str]) -> list[str]:
    """Hide the values of NAME=value, `--token value` and `-genv NAME value` that look secret."""
    kept = [_SECRET_VALUE.sub(rf"\1={HIDDEN}", os_text(word)) for word in words]
    for index, word in enumerate(words[:-1]):
        if _SECRET_OPTION.fullmatch(word) and words[index - 1] != "-x":
            kept[index + 1] = HIDDEN
    return kept


def _describe_container(line: LaunchLine) -> Container | None:
    for segment in line.segments:
        runtime = runtime_of(segment.program)
        command = read_container_command(segment.program)
        image = command.image if command else None
        for option in segment.options:
            if option.name == "container-image":
                runtime, image = "pyxis", option.values[0]
        if runtime:
            image = image and _URL_PASSWORD.sub("", os_text(image))
            return Container(runtime, image, _host_mpi(line.path, line.environment))
    return None


def _host_mpi(launcher_path: str | None, environment: Mapping[str, str]) -> Mpi | None:
    """Describe the launcher's MPI library or, if it comes with none, the one on PATH."""
    without_library = [each.command for each in FAMILIES.values() if each.belongs_to_scheduler]
    if not launcher_path or os.path.basename(launcher_path) in without_library:
        launcher_path = shutil.which("mpirun", path=environment.get("PATH", os.defpath))
    library = mpi_of_launcher(launcher_path) if launcher_path else None
    return describe_mpi(library, Elf(library), {}) if library else None
