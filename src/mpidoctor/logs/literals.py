"""Search a block for many literals at once."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection
from functools import cache, cached_property
from typing import Any

from mpidoctor.logs.databases import compiled
from mpidoctor.logs.familiar import Surroundings, expressions

# Past this share of hits, looking at every line costs less than a callback for each.
_BYTES_PER_HIT_WHEN_DENSE = 1000
_RARE_LENGTH = 12
_UNSTEADY = re.compile(r"""[<>&'"]|[^\0-\x7f]""")


class LiteralSearch:
    """Case is ignored. Uses hyperscan where it is installed and runs. Threads may share one."""

    def __init__(
        self, literals: list[bytes], familiar: Collection[Surroundings] = (), is_kept: bool = True
    ) -> None:
        """`is_kept` is false for literals of one log, which are not worth a place in the cache."""
        self.literals, self.familiar = literals, frozenset(familiar)
        self._database = _compile(literals, familiar=familiar, is_kept=is_kept and not familiar)
        self._of_thread = threading.local()

    @property
    def is_fast(self) -> bool:
        return self._database is not None

    def offsets(self, block: bytes, most: int | None = None) -> list[int] | None:
        """Where literals end; None when there are too many to list, or without hyperscan."""
        found = self._scan(block, most or len(block) // _BYTES_PER_HIT_WHEN_DENSE + 100)
        return None if found is None else [end - 1 for _, end in found]

    def found_in(self, line: bytes) -> set[bytes]:
        found = self._scan(b"\n" + line + b"\n", len(line) + 100)
        if found is None:
            return set(self._first_occurrences.offsets(line))
        return {self.literals[index] for index, _ in found}

    def _scan(self, text: bytes, most: int) -> list[tuple[int, int]] | None:
        if self._database is None:
            return None
        import hyperscan

        if not hasattr(self._of_thread, "scratch"):
            self._of_thread.scratch = hyperscan.Scratch(self._database)
        found: list[tuple[int, int]] = []

        def on_match(index: int, _start: int, end: int, _flags: int, _context: object) -> bool:
            found.append((index, end))
            return len(found) > most

        try:
            self._database.scan(text, match_event_handler=on_match, scratch=self._of_thread.scratch)
        except hyperscan.ScanTerminated:
            return None
        return found

    @cached_property
    def _first_occurrences(self) -> FirstOccurrences:
        return FirstOccurrences(self.literals)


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


def steady_parts(literals: list[str]) -> list[bytes]:
    """Return of each the longest stretch that no escaping or encoding changes, if that is rare."""
    # Only ASCII is searched without regard to case.
    return sorted({_steady_part(literal).encode().lower() for literal in literals})


@cache
def _steady_part(literal: str) -> str:
    part: str = max(_UNSTEADY.split(literal), key=len)
    return part if len(part) >= _RARE_LENGTH else literal


def _compile(
    literals: list[bytes],
    once: bool = False,
    familiar: Collection[Surroundings] = (),
    is_kept: bool = True,
) -> Any:
    def rows() -> list[tuple[int, bytes]]:
        texts = expressions(literals, familiar)
        return [(index, text) for index, each in enumerate(texts) for text in each]

    name = f"literals-{'once' if once else 'all'}" if is_kept else None
    return compiled(rows, ["SINGLEMATCH"] if once else [], name, b"\0".join(literals))
