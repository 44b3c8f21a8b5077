"""Recognise the container that a job's ranks run in, and get settings into it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping

from mpidoctor.launch import wrappers
from mpidoctor.launch.options import Segment
from mpidoctor.probe.container_command import ContainerCommand, read_container_command
from mpidoctor.probe.elf import Elf
from mpidoctor.probe.environment import os_text
from mpidoctor.probe.libraries import mpi_of_launcher
from mpidoctor.probe.mpi_library import describe_mpi
from mpidoctor.probe.program import past_wrappers
from mpidoctor.probe.records.stack import Mpi
from mpidoctor.record.submission import Container

_FOR_THE_LAUNCHER = ("SLURM_", "HYDRA_", "MPIEXEC_", "PRTE_MCA_")
_URL_PASSWORD = re.compile(r"(?<=://)[^/]*@")


def runtime_of(program: list[str]) -> str | None:
    if command := read_container_command(program):
        return command.runtime
    first = past_wrappers(program, {})[:1]
    return "shifter" if first and os.path.basename(first[0]) == "shifter" else None


def describe_container(
    segments: list[Segment], launcher_path: str | None, environment: Mapping[str, str]
) -> Container | None:
    for segment in segments:
        runtime = runtime_of(segment.program)
        command = read_container_command(segment.program)
        image = command.image if command else None
        for option in segment.options:
            if option.name == "container-image":
                runtime, image = "pyxis", option.values[0]
        if runtime:
            image = image and _URL_PASSWORD.sub("", os_text(image))
            return Container(runtime, image, _host_mpi(launcher_path, environment))
    return None


def _host_mpi(launcher_path: str | None, environment: Mapping[str, str]) -> Mpi | None:
    if not launcher_path or os.path.basename(launcher_path) == "srun":
        launcher_path = shutil.which("mpirun", path=environment.get("PATH", os.defpath))
    library = mpi_of_launcher(launcher_path) if launcher_path else None
    return describe_mpi(library, Elf(library), {}) if library else None


def with_settings_inside(segment: Segment, settings: dict[str, str]) -> Segment:
    """--env passes --cleanenv, and beats APPTAINERENV_ variables and an earlier --env."""
    command = read_container_command(segment.program)
    if not command:
        return segment
    settings = {k: v for k, v in settings.items() if not k.startswith(_FOR_THE_LAUNCHER)}
    options = [option for option in command.options if _only_variable(option) not in settings]
    options += [["--env", _assignment(command, *setting)] for setting in settings.items()]
    program = command.program
    if command.image and not command.is_runscript:
        leading, rest = wrappers.read_wrappers(program)
        if rest and any(name in settings for wrapper in leading for name in wrapper.assignments):
            program = wrappers.wrapper_words(wrappers.without_variables(leading, settings)) + rest
    return Segment(segment.options, command._replace(options=options, program=program).words)


def _only_variable(option: list[str]) -> str | None:
    found = re.fullmatch(r"--env=(\w+)=[^=]*", "=".join(option))
    return found[1] if found else None


def _assignment(command: ContainerCommand, name: str, value: str) -> str:
    if not any(option in (["--no-eval"], ["--compat"]) for option in command.options):
        value = re.sub(r"[$`\\]", r"\\\g<0>", value)
    # With a second equals sign, the word is read as a row of CSV.
    if "=" in value:
        return '"{}={}"'.format(name, value.replace('"', '""'))
    return f"{name}={value}"
