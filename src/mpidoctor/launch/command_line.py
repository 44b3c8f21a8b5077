"""Read a launcher's command line, and write it again with changes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from mpidoctor.errors import InputError
from mpidoctor.knowledge.schema import Knowledge, Launcher, LauncherOptions
from mpidoctor.launch import container, forward_settings, identify, mpirun_rsh, wrappers
from mpidoctor.launch.named_hosts import named_hosts
from mpidoctor.launch.options import MARK, MARK_ADVICE, Option, Segment, read_segment
from mpidoctor.launch.wrappers import Wrapper

SEPARATOR = ":"


@dataclass(frozen=True)
class LaunchLine:
    segments: list[Segment]
    leading: list[Wrapper] = field(default_factory=list)
    # The launcher as it was typed, and where it was found. None for a plain program.
    command: str | None = None
    path: str | None = None
    launcher: Launcher | None = None
    product: str | None = None
    version: str | None = None

    @property
    def has_launcher(self) -> bool:
        return self.command is not None

    @property
    def words(self) -> list[str]:
        return self.with_prefix([])

    @property
    def programs(self) -> list[list[str]]:
        return [list(segment.program) for segment in self.segments]

    @property
    def environment(self) -> dict[str, str]:
        """What the launcher, or the plain program, starts with."""
        return wrappers.environment_after(self.leading)

    @property
    def hosts(self) -> list[str]:
        """The nodes that the line offers. The job may use only some of them."""
        return named_hosts(self._options, self._known)

    @property
    def ranks(self) -> int | None:
        """Known when every segment states its number."""
        if any(option.name in self._known.repeats_ranks for option in self._options):
            return None
        total = 0
        for segment in self.segments:
            count = _last_value(segment.options, self._known.ranks) or ""
            if not re.fullmatch(r"[1-9][0-9]{0,8}", count):
                return None
            total += int(count)
        return total

    @property
    def redirects_output(self) -> bool:
        """Whether the ranks' standard output may not come back through the launcher's."""
        patterns = self._known.redirects
        return any(
            option.name in patterns and re.search(patterns[option.name], " ".join(option.values))
            for option in self._options
        )

    def option_value(self, *names: str) -> str | None:
        """The value of the last of these options, in any spelling. Empty if it has none."""
        bare = [name.lstrip("-") for name in names]
        return _last_value(self._options, [self._known.synonyms.get(name, name) for name in bare])

    def with_prefix(self, prefix: list[str]) -> list[str]:
        return self.with_program(lambda program: [*prefix, *program])

    def with_program(self, make: Callable[[list[str]], list[str]]) -> list[str]:
        words = wrappers.wrapper_words(self.leading) + ([self.command] if self.command else [])
        if self.launcher and self.launcher.family == "mpirun_rsh":
            return words + mpirun_rsh.arguments(self.segments[0], make(self.programs[0]))
        for place, segment in enumerate(self.segments):
            if place:
                words.append(SEPARATOR)
            words += [word for option in segment.options for word in option.words]
            if segment.program or not self.shares_program:
                words += make(list(segment.program))
        return words

    def with_settings(self, settings: dict[str, str]) -> LaunchLine:
        """The line with these variables set for every rank, whatever it said of them before."""
        if not settings:
            return self
        launcher = self.launcher
        leading = wrappers.without_variables(self.leading, settings)
        own = forward_settings.for_launcher(settings, launcher)
        segments = [
            forward_settings.without_conflicts(segment, settings, launcher)
            for segment in self.segments
        ]
        segments = [container.with_settings_inside(segment, settings) for segment in segments]
        if self.has_launcher:
            segments = forward_settings.forwarded(segments, settings, launcher, self.environment)
        return replace(self, leading=wrappers.with_variables(leading, own), segments=segments)

    @property
    def shares_program(self) -> bool:
        """srun gives a segment without a program that of a later segment."""
        is_srun = self.launcher is not None and self.launcher.family == "srun"
        return is_srun and bool(self.segments[-1].program)

    @property
    def _options(self) -> list[Option]:
        return [option for segment in self.segments for option in segment.options]

    @property
    def _known(self) -> LauncherOptions:
        return self.launcher.options if self.launcher else LauncherOptions()


def _last_value(options: list[Option], names: list[str]) -> str | None:
    return next((" ".join(o.values) for o in reversed(options) if o.name in names), None)


def read_command_line(words: list[str], knowledge: Knowledge, needs_program: bool) -> LaunchLine:
    """Raises InputError, with what to do about it, when it is not sure."""
    leading, rest = wrappers.read_wrappers(words)
    if not rest or rest[0] == MARK:
        line = LaunchLine([Segment([], rest[1:])], leading)
    else:
        line = _read_command(leading, rest, identify.known_launchers(knowledge))
    if needs_program and not all(line.programs) and not line.shares_program:
        where = "a part of the command line" if any(line.programs) else "the command line"
        raise InputError(f"{where} names no program to run")
    return line


def _read_command(leading: list[Wrapper], words: list[str], known: list[Launcher]) -> LaunchLine:
    command, *arguments = words
    environment = wrappers.environment_after(leading)
    path = wrappers.find_command(command, environment)
    if path is None:
        problem = (
            "is not an executable file"
            if os.sep in command or os.path.exists(command)
            else "is not on the PATH"
        )
        is_log = os.path.isfile(command) and command.endswith((".log", ".out", ".err", ".txt"))
        raise InputError(f"{command!r} {problem}" + "; a log goes to: mpidoctor explain" * is_log)
    marked = MARK in arguments
    line = LaunchLine([], leading, command, path)
    if identify.may_be_launcher(path, arguments, known):
        try:
            found = identify.identify(path, environment, known)
        except InputError:
            if not marked:
                raise
        else:
            line = replace(
                line, launcher=found.launcher, product=found.product, version=found.version
            )
    elif not marked:
        _refuse_hidden_launcher(command, arguments, known)
        return LaunchLine([Segment([], words)], leading)
    segments = [read_segment(part, line.launcher) for part in _split(arguments, line.launcher)]
    if line.launcher:
        _refuse_hidden_program(segments, line.launcher)
    return replace(line, segments=segments)


def _split(arguments: list[str], launcher: Launcher | None) -> list[list[str]]:
    if launcher and launcher.family == "mpirun_rsh":
        return [arguments]
    parts: list[list[str]] = [[]]
    for place, word in enumerate(arguments):
        # To an unknown launcher a colon may be a plain word, unless marks stand on both sides.
        if word == SEPARATOR and (launcher or (MARK in parts[-1] and MARK in arguments[place:])):
            parts.append([])
        else:
            parts[-1].append(word)
    if len(parts) > 1 and not all(parts):
        raise InputError(f"the command line has nothing on one side of a {SEPARATOR!r}")
    return parts


def _refuse_hidden_launcher(command: str, arguments: list[str], known: list[Launcher]) -> None:
    if wrappers.is_wrapper(command):
        raise InputError(f"cannot read the options of {command}; {MARK_ADVICE}")
    for argument in arguments:
        # The first word of each, for `sh -c "mpirun ..."`.
        word = argument.partition(" ")[0]
        if identify.has_launcher_name(word, known):
            raise InputError(f"cannot tell whether {command} starts {word}; {MARK_ADVICE}")


def _refuse_hidden_program(segments: list[Segment], launcher: Launcher) -> None:
    for option in (option for segment in segments for option in segment.options):
        if option.name in launcher.options.hides_program:
            raise InputError(
                f"with {option.words[0]} the programs are named in a file; "
                f"give them on the command line, with {SEPARATOR!r} between them"
            )
