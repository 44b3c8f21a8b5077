"""Find glibc's messages in other languages, and give their English wording."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from mpidoctor.logs.phrases import PhraseIndex, squeezed

DATA = Path(__file__).parent.parent / "knowledge" / "data" / "translations.json"
_MOST_LETTERS_LOST = 0.2
_SHORTEST_REMAINDER = 10
# One word, such as the French "Abandon", is a signal's name only where it stands apart.
_ALONE = r"(?= *(?:$|[().,:;'\"\]])| {2}| [./])"


class Translated(NamedTuple):
    start: int
    end: int
    english: str


class _Data(msgspec.Struct):
    translations: dict[str, list[str]]


@cache
def wordings() -> dict[str, str]:
    """Return the English for each translation."""
    table = msgspec.json.decode(DATA.read_bytes(), type=_Data).translations
    return {text: english for english, texts in table.items() for text in texts}


def compile_index() -> None:
    _index()[0].compile("translations")


def spellings() -> list[str]:
    """Return each translation, in every form that is looked for."""
    return [text for text, _ in _index()[1]]


@cache
def _index() -> tuple[PhraseIndex, list[tuple[str, str]]]:
    pairs = list(wordings().items())
    for text, english in wordings().items():
        # In a Latin-1 or Latin-2 locale the accented letters are no UTF-8, and are lost.
        rest = text.encode("ascii", "ignore").decode()
        if max(_SHORTEST_REMAINDER, (1 - _MOST_LETTERS_LOST) * len(text)) <= len(rest) < len(text):
            pairs.append((rest, english))
    return PhraseIndex([text for text, _ in pairs]), pairs


def translated_in(text: str) -> list[Translated]:
    """Return the translations in order. Of two that overlap, the first and longest counts."""
    index, pairs = _index()
    found = [
        Translated(*match.span(), pairs[place][1])
        for place in index.found_in(squeezed(text))
        for match in _pattern(pairs[place][0]).finditer(text)
    ]
    kept: list[Translated] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
    return kept


@cache
def _pattern(wording: str) -> re.Pattern[str]:
    words = wording.split()
    ending = _ALONE if len(words) == 1 else r"(?![^\W\d])"
    return re.compile(r"(?<![^\W\d])" + r"\s+".join(map(re.escape, words)) + ending, re.MULTILINE)
