"""Search a block for many literals at once."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

# Past this share of hits, looking at every line costs less than a callback for each.
_BYTES_PER_HIT_WHEN_DENSE = 1000
_RARE_LENGTH = 12


class LiteralSearch:
    """Case is ignored. Uses hyperscan where it is installed and runs."""

    def __init__(self, literals: list[str]) -> None:
        self._literals = sorted({_steady_part(literal) for literal in literals})
        self._database = _compile(self._literals)

    @property
    def literals(self) -> list[bytes]:
        return self._literals

    def offsets(self, block: bytes) -> list[int] | None:
        """Where literals end; None when there are too many to list, or without hyperscan."""
        if self._database is None:
            return None
        import hyperscan

        ends: list[int] = []
        most = len(block) // _BYTES_PER_HIT_WHEN_DENSE + 100

        def on_match(_id: int, _start: int, end: int, _flags: int, _context: object) -> bool:
            ends.append(end - 1)
            return len(ends) > most

        try:
            self._database.scan(block, match_event_handler=on_match)
        except hyperscan.ScanTerminated:
            return None
        return ends

    def occurs_in(self, line: bytes) -> bool:
        if self._database is not None:
            return self.offsets(line) != []
        return bool(self._without_hyperscan.offsets(line))

    @cached_property
    def _without_hyperscan(self) -> FirstOccurrences:
        return FirstOccurrences(self._literals)


class FirstOccurrences:
    """Finds where each literal first stands, at a cost that its repeats do not raise."""

    def __init__(self, literals: list[bytes]) -> None:
        self._literals = literals
        self._database = _compile(literals, once=True)
        self._short = [literal for literal in literals if len(literal) < 4]
        self._by_start: dict[int, list[tuple[int, bytes]]] = {}
        for literal in set(literals).difference(self._short):
            start, end = memoryview(literal[:4] + literal[-4:]).cast("I")
            self._by_start.setdefault(start, []).append((end, literal))
        self._edges = {end for ends in self._by_start.values() for end, _ in ends}
        self._edges.update(self._by_start)

    def offsets(self, text: bytes) -> dict[bytes, int]:
        """Return the start of each literal that occurs. Case is ignored."""
        if self._database is None:
            text = text.lower()
            starts = {literal: text.find(literal) for literal in self._candidates(text)}
            return {literal: start for literal, start in starts.items() if start >= 0}
        found = {}

        def on_match(index: int, _start: int, end: int, _flags: int, _context: object) -> None:
            found[self._literals[index]] = end - len(self._literals[index])

        self._database.scan(text, match_event_handler=on_match)
        return found

    def _candidates(self, text: bytes) -> list[bytes]:
        """Return the literals whose first and last four bytes are both in the text."""
        edges: set[int] = set()
        for shift in range(4):
            view = memoryview(text)[shift:]
            edges |= self._edges.intersection(view[: len(view) // 4 * 4].cast("I"))
        return self._short + [
            literal
            for start in edges
            for end, literal in self._by_start.get(start, [])
            if end in edges
        ]


def _steady_part(literal: str) -> bytes:
    """The longest stretch that HTML escaping leaves alone, if that is long enough to be rare."""
    part = max(re.split(r"""[<>&'"]""", literal), key=len)
    return (part if len(part) >= _RARE_LENGTH else literal).lower().encode()


def _compile(literals: list[bytes], once: bool = False) -> Any:
    try:
        import hyperscan
    except ImportError:
        return None
    try:
        database = hyperscan.Database()
        database.compile(
            expressions=[b"".join(b"\\x%02x" % byte for byte in text) for text in literals],
            ids=list(range(len(literals))),
            flags=hyperscan.HS_FLAG_CASELESS | (hyperscan.HS_FLAG_SINGLEMATCH if once else 0),
        )
    except hyperscan.error:  # It needs SSSE3.
        return None
    return database
