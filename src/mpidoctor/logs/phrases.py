"""Tell which of thousands of phrases a text holds, with nothing to compile first."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache

from mpidoctor.logs.prefilter import Prefilter, exactly

_GRAM = 4
# For this much text in all, a search for each phrase costs less than sorting the phrases first.
_SHORT_TEXT = 600
# A longer text may be a flood, in which hyperscan would report every repeat.
_LONG_TEXT = 64 << 10


def squeezed(text: str) -> str:
    """Return text without case and white space, which mailers and terminals change."""
    return "".join(text.lower().split())


# Several indexes are asked about one page in turn.
@lru_cache(1)
def _grams(text: bytes) -> set[int]:
    grams: set[int] = set()
    for shift in range(_GRAM):
        view = memoryview(text)[shift:]
        grams.update(view[: len(view) // _GRAM * _GRAM].cast("I"))
    return grams


class PhraseIndex:
    """Phrases and texts are compared in their squeezed form."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self._phrases = squeezed("\0".join(phrases)).encode().split(b"\0") if phrases else []
        self._searched_bytes = 0
        self._search: Prefilter | None = None

    def compile(self, name: str) -> None:
        """Make it quicker for a process that asks thousands of times, where hyperscan runs."""
        search = Prefilter(list(map(exactly, self._phrases)), name)
        self._search = search if search.is_usable else None

    def found_in(self, squeezed_text: str) -> list[int]:
        """Return the positions, in the list of phrases, of those that occur."""
        text, phrases = squeezed_text.encode(errors="ignore"), self._phrases
        if self._search and len(text) <= _LONG_TEXT:
            return sorted(self._search.ends(text))
        self._searched_bytes += len(text)
        if self._searched_bytes <= _SHORT_TEXT:
            return [index for index, phrase in enumerate(phrases) if phrase in text]
        grams = _grams(text)
        by_start, short = self._by_edges
        likely = [
            index
            for start in by_start.keys() & grams
            for end, index in by_start[start]
            if end in grams
        ]
        return sorted(index for index in likely + short if phrases[index] in text)

    @cached_property
    def _by_edges(self) -> tuple[dict[int, list[tuple[int, int]]], list[int]]:
        """Each phrase's last four bytes and position by its first four; and the shorter phrases."""
        joined = b"".join((each[:_GRAM] + each[-_GRAM:]).ljust(2 * _GRAM) for each in self._phrases)
        numbers = memoryview(joined).cast("I")
        by_start: dict[int, list[tuple[int, int]]] = {}
        for index, (start, end) in enumerate(zip(numbers[::2], numbers[1::2])):
            by_start.setdefault(start, []).append((end, index))
        return by_start, [index for index, each in enumerate(self._phrases) if len(each) < _GRAM]
