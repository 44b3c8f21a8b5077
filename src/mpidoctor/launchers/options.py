"""Read a launcher's options by the table in its knowledge entry."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import Launcher

MARK = "{}"
MARK_ADVICE = "put {} just before the program, or at the end if there is none"


class Option(NamedTuple):
    words: list[str]
    # Empty for words that are only passed on.
    name: str = ""
    values: tuple[str, ...] = ()


class Segment(NamedTuple):
    """One program of a command line, with the options before it."""

    options: list[Option]
    program: list[str]

    def value_of(self, name: str) -> str | None:
        """Return the last value that the option with this name was given."""
        return last_value(self.options, [name])

    def with_options(self, added: list[Option]) -> Segment:
        """Add options after the last that we know, and so before any `--` or wrapper."""
        end = max((place for place, option in enumerate(self.options, 1) if option.name), default=0)
        return Segment(self.options[:end] + added + self.options[end:], self.program)


class UnknownOptionError(InputError):
    def __init__(self, word: str) -> None:
        super().__init__(f"cannot tell how many values the option {word} takes; {MARK_ADVICE}")


def last_value(options: list[Option], names: list[str]) -> str | None:
    return next((" ".join(o.values) for o in reversed(options) if o.name in names), None)


def read_options(
    words: list[str], launcher: Launcher | None, is_marked: bool = False
) -> tuple[list[Option], list[str]]:
    """Return the options that the words begin with, and the words after them."""
    options: list[Option] = []
    if launcher and words[:1] == [launcher.subcommand]:
        options, words = [Option(words[:1], words[0])], words[1:]
    while launcher and words and words[0].startswith("-"):
        if words[0] == "--":
            return [*options, Option(words[:1])], words[1:]
        try:
            bundled = launcher.bundles and not words[0].startswith("--")
            found = _read_bundle(words, launcher) if bundled else [_read_option(words, launcher)]
        except UnknownOptionError:
            if not is_marked:
                raise
            dashed = (i for i, word in enumerate(words) if i and word.startswith("-"))
            found = [Option(words[: next(dashed, len(words))])]
        options += found
        words = words[sum(len(option.words) for option in found) :]
    return options, words


def _read_option(words: list[str], launcher: Launcher) -> Option:
    known = launcher.options
    spelling, equals, attached = words[0].lstrip("-").partition("=")
    name = _full_name(spelling, launcher)
    if name is None or (equals and name in known.no_value):
        raise UnknownOptionError(words[0])
    given = [attached] if equals else []
    following = given + words[1:]
    if name in known.assignment:
        count = 1 if following and "=" in following[0] else 2
    elif name in known.two_values:
        count = 2
    elif name in known.four_values:
        count = 4
    else:
        count = 1 if name in known.one_value else len(given)
    if len(following) < count:
        raise InputError(f"the option {words[0]} lacks a value")
    return Option(words[: 1 + count - len(given)], name, tuple(following[:count]))


def _full_name(spelling: str, launcher: Launcher) -> str | None:
    known = launcher.options
    names = {name: name for name in known.names()} | known.synonyms
    if launcher.bundles:
        # Letters stand only after one dash; after two, a letter is an abbreviation.
        names = {short: name for short, name in names.items() if len(short) > 1}
    if spelling in names:
        return names[spelling]
    if not launcher.abbreviates or len(spelling) < 2:
        return None
    fitting = {name for whole, name in names.items() if whole.startswith(spelling)}
    return fitting.pop() if len(fitting) == 1 else None


def _read_bundle(words: list[str], launcher: Launcher) -> list[Option]:
    """Read letters as getopt reads `-lN2`. The last option holds the words of all."""
    known = launcher.options
    flags: list[Option] = []
    for end, letter in enumerate(words[0][1:], 2):
        name = known.synonyms.get(letter, letter)
        glued = words[0][end:]
        if name in known.no_value and glued:
            flags.append(Option([], name))
        elif name in known.one_value and not glued:
            if len(words) < 2:
                raise InputError(f"the option {words[0]} lacks a value")
            return [*flags, Option(words[:2], name, (words[1],))]
        elif name in known.no_value + known.one_value + known.optional_value:
            return [*flags, Option(words[:1], name, (glued,) if glued else ())]
        else:
            break
    raise UnknownOptionError(words[0])
