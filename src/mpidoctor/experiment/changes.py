"""A change to a job, and the command line that has it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mpidoctor.knowledge.settings import ULIMIT
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.launchers.edits import edited
from mpidoctor.launchers.families import spell
from mpidoctor.launchers.options import Segment
from mpidoctor.launchers.wrappers import Wrapper
from mpidoctor.probe.resources import PROCESSES, RLIMITS, STACK_SIZE, Resource
from mpidoctor.record.shell import as_line, join, quote
from mpidoctor.record.start import LineEdit

_BY_SETTING = {f"{ULIMIT}{each.ulimit_flag.upper()}": each for each in RLIMITS.values()}


class Change(NamedTuple):
    settings: tuple[tuple[str, str], ...] = ()
    # Shell code to run before the launcher, or another launcher's whole line.
    shell: str | None = None
    line: LaunchLine | None = None
    cause: str | None = None
    cost: str = ""
    is_slow: bool = False
    edit: LineEdit | None = None

    @property
    def text(self) -> str:
        if self.line:
            return f"start it with {self.line.command}"
        if self.edit:
            added, dropped = (
                join(word for words in options for word in words)
                for options in (self.edit.add, self.edit.drop)
            )
            return f"{added} in place of {dropped}" if dropped else added
        joint = " and " if raised_limits((self,)) else " "
        return self.shell or joint.join(_setting_text(*setting) for setting in self.settings)


Configuration = tuple[Change, ...]


def _setting_text(name: str, value: str) -> str:
    if kib := raised_to(STACK_SIZE, {name: value}):
        return f"ulimit -s {kib}"
    if name.startswith(ULIMIT):
        return f"raise the soft limit (ulimit -{name[-1].lower()})"
    if name == "SLURM_MPI_TYPE":
        return f"--mpi={value}"
    if name.startswith("OMPI_MCA_"):
        return spell({name: value}, "openmpi").removeprefix("mpirun ").removesuffix(" ...")
    return f"{name}={quote(value)}"


def key_of(configuration: Configuration) -> tuple[str, ...]:
    return tuple(sorted(change.text for change in configuration))


def settings_of(configuration: Configuration) -> dict[str, str]:
    return {name: value for change in configuration for name, value in change.settings}


def raised_limits(configuration: Configuration) -> list[Resource]:
    return limits_among(settings_of(configuration))


def limits_among(settings: Iterable[str]) -> list[Resource]:
    """The resources that settings such as ULIMIT_N stand for."""
    return [_BY_SETTING[name] for name in settings if name in _BY_SETTING]


def raised_to(resource: Resource, settings: Mapping[str, str]) -> int | None:
    """The KiB for a stack, which endless recursion would fill. None stands for the hard limit."""
    value = settings.get(f"{ULIMIT}S", "") if resource is STACK_SIZE else ""
    return int(value) if value.isdecimal() else None


def applied(line: LaunchLine, configuration: Configuration) -> LaunchLine:
    line = next((change.line for change in configuration if change.line), line)
    for edit in filter(None, (change.edit for change in configuration)):
        line = edited(line, edit)
    settings = settings_of(configuration)
    line = line.with_settings({k: v for k, v in settings.items() if not k.startswith(ULIMIT)})
    limits, leading, segments = raised_limits(configuration), line.leading, line.segments
    if limits:
        segments = [
            Segment(each.options, each.program and _raising(limits, settings) + each.program)
            for each in segments
        ]
    if line.has_launcher and (own := [each for each in limits if each.binds_launcher]):
        leading = [*leading, Wrapper(_raising(own, settings))]
    for change in reversed(configuration):
        if change.shell:
            leading = [Wrapper(["bash", "-c", f'{change.shell} && exec "$@"', "bash"]), *leading]
    return line._replace(leading=leading, segments=segments)


def _raising(limits: list[Resource], settings: Mapping[str, str]) -> list[str]:
    """Up to the hard limit, whatever that is on each node. Only bash knows `ulimit -u`."""
    shell = "bash" if PROCESSES in limits else "sh"
    steps = []
    for each in limits:
        flag, kib = each.ulimit_flag, raised_to(each, settings)
        sized = f"ulimit -S -{flag} {kib} 2>/dev/null || " if kib else ""
        steps.append(f'{sized}ulimit -S -{flag} "$(ulimit -H -{flag})"; ')
    return [shell, "-c", "".join(steps) + 'exec "$@"', shell]


def script_lines(line: LaunchLine, configuration: Configuration) -> list[str]:
    """The cured command as a job script would have it."""
    lines = [as_line(change.shell) for change in configuration if change.shell]
    line = applied(line, tuple(change for change in configuration if not change.shell))
    kept = []
    for wrapper in line.leading:
        if wrapper.words == ["env"]:
            lines += [f"export {k}={quote(v)}" for k, v in wrapper.assignments.items()]
        else:
            kept.append(wrapper)
    return [*lines, join(line._replace(leading=kept).words)]
