"""A quick test that a block holds no literal, fitted to what this log usually prints.

A solver uses few words, so nearly every literal has a run of four letters that the log lacks. A
search for a few hundred such runs takes half the time of one for thousands of literals.
"""

from __future__ import annotations

import re
from collections import defaultdict

from mpidoctor.logs.literals import LiteralSearch

_RUNS = re.compile(rb"(?=([a-z_\x80-\xff]{4}))")
_WORD = re.compile(rb"[a-z_\x80-\xff]{4,}")
# With more, the sieve is no faster than the search itself.
_MOST_KEYS = 1500
# Making one takes about as long as searching this many.
BLOCKS_BEFORE_A_SIEVE = 64


class Sieve:
    def __init__(self, search: LiteralSearch, sample: bytes) -> None:
        self.search = search
        keys = keys_for(search.literals, runs_in(sample))
        self._keys = LiteralSearch(keys, search.familiar, is_kept=False) if keys else None
        self._blocks = self._stopped = 0

    def passes(self, block: bytes) -> bool:
        """True only if the search would find nothing. A sieve that stops most blocks gives up."""
        if self._keys is None or self._stopped > BLOCKS_BEFORE_A_SIEVE // 4 + self._blocks // 2:
            return False
        is_clear = self._keys.offsets(block, 1) == []
        self._blocks += 1
        self._stopped += not is_clear
        return is_clear


def runs_in(block: bytes) -> set[bytes]:
    return set(_RUNS.findall(b"\n".join(set(_WORD.findall(block.lower())))))


def keys_for(literals: list[bytes], usual: set[bytes]) -> list[bytes] | None:
    """Few texts of which every literal holds one, and which are not usual where that can be."""
    holders: dict[bytes, set[bytes]] = defaultdict(set)
    for literal in literals:
        for run in _RUNS.findall(literal):
            holders[run].add(literal)
    keys, left = [], set(literals)
    unusual = sorted(holders.keys() - usual, key=lambda run: (-len(holders[run]), run))
    # First the runs that stand for many literals, and last those that stand for one.
    for least in (40, 12, 4, 2, 1):
        for run in unusual:
            if len(holders[run]) >= least and len(left & holders[run]) >= least:
                keys.append(run)
                left -= holders[run]
    return keys + sorted(left) if len(keys) + len(left) <= _MOST_KEYS else None
