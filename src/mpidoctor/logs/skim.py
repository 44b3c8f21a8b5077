"""Read a flood: of each stretch, look only at the first line that holds each literal.

However many different lines a flood has, it holds few different literals. A message that it
would drown nearly always has one of its own, or another errno.
"""

from __future__ import annotations

from collections import Counter

from mpidoctor.knowledge.errnos import ERRNOS
from mpidoctor.logs.literals import FirstOccurrences
from mpidoctor.logs.study import CODE, Allowance, Study, merged, study_cost
from mpidoctor.record.log import Hit

_STRETCH_BYTES = 128 << 10
_LINE_REACH = 400
_BYTES_BEFORE, _BYTES_AFTER = 1 << 10, 3 << 10
_STUDIES_OF_A_KIND, _STUDIES_OF_A_LITERAL = 2, 12
_PATTERNS_TO_COST_ONE = 50
_FULL_ALLOWANCE = 3_000_000
# Kept for literals that have not been studied at all.
_RESERVE = 2_000_000

# The literals and codes in a line.
_Kind = frozenset[bytes]


class Skimmer:
    """The counts of the hits that it finds are lower bounds."""

    def __init__(self, literals: list[bytes], study: Study) -> None:
        errnos = [
            text.lower().encode()
            for name, (_, wordings) in ERRNOS.items()
            for text in (name, *wordings)
            if len(text) > 4
        ]
        self._search = FirstOccurrences(sorted({*literals, *errnos}))
        self._study = study
        self._allowance = Allowance(_FULL_ALLOWANCE)
        self._studies_of_kind: Counter[_Kind] = Counter()
        self._studies_of_literal: Counter[bytes] = Counter()
        self._hits: dict[_Kind, list[Hit]] = {}

    def read(self, block: bytes, first_line: int) -> None:
        self._allowance.earn(len(block))
        numbers = _LineNumbers(block, first_line)
        for start in range(0, len(block), _STRETCH_BYTES):
            if self._allowance.left <= 0:
                return
            stretch = block[start : start + _STRETCH_BYTES + _LINE_REACH]
            kinds, novel = {}, []
            for offset, literals in _by_line(stretch, self._search.offsets(stretch)).items():
                place = start + offset
                kinds[place] = self._kind(block, place)
                if self._take_turn(kinds[place], literals):
                    novel.append(place)
            for first, last in merged(_passage(block, place) for place in novel):
                by_line = self._study_passage(block[first:last], numbers.at(first))
                for place in [place for place in kinds if first <= place < last]:
                    kind = kinds.pop(place)
                    if hits := by_line.get(numbers.at(place)):
                        self._hits[kind] = hits
            for place, kind in kinds.items():
                for hit in self._hits.get(kind, []):
                    hit.count += 1
                    hit.last_line = max(hit.last_line, numbers.at(place))

    def _study_passage(self, text: bytes, first_line: int) -> dict[int, list[Hit]]:
        by_line = self._study(text, first_line)
        # Each literal in the text sends a pattern through all of it.
        searched_bytes = len(text) * len(self._search.offsets(text)) // _PATTERNS_TO_COST_ONE
        self._allowance.left -= study_cost(
            len(text) + searched_bytes, sum(map(len, by_line.values()))
        )
        return by_line

    def _kind(self, block: bytes, place: int) -> _Kind:
        line = block[place : place + 2 * _LINE_REACH].partition(b"\n")[0]
        return frozenset([*self._search.offsets(line), *CODE.findall(line)])

    def _take_turn(self, kind: _Kind, literals: list[bytes]) -> bool:
        """Return whether to study a line, which is the first in its stretch with these literals."""
        most = _STUDIES_OF_A_LITERAL if self._allowance.left > _RESERVE else 1
        rarest = min(self._studies_of_literal[literal] for literal in literals)
        if rarest >= most or self._studies_of_kind[kind] >= _STUDIES_OF_A_KIND:
            return False
        self._studies_of_kind[kind] += 1
        self._studies_of_literal.update(literals)
        return True


class _LineNumbers:
    """Counts from the place that was asked for last."""

    def __init__(self, block: bytes, first_line: int) -> None:
        self._block, self._place, self._number = block, 0, first_line

    def at(self, place: int) -> int:
        self._number += self._block.count(b"\n", self._place, place)
        self._number -= self._block.count(b"\n", place, self._place)
        self._place = place
        return self._number


def _by_line(text: bytes, offsets: dict[bytes, int]) -> dict[int, list[bytes]]:
    """Return the literals by where their line starts, or their part of a very long line."""
    lines: dict[int, list[bytes]] = {}
    for literal, offset in sorted(offsets.items(), key=lambda pair: (pair[1], pair[0])):
        earliest = max(0, offset - _LINE_REACH)
        start = text.rfind(b"\n", earliest, offset) + 1 or earliest
        lines.setdefault(start, []).append(literal)
    return lines


def _passage(block: bytes, place: int) -> tuple[int, int]:
    """Return the bounds of a line with its neighbours, in whole lines unless they are long."""
    first, last = max(0, place - _BYTES_BEFORE), min(len(block), place + _BYTES_AFTER)
    if first:
        first = block.find(b"\n", first, place) + 1 or first
    return first, block.rfind(b"\n", place + _BYTES_AFTER // 2, last) + 1 or last
