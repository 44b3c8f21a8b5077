"""Split one segment of a launcher's arguments into its options and its program."""

from __future__ import annotations

import re
from dataclasses import dataclass

from mpidoctor.errors import InputError
from mpidoctor.knowledge.schema import Launcher

MARK = "{}"
MARK_ADVICE = "put {} just before the program, or at the end if there is none"
# The names under which mpirun_rsh's words without a dash are kept among its options.
HOST_WORDS = "(hosts)"
SETTING_WORD = "(setting)"
HOST_NAME = re.compile(r"\w[\w.@-]*")


@dataclass(frozen=True)
class Option:
    words: list[str]
    # Empty for words that are only passed on.
    name: str = ""
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Segment:
    options: list[Option]
    program: list[str]


class UnknownOptionError(InputError):
    def __init__(self, word: str) -> None:
        super().__init__(f"cannot tell how many values the option {word} takes; {MARK_ADVICE}")


def read_segment(words: list[str], launcher: Launcher | None) -> Segment:
    """Only the first mark counts, so that a program can be given `{}` as an argument."""
    marked = MARK in words
    place = words.index(MARK) if marked else len(words)
    options, rest = read_options(words[:place], launcher, marked)
    if launcher and launcher.family == "mpirun_rsh":
        options, rest = _with_bare_words(options, rest, marked)
    if marked:
        return Segment([*options, Option(rest)], words[place + 1 :])
    return Segment(options, rest)


def host_word_count(options: list[Option]) -> int:
    """mpirun_rsh takes a host for each rank, unless an option says where the ranks go."""
    values = {option.name: "".join(option.values) for option in options}
    if values.keys() & {"hostfile", "ppn", "config"}:
        return 0
    if not re.fullmatch(r"[0-9]{1,9}", values.get("np", "")):
        raise InputError("mpirun_rsh needs the number of ranks, as in -np 4")
    return int(values["np"])


def _with_bare_words(
    options: list[Option], words: list[str], marked: bool
) -> tuple[list[Option], list[str]]:
    """mpirun_rsh's hosts, and then its NAME=VALUE words."""
    options = [option for option in options if option.words != ["--"]]
    if unknown := next((option for option in options if not option.name), None):
        raise InputError(f"cannot tell whether hosts follow mpirun_rsh's option {unknown.words[0]}")
    count = host_word_count(options)
    # With fewer words it looks for a scheduler's nodes, or for ~/.mpirun_hosts.
    if 0 < count <= len(words) and "=" not in words[0]:
        hosts = words[:count]
        are_names = all(map(HOST_NAME.fullmatch, hosts))
        if are_names and (marked or words[count:]):
            options, words = (
                [*options, Option(hosts, HOST_WORDS, (",".join(hosts),))],
                words[count:],
            )
        elif are_names:
            raise InputError(
                f"cannot tell whether {words[0]} is a host or a program; {MARK_ADVICE}"
            )
        elif words[count:] and not marked:
            raise InputError(
                f"mpirun_rsh would take {' '.join(hosts)} for its {count} host(s); "
                "name a host for each rank, or give -hostfile"
            )
    while words and "=" in words[0]:
        options, words = [*options, Option(words[:1], SETTING_WORD, (words[0],))], words[1:]
    return options, words


def read_options(
    words: list[str], launcher: Launcher | None, marked: bool = False
) -> tuple[list[Option], list[str]]:
    """The options that the words begin with, and the words after them."""
    options: list[Option] = []
    while launcher and words and words[0].startswith("-"):
        if words[0] == "--":
            return [*options, Option(words[:1])], words[1:]
        try:
            bundled = launcher.bundles and not words[0].startswith("--")
            found = _bundle(words, launcher) if bundled else [_whole_word(words, launcher)]
        except UnknownOptionError:
            if not marked:
                raise
            dashed = (i for i, word in enumerate(words) if i and word.startswith("-"))
            found = [Option(words[: next(dashed, len(words))])]
        options += found
        words = words[sum(len(option.words) for option in found) :]
    return options, words


def _whole_word(words: list[str], launcher: Launcher) -> Option:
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


def _bundle(words: list[str], launcher: Launcher) -> list[Option]:
    """As getopt reads `-lN2`. The last option holds the words of all."""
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
