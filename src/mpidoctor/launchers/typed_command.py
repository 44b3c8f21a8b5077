"""Put a job's own command into advice. It may come from a log, so nothing is run or trusted."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import Launcher, Launchers
from mpidoctor.knowledge.settings import ULIMIT
from mpidoctor.launchers import wrappers
from mpidoctor.launchers.families import family_of, known_launchers
from mpidoctor.launchers.family import SEPARATOR
from mpidoctor.launchers.options import MARK, Option, Segment, read_options
from mpidoctor.probe.hiding import hidden_words
from mpidoctor.probe.secret_rules import HIDDEN
from mpidoctor.record.shell import join, quote

_LONGEST_LINE = 2000
_PROMPT = re.compile(r"\s*(?:[^'\"]{0,80}?[$%#>]|\++)\s+")
# Only a shell's syntax and words that stand for themselves; what a shell would expand is refused.
_TOKEN = re.compile(
    r"""\s*(?:(?P<operator>\d?>>?&?|&>|[<|;&#])"""
    r"""|(?P<word>(?:[\w@%+=:,./^-]|'[^']*'|"[^"$`\\]*")+))"""
)
_BEFORE_PROGRAM = re.compile(r"(?:(\S+) )?\.\.\. (.+) PROGRAM")
_WITH_OPTIONS = re.compile(r"(\S+) (.+) \.\.\.")


class TypedCommand(NamedTuple):
    leading: list[wrappers.Wrapper]
    command: str
    launcher: Launcher
    segment: Segment
    input_file: str | None
    # False for a bare mpirun, which can be anybody's.
    is_family_known: bool = True

    @property
    def text(self) -> str:
        return self._changed("", "", {})

    def filled_into(self, advice: str, settings: Mapping[str, str]) -> str:
        """Return the advice with this command in place of its dots, and after its exports."""
        name = family_of(self.launcher).command if self.is_family_known else ""
        lines, options, prefix = [], [], []
        for line in advice.splitlines():
            if (found := _BEFORE_PROGRAM.fullmatch(line)) and found[1] in (None, name):
                prefix.append(found[2])
            elif (found := _WITH_OPTIONS.fullmatch(line)) and found[1] == name:
                options.append(found[2])
            else:
                lines.append(line)
        if options or prefix or (settings and "..." not in advice):
            lines.append(self._changed(" ".join(options), " ".join(prefix), settings))
        return "\n".join(lines)

    def _changed(self, options: str, prefix: str, settings: Mapping[str, str]) -> str:
        """`options` and `prefix` are our own shell text. What they replace is left out."""
        family, known = family_of(self.launcher), self.launcher.options
        try:
            added = read_options(shlex.split(options), self.launcher, is_marked=True)[0]
        except (InputError, ValueError):
            added = []

        def subject(option: Option) -> str:
            return family.variable_set_by(option, known) or option.name

        replaced = {*settings, *map(subject, added)} - {""}
        kept = [option for option in self.segment.options if subject(option) not in replaced]
        segment = Segment(kept, wrappers.without_assignments(self.segment.program, settings))
        exported = {k: v for k, v in settings.items() if not k.startswith((ULIMIT, "SLURM_"))}
        if exported and family.belongs_to_scheduler:
            segment = family.forward(segment, exported, {})
        parts = [
            join(wrappers.wrapper_words(wrappers.without_variables(self.leading, replaced))),
            quote(self.command),
            options,
            join(word for option in segment.options for word in option.words),
            prefix,
            join(segment.program),
            f"< {quote(self.input_file)}" if self.input_file else "",
        ]
        return " ".join(filter(None, parts))


def read_typed_command(line: str, family: str | None, launchers: Launchers) -> TypedCommand | None:
    """Return the line taken apart, or None unless it is one plain command of that family."""
    if not 0 < len(line) <= _LONGEST_LINE or HIDDEN in line:
        return None
    known = [each for each in known_launchers(launchers) if family in (None, each.family)]
    line = re.sub(r"\s\\\s+", " ", line)
    prompt = _PROMPT.match(line)
    for text in (line, line[prompt.end() :]) if prompt else (line,):
        if command := _read(text.strip(), known):
            return command
    return None


def _read(text: str, known: list[Launcher]) -> TypedCommand | None:
    words, input_file = _plain_words(text)
    if hidden_words(words) != words or {SEPARATOR, MARK, "..."} & set(words):
        return None
    leading, rest = wrappers.read_wrappers(words)
    name = os.path.basename(rest[0]).partition(".")[0] if rest else ""
    readings = []
    for launcher in (each for each in known if name in each.names):
        try:
            segment = Segment(*read_options(rest[1:], launcher))
            segment = family_of(launcher).read_operands(segment, False)
        except InputError:
            continue
        # Of bundled letters, none can be left out alone.
        if segment.program and all(option.words for option in segment.options):
            readings.append(TypedCommand(leading, rest[0], launcher, segment, input_file))
    if len({tuple(each.segment.program) for each in readings}) != 1:
        return None
    return readings[-1]._replace(is_family_known=len({x.launcher.family for x in readings}) == 1)


def _plain_words(text: str) -> tuple[list[str], str | None]:
    """Return the first command's words and its input file; no words if they are in doubt."""
    words: list[str] = []
    input_file, operator, place = None, "", 0
    while place < len(text):
        if not (token := _TOKEN.match(text, place)):
            return [], None
        place = token.end()
        if token["operator"] in ("|", ";", "&", "#"):
            break
        if token["operator"]:
            if operator:
                return [], None
            operator = token["operator"]
            continue
        word = "".join(shlex.split(token["word"]))
        if operator == "<":
            input_file = word
        elif not operator:
            words.append(word)
        operator = ""
    return words, input_file
