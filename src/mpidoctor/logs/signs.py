"""Find, without studying a log, every line in which a study of it could find something."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import accumulate, count
from operator import add
from typing import NamedTuple

from mpidoctor.knowledge.schema import Knowledge, Signature, each
from mpidoctor.logs import commands, complaints, mail, paste
from mpidoctor.logs.match import Matcher
from mpidoctor.logs.phrases import squeezed
from mpidoctor.logs.prefilter import Prefilter, exactly, expression_of
from mpidoctor.logs.translations import spellings

# A shorter phrase would turn up by chance once the spaces are gone.
_LONG_PHRASE = 10
_SPACES = b" \t\r"
_ESCAPE = rb'\\[nu"]'
# Each part of a pattern that can pass a line's end, with its greatest length if it gives one.
_CROSSING = re.compile(r"(?:\\S\]|\\n[^()]*\))\{\d*,?(\d+)\}|(?:\\S\]|\\n[^()]*\))[*+]|\\n")
_WITHIN_A_LINE = re.compile(r"\[\^[^\]]*\\n[^\]]*\]")
_LINE_BYTES, _MESSAGE_BYTES = 100, 2000


class Signs(NamedTuple):
    """The lines, by index, that hold each kind of sign."""

    # The known phrases in a line, and how many bytes away their matches can begin and end.
    phrases: dict[int, list[int]]
    reach: dict[int, int]
    # A word of failure, an errno or a function's name.
    words: set[int]
    commands: set[int]
    complaints: set[int]
    markings: set[int]
    mail: set[int]
    escapes: set[int]


class SignSearch:
    def __init__(self, knowledge: Knowledge, matcher: Matcher) -> None:
        reach_of = dict.fromkeys(spellings(), 0)
        for signature in knowledge.signatures.values():
            for literal in each(signature.literal):
                reach_of[literal] = max(reach_of.get(literal, 0), _reach(signature))
        short = [text for text in reach_of if len(squeezed(text)) < _LONG_PHRASE]
        long = [text for text in reach_of if len(squeezed(text)) >= _LONG_PHRASE]
        self._reaches = [reach_of[text] for text in short + long]
        self._short_phrases = len(short)
        groups = {
            "phrases": [_loosely(text) for text in short],
            "words": [*_texts(*matcher.events.signs), *map(_loosely, matcher.call_names)],
            "commands": _texts(commands.MENTION),
            "complaints": _texts(complaints.WORDS),
            "markings": _texts(*paste.MARKINGS),
            "mail": _texts(*mail.SIGNS),
            "escapes": [_ESCAPE],
        }
        self._groups = [name for name, patterns in groups.items() for _ in patterns]
        self._as_written = Prefilter([x for each in groups.values() for x in each], "signs")
        self._squeezed = Prefilter(
            [exactly("".join(x.split()).encode()) for x in long], "signs-squeezed"
        )
        self.is_usable = self._as_written.is_usable and self._squeezed.is_usable

    def signs_in(self, text: bytes, line_ends: list[int]) -> Signs:
        """`line_ends` holds the offset after each line's newline."""
        lines: dict[str, set[int]] = {name: set() for name in Signs._fields[2:]}
        phrases = list(self._long_phrases(text))
        line_of = partial(bisect_left, line_ends)
        for index, ends in self._as_written.ends(text).items():
            if index < self._short_phrases:
                phrases += ((index, line_of(end)) for end in ends)
            else:
                lines[self._groups[index]].update(map(line_of, ends))
        by_line = defaultdict(list)
        for index, line in sorted(phrases):
            by_line[line].append(index)
        reach = {line: max(self._reaches[x] for x in found) for line, found in by_line.items()}
        return Signs(dict(by_line), reach, **lines)

    def _long_phrases(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Yield each with the line in which it ends. It may be wrapped or cut anywhere."""
        letters = text.translate(None, _SPACES)
        if found := self._squeezed.ends(letters.replace(b"\n", b"")):
            line_ends = list(accumulate(map(len, letters.split(b"\n"))))
            for index, ends in found.items():
                yield from ((self._short_phrases + index, bisect_left(line_ends, x)) for x in ends)


class SearchedLog:
    """A log's lines and their signs."""

    def __init__(self, text: bytes, search: SignSearch) -> None:
        self.text, self.lines = text, text.split(b"\n")
        self._lengths = list(map(len, self.lines))
        self.ends = list(map(add, accumulate(self._lengths), count(1)))  # With the newlines.
        self.signs = search.signs_in(text, self.ends)

    def line_at(self, offset: int) -> int:
        return min(bisect_right(self.ends, offset), len(self.lines) - 1)

    def start_of(self, line: int) -> int:
        return self.ends[line - 1] if line else 0

    @cached_property
    def shapes(self) -> list[bytes]:
        return self.text.translate(None, b"0123456789").split(b"\n")

    @cached_property
    def layout(self) -> paste.Layout:
        if b"\r" not in self.text and self.text.isascii():
            return paste.layout_of(self.lines, self._lengths)
        pieces = self.text.decode().replace("\r", "\n").split("\n")
        return paste.layout_of(pieces, list(map(len, pieces)))


def _reach(signature: Signature) -> int:
    """Return how many bytes of other lines its pattern can take in."""
    return sum(
        int(part[1]) if part[1] else _LINE_BYTES if part[0] == r"\n" else _MESSAGE_BYTES
        for part in _CROSSING.finditer(_WITHIN_A_LINE.sub(".", signature.pattern or ""))
    )


def _texts(*patterns: re.Pattern[str]) -> list[bytes]:
    # Other characters than ASCII are dealt with before a search.
    return [expression_of(pattern).replace(rb"|\u241b", b"") for pattern in patterns]


def _loosely(text: str) -> bytes:
    """Return an expression for the words, with any space between. One around them ends a word."""
    before = rb"\b" if re.match(r" \w", text) else b""
    after = rb"\b" if re.search(r"\w $", text) else b""
    return before + rb"\s*".join(map(exactly, text.encode().split())) + after
