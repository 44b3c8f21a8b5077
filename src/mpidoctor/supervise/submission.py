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
from mpidoctor.probe.hiding import hidden_text, hidden_words, named_secrets
from mpidoctor.probe.libraries import mpi_of_launcher
from mpidoctor.probe.mpi_library import describe_mpi
from mpidoctor.probe.records.stack import Mpi
from mpidoctor.probe.system import System
from mpidoctor.record import shell
from mpidoctor.record.submission import Container, Submission
from mpidoctor.schedulers.known import is_outside_allocation, with_configuration

_URL_PASSWORD = re.compile(r"(?<=://)[^/]*@")


def describe_submission(line: LaunchLine) -> Submission:
    words = hidden_words(line.words, named_secrets(os.environ))
    command = [os_text(word) for word in words]
    submission = Submission(
        command=command,
        shell_line=None if command == words else shell.join(words),
        launcher=line.launcher.family if line.launcher else None,
        launcher_product=line.product,
        launcher_version=line.version,
        launcher_path=line.path and os_text(line.path),
        container=_describe_container(line),
        host=System().text("/proc/sys/kernel/hostname"),
        limits=procfs.limits(System()),
        is_outside_allocation=is_outside_allocation(),
    )
    return with_configuration(submission)


def _describe_container(line: LaunchLine) -> Container | None:
    for segment in line.segments:
        runtime = runtime_of(segment.program)
        command = read_container_command(segment.program)
        image = command.image if command else None
        for option in segment.options:
            if option.name == "container-image":
                runtime, image = "pyxis", option.values[0]
        if runtime:
            image = image and hidden_text(_URL_PASSWORD.sub("", os_text(image)))
            return Container(runtime, image, _host_mpi(line.path, line.environment))
    return None


def _host_mpi(launcher_path: str | None, environment: Mapping[str, str]) -> Mpi | None:
    """Describe the launcher's MPI library or, if it comes with none, the one on PATH."""
    without_library = [each.command for each in FAMILIES.values() if each.belongs_to_scheduler]
    if not launcher_path or os.path.basename(launcher_path) in without_library:
        launcher_path = shutil.which("mpirun", path=environment.get("PATH", os.defpath))
    library = mpi_of_launcher(launcher_path) if launcher_path else None
    return describe_mpi(os_text(library), Elf(library), {}) if library else None
