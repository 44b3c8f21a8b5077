"""MVAPICH's mpirun_rsh: options, then a host for each rank, NAME=VALUE words and the program."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import LauncherOptions
from mpidoctor.launchers.family import Family, ProgramMaker
from mpidoctor.launchers.hosts import named_hosts
from mpidoctor.launchers.options import MARK_ADVICE, Option, Segment

# The names under which its words without a dash are kept among the options.
_HOSTS, _SETTING = "(hosts)", "(setting)"
_HOST_NAME = re.compile(r"\w[\w.@-]*")
# A first word with "=" tells mpirun_rsh that no hosts follow.
_NO_HOSTS = "MPIDOCTOR_NO_HOST_WORDS=1"


class MpirunRsh(Family):
    name = "mpirun_rsh"
    command = "mpirun_rsh"

    def is_separator(self, before: list[str], after: list[str]) -> bool:
        return False

    def read_operands(self, segment: Segment, is_marked: bool) -> Segment:
        options = [option for option in segment.options if option.words != ["--"]]
        if unknown := next((option for option in options if not option.name), None):
            raise InputError(
                f"cannot tell whether hosts follow mpirun_rsh's option {unknown.words[0]}"
            )
        words = segment.program
        if hosts := _leading_hosts(words, _host_count(options), is_marked):
            options.append(Option(hosts, _HOSTS, (",".join(hosts),)))
            words = words[len(hosts) :]
        while words and "=" in words[0]:
            options.append(_setting(words[0]))
            words = words[1:]
        return Segment(options, words)

    def hosts(self, options: list[Option], known: LauncherOptions) -> list[str]:
        return named_hosts(options, [*known.hosts, _HOSTS], known.host_file)

    def write_arguments(self, segments: list[Segment], make: ProgramMaker) -> list[str]:
        options, own_program = segments[0]
        program = _quote_added(make(list(own_program)), own_program, options)
        count = _host_count(options)
        named, rest = [], []
        for option in options:
            if option.name == _HOSTS:
                # The number of ranks may have been lowered since the hosts were read.
                named += option.words[:count]
            elif option.name:
                named += option.words
            else:
                rest += option.words
        rest += program
        has_operands = any(option.name in (_HOSTS, _SETTING) for option in options)
        if not has_operands and 0 < count < len(rest):
            named.append(_NO_HOSTS)
        return named + rest

    def variable_set_by(self, option: Option, known: LauncherOptions) -> str | None:
        if option.name == _SETTING:
            return option.values[0].partition("=")[0]
        return super().variable_set_by(option, known)

    def forward(
        self, segment: Segment, settings: dict[str, str], variables: Mapping[str, str]
    ) -> Segment:
        _require_passable(list(settings.values()), segment.options)
        # mpirun_rsh pastes the value into a command for the remote shell.
        return segment.with_options(
            [_setting(f"{k}={shlex.quote(v)}") for k, v in settings.items()]
        )

    def spell_option(self, name: str, value: str) -> str:
        # Quoted for the user's shell, and once more for the remote one.
        return f"{name}={shlex.quote(shlex.quote(value))}"

    def spell_command(self, options: str) -> str:
        return f"{self.command} ... {options} PROGRAM"


def _setting(word: str) -> Option:
    return Option([word], _SETTING, (word,))


def _host_count(options: list[Option]) -> int:
    """Return how many hosts mpirun_rsh expects: one a rank, unless an option places the ranks."""
    values = {option.name: "".join(option.values) for option in options}
    if values.keys() & {"hostfile", "ppn", "config"}:
        return 0
    if not re.fullmatch(r"[0-9]{1,9}", values.get("np", "")):
        raise InputError("mpirun_rsh needs the number of ranks, as in -np 4")
    return int(values["np"])


def _leading_hosts(words: list[str], count: int, is_marked: bool) -> list[str]:
    """Return the words that mpirun_rsh takes for hosts."""
    # With fewer words it looks for a scheduler's nodes, or for ~/.mpirun_hosts.
    if count == 0 or len(words) < count or "=" in words[0]:
        return []
    hosts, rest = words[:count], words[count:]
    if all(map(_HOST_NAME.fullmatch, hosts)):
        if is_marked or rest:
            return hosts
        raise InputError(f"cannot tell whether {words[0]} is a host or a program; {MARK_ADVICE}")
    if rest and not is_marked:
        raise InputError(
            f"mpirun_rsh would take {' '.join(hosts)} for its {count} host(s); "
            "name a host for each rank, or give -hostfile"
        )
    return []


def _quote_added(program: list[str], own_program: list[str], options: list[Option]) -> list[str]:
    """Return the program with our words escaped, and the user's as they were typed."""
    added, typed = program, []
    if own_program and program[-len(own_program) :] == own_program:
        added, typed = program[: -len(own_program)], own_program
    _require_passable(added, options)
    # mpirun_rsh puts each word between single quotes, and escapes nothing.
    return [word.replace("'", r"'\''") for word in added] + typed


def _require_passable(words: list[str], options: list[Option]) -> None:
    """Raise InputError if an option makes mpirun_rsh quote otherwise, or part words at commas."""
    for option in options:
        through_srun = option.name == "launcher" and option.values == ("srun",)
        if not through_srun and option.name not in ("fastssh", "sg"):
            continue
        if any(shlex.quote(word) != word or (through_srun and "," in word) for word in words):
            raise InputError(
                f"with {shlex.join(option.words)}, mpirun_rsh would break up the words that "
                "mpidoctor adds; leave that option out"
            )
