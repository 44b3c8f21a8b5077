"""Read a launcher's command line, and write it again with changes."""

from __future__ import annotations

import contextlib
import os
import re
from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import Launcher, LauncherOptions, Launchers
from mpidoctor.launchers import container, identify, wrappers
from mpidoctor.launchers.families import family_of, known_launchers
from mpidoctor.launchers.family import SEPARATOR, Family, ProgramMaker
from mpidoctor.launchers.marks import has_mark
from mpidoctor.launchers.options import MARK, MARK_ADVICE, Option, Segment, last_value, read_options
from mpidoctor.launchers.wrappers import Wrapper


class LaunchLine(NamedTuple):
    segments: list[Segment]
    leading: list[Wrapper] = []
    # The launcher as it was typed, and where it was found. None for a plain program.
    command: str | None = None
    path: str | None = None
    launcher: Launcher | None = None
    product: str | None = None
    version: str | None = None

    @property
    def family(self) -> Family:
        return family_of(self.launcher)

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
        return self.family.hosts(self._options, self._known)

    @property
    def ranks(self) -> int | None:
        """The number of ranks, if every segment states its own."""
        if any(option.name in self._known.repeats_ranks for option in self._options):
            return None
        total = 0
        for segment in self.segments:
            count = last_value(segment.options, self._known.ranks) or ""
            if not re.fullmatch(r"[1-9][0-9]{0,8}", count):
                return None
            total += int(count)
        return total

    @property
    def nodes(self) -> str | None:
        """The number of nodes as the line states it, which may be a range."""
        return self.option_value(self.family.nodes_option) if self.family.nodes_option else None

    @property
    def redirects_output(self) -> bool:
        """Whether the ranks' standard output may not come back through the launcher's."""
        patterns = self._known.redirects
        return any(
            option.name in patterns and re.search(patterns[option.name], " ".join(option.values))
            for option in self._options
        )

    def option_value(self, *names: str) -> str | None:
        """Return the value of the last of these options, in any spelling; empty if it has none."""
        bare = [name.lstrip("-") for name in names]
        return last_value(self._options, [self._known.synonyms.get(name, name) for name in bare])

    def with_prefix(self, prefix: list[str]) -> list[str]:
        """Return the line's words with the prefix in front of each rank's program."""
        return self.with_program(lambda program: [*prefix, *program])

    def with_program(self, make: ProgramMaker) -> list[str]:
        """Return the line's words with each program replaced by `make(program)`."""
        words = wrappers.wrapper_words(self.leading) + ([self.command] if self.command else [])
        return words + self.family.write_arguments(self.segments, make)

    def with_settings(self, settings: dict[str, str]) -> LaunchLine:
        """Return the line with these variables set for every rank, whatever it said of them."""
        if not settings:
            return self
        family = self.family
        leading = wrappers.without_variables(self.leading, settings)
        leading = wrappers.with_variables(leading, family.launcher_settings(settings))
        segments = [self._without_conflicts(segment, settings) for segment in self.segments]
        segments = [container.with_settings_inside(segment, settings) for segment in segments]
        if self.has_launcher:
            options = (option for segment in segments for option in segment.options)
            names = filter(None, map(self._variable_set_by, options))
            variables = dict.fromkeys(names, "") | self.environment
            segments = [family.forward(segment, settings, variables) for segment in segments]
        return self._replace(leading=leading, segments=segments)

    def _without_conflicts(self, segment: Segment, settings: dict[str, str]) -> Segment:
        options = [each for each in segment.options if self._variable_set_by(each) not in settings]
        return Segment(options, wrappers.without_assignments(segment.program, settings))

    def _variable_set_by(self, option: Option) -> str | None:
        return self.family.variable_set_by(option, self._known)

    @property
    def _options(self) -> list[Option]:
        return [option for segment in self.segments for option in segment.options]

    @property
    def _known(self) -> LauncherOptions:
        return self.launcher.options if self.launcher else LauncherOptions()


def read_command_line(words: list[str], launchers: Launchers, needs_program: bool) -> LaunchLine:
    """Return the line taken apart. Raise InputError, with what to do, rather than guess."""
    leading, rest = wrappers.read_wrappers(words)
    if not rest or rest[0] == MARK:
        line = LaunchLine([Segment([], rest[1:])], leading)
    else:
        line = _read_command(leading, rest, known_launchers(launchers), needs_program)
    if needs_program and not all(line.programs) and not line.family.shares_program(line.segments):
        where = "a part of the command line" if any(line.programs) else "the command line"
        raise InputError(f"{where} names no program to run")
    return line


def _read_command(
    leading: list[Wrapper], words: list[str], known: list[Launcher], needs_program: bool
) -> LaunchLine:
    command, *arguments = words
    environment = wrappers.environment_after(leading)
    path = wrappers.find_command(command, environment)
    if path is None:
        raise InputError(_why_not_found(command))
    is_marked = MARK in arguments
    line = LaunchLine([], leading, command, path)
    if identify.may_be_launcher(path, arguments, known):
        try:
            found = identify.identify(path, environment, known)
        except InputError:
            if not is_marked:
                raise
        else:
            line = line._replace(
                launcher=found.launcher, product=found.product, version=found.version
            )
    elif not has_mark(words, needs_program):
        _refuse_hidden_launcher(command, arguments, known)
        return LaunchLine([Segment([], words)], leading)
    parts = line.family.split_segments(arguments)
    segments = [_read_segment(part, line.launcher, needs_program) for part in parts]
    if line.launcher:
        _refuse_hidden_program(segments, line.launcher)
    return line._replace(segments=segments)


def _why_not_found(command: str) -> str:
    is_path = os.sep in command or os.path.exists(command)
    problem = "is not an executable file" if is_path else "is not on the PATH"
    if os.path.isfile(command) and command.endswith((".log", ".out", ".err", ".txt")):
        problem += "; a log goes to: mpidoctor explain"
    return f"{command!r} {problem}"


def _read_segment(words: list[str], launcher: Launcher | None, needs_program: bool) -> Segment:
    is_marked = MARK in words
    if is_marked and launcher:
        with contextlib.suppress(InputError):
            plain = family_of(launcher).read_operands(
                Segment(*read_options(words, launcher)), False
            )
            if MARK in plain.program and not has_mark(plain.program, needs_program):
                return plain
    # Only the first mark counts, so that a program can be given `{}` as an argument.
    place = words.index(MARK) if is_marked else len(words)
    options, rest = read_options(words[:place], launcher, is_marked)
    segment = family_of(launcher).read_operands(Segment(options, rest), is_marked)
    if is_marked:
        return Segment([*segment.options, Option(segment.program)], words[place + 1 :])
    return segment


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
