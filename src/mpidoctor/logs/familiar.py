"""Learn in which surroundings a literal means nothing, so that the search can pass over it.

A solver may print "failed steps: 0" a million times. Each would cost a look at its line.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

_REACH = 24
_MOST_OF_A_LITERAL = 48
_ONE_DIGIT = bytes.maketrans(b"123456789", b"000000000")
# Beyond a number or the start of a path, lines of one kind differ.
_STEADY = re.compile(rb"[^0/\n]*.?", re.DOTALL)


class Surroundings(NamedTuple):
    """Both sides are read outwards from the literal, in lower case, with 0 for any digit."""

    literal: bytes
    before: bytes
    after: bytes


def surroundings_in(line: bytes, literals: Iterable[bytes]) -> Iterator[Surroundings]:
    text = b"\n" + line.lower() + b"\n"
    for literal in literals:
        for found in re.finditer(re.escape(literal), text):
            before = text[max(0, found.start() - _REACH) : found.start()][::-1]
            after = text[found.end() : found.end() + _REACH]
            yield Surroundings(literal, _steady(before), _steady(after))


def _steady(side: bytes) -> bytes:
    found = _STEADY.match(side.translate(_ONE_DIGIT))
    return found[0] if found else b""


def expressions(literals: list[bytes], familiar: Collection[Surroundings]) -> list[list[bytes]]:
    """Return, for each literal, expressions that match it except in familiar surroundings."""
    by_literal = defaultdict(list)
    for each in sorted(familiar):
        by_literal[each.literal].append(each)
    found = []
    for literal in literals:
        text = b"\\x" + literal.hex(" ").encode().replace(b" ", b"\\x")
        if known := by_literal[literal][:_MOST_OF_A_LITERAL]:
            before = _other_than({each.before for each in known}, is_leftwards=True)
            found.append([before + text, text + _other_than({each.after for each in known})])
        else:
            found.append([text])
    return found


def _other_than(sides: set[bytes], is_leftwards: bool = False) -> bytes:
    """Return an expression for text that departs from all of these. Hyperscan has no lookaround."""
    rests = defaultdict(set)
    for side in sorted(sides):
        rests[b"0-9" if side[:1] == b"0" else b"\\x%02x" % side[0]].add(side[1:])
    options = [b"[^%s]" % b"".join(rests)]
    for character, rest in rests.items():
        if b"" not in rest:
            further = _other_than(rest, is_leftwards)
            options.append(further + character if is_leftwards else character + further)
    return b"(?:%s)" % b"|".join(options)
