"""Search a block for many literals at once."""

from __future__ import annotations

import re
from typing import Any

# Past this share of hits, looking at every line costs less than a callback for each.
_BYTES_PER_HIT_WHEN_DENSE = 1000
_RARE_LENGTH = 12
_WORD = re.compile(rb"[a-z0-9_]+")


class LiteralSearch:
    """Case is ignored. Uses hyperscan where it is installed and runs."""

    def __init__(self, literals: list[str]) -> None:
        self._literals = sorted({_steady_part(literal) for literal in literals})
        self._database = _compile(self._literals)
        self._by_keyword: dict[bytes, list[bytes]] = {}
        for literal in self._literals:
            keyword = max(_WORD.findall(literal), key=len, default=literal)
            self._by_keyword.setdefault(keyword[:4], []).append(literal)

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
        line = line.lower()
        pieces = {line[start : start + 4] for start in range(len(line))}
        pieces |= {piece[:size] for piece in pieces for size in (1, 2, 3)}
        return any(
            literal in line
            for keyword in pieces & self._by_keyword.keys()
            for literal in self._by_keyword[keyword]
        )


def _steady_part(literal: str) -> bytes:
    """The longest stretch that HTML escaping leaves alone, if that is long enough to be rare."""
    part = max(re.split(r"""[<>&'"]""", literal), key=len)
    return (part if len(part) >= _RARE_LENGTH else literal).lower().encode()


def _compile(literals: list[bytes]) -> Any:
    try:
        import hyperscan
    except ImportError:
        return None
    try:
        database = hyperscan.Database()
        database.compile(
            expressions=[b"".join(b"\\x%02x" % byte for byte in text) for text in literals],
            ids=list(range(len(literals))),
            flags=hyperscan.HS_FLAG_CASELESS,
        )
    except hyperscan.error:  # It needs SSSE3.
        return None
    return database
