"""Tell which of thousands of phrases a text holds, with nothing to compile first."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

_GRAM = 4
# Up to here, a search for each phrase costs less than listing the text's runs of four bytes.
_SHORT_TEXT = 600


def squeezed(text: str) -> str:
    """Return text without case and white space, which mailers and terminals change."""
    return "".join(text.lower().split())


class PhraseIndex:
    """Phrases and texts are compared in their squeezed form."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self._phrases = squeezed("\0".join(phrases)).encode().split(b"\0") if phrases else []

    def found_in(self, squeezed_text: str) -> list[int]:
        """Return the positions, in the list of phrases, of those that occur."""
        text = squeezed_text.encode(errors="ignore")
        if len(text) <= _SHORT_TEXT:
            return [index for index, phrase in enumerate(self._phrases) if phrase in text]
        grams: set[int] = set()
        for shift in range(_GRAM):
            view = memoryview(text)[shift:]
            grams.update(view[: len(view) // _GRAM * _GRAM].cast("I"))
        return [
            index
            for index, (phrase, first, last) in enumerate(zip(self._phrases, *self._edges))
            if ((first in grams and last in grams) or len(phrase) < _GRAM) and phrase in text
        ]

    @cached_property
    def _edges(self) -> tuple[list[int], list[int]]:
        """The first and the last four bytes of each phrase, as numbers."""
        joined = b"".join((each[:_GRAM] + each[-_GRAM:]).ljust(2 * _GRAM) for each in self._phrases)
        numbers = memoryview(joined).cast("I")
        return list(numbers[::2]), list(numbers[1::2])
