"""Recognise the container that a job's ranks run in, and get settings into it."""

from __future__ import annotations

import os
import re

from mpidoctor.launchers import wrappers
from mpidoctor.launchers.families import FAMILIES
from mpidoctor.launchers.options import Segment
from mpidoctor.probe.container_command import ContainerCommand, read_container_command
from mpidoctor.probe.wrappers import past_wrappers

_LAUNCHER_ONLY = tuple(
    prefix for family in FAMILIES.values() for prefix in family.launcher_only_prefixes
)


def runtime_of(program: list[str]) -> str | None:
    if command := read_container_command(program):
        return command.runtime
    first = past_wrappers(program, {})[:1]
    return "shifter" if first and os.path.basename(first[0]) == "shifter" else None


def with_settings_inside(segment: Segment, settings: dict[str, str]) -> Segment:
    """Return the segment with the settings passed into its container, if it starts one."""
    command = read_container_command(segment.program)
    if not command:
        return segment
    settings = {k: v for k, v in settings.items() if not k.startswith(_LAUNCHER_ONLY)}
    options = [option for option in command.options if _only_variable(option) not in settings]
    # --env passes --cleanenv, and beats APPTAINERENV_ variables and an earlier --env.
    options += [["--env", _assignment(command, *setting)] for setting in settings.items()]
    program = command.program
    if command.image and not command.is_runscript:
        program = wrappers.without_assignments(program, settings)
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
