"""Where a text holds a password, key or token. Records and reports share these rules.

A pattern is compiled only once a line has one of its hints, so most jobs start without any.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

from .secret_forms import BLOCKS, LABELS, RULES, Label
from .secret_names import NAME_HINTS, is_secret, kind_of_secret, stands_for_another

Span = tuple[int, int]

# What stands in a record for a secret.
HIDDEN = "(hidden)"

_DIGITS_AS_ZEROS = str.maketrans("123456789", "000000000")


def secret_spans(text: str, is_word: Callable[[str], bool] = lambda _: False) -> list[Span]:
    """Return the places of the secrets, in order. `is_word` knows more values that are none."""
    joined = text.replace("\\\n", "  ")
    # Most lines of a long output differ only in their digits, so each shape is searched once.
    shapes = joined.translate(_DIGITS_AS_ZEROS).split("\n")
    distinct = list(set(shapes))
    ends = list(accumulate(len(shape) + 1 for shape in distinct))
    found_in_shapes = _spans_in(_Lines("\n".join(distinct)), lambda _: False)
    suspects = {distinct[bisect_right(ends, start)] for start, _ in found_in_shapes}
    spans, offset = [], 0
    for shape in shapes if suspects else ():
        if shape in suspects:
            line = _Lines(joined[offset : offset + len(shape)])
            spans += [(offset + start, offset + end) for start, end in _spans_in(line, is_word)]
        offset += len(shape) + 1
    spans += _spans_of_blocks(text)
    return merged([span for span in spans if not text.startswith(HIDDEN, span[0])])


def _spans_of_blocks(text: str) -> Iterator[Span]:
    for rule in (rule for rule in BLOCKS if rule.hints in text):
        for found in re.finditer(rule.pattern, text, re.MULTILINE):
            start, end = found.span(found.lastindex or 0)
            if "name" not in found.re.groupindex or is_secret(found["name"], text[start:end]):
                yield start, end


def _spans_in(lines: _Lines, is_word: Callable[[str], bool]) -> Iterator[Span]:
    for label in (label for label in LABELS if label.mark in lines.text):
        yield from _labelled(label, lines, is_word)
    for rule in RULES:
        for start, end in map(_value_span, lines.matches(rule.pattern, rule.hints)):
            if not stands_for_another(lines.text[start:end]):
                yield start, end


def _labelled(label: Label, lines: _Lines, is_word: Callable[[str], bool]) -> Iterator[Span]:
    text, done = lines.text, 0
    for found in lines.matches(label.pattern, NAME_HINTS):
        if found.start() < done or not kind_of_secret(found[1]):
            continue
        if value := re.compile(label.value).match(text, found.end()):
            start, end = _value_span(value)
            is_prose = found[0].rstrip().endswith(":") and text[start - 1] not in "\"'"
            if is_secret(found[1], text[start:end], is_prose, is_word):
                yield start, end
                done = end


def merged(spans: list[Span]) -> list[Span]:
    """Return the spans in order, with those that overlap made one."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start < apart[-1][1]:
            apart[-1] = apart[-1][0], max(end, apart[-1][1])
        else:
            apart.append((start, end))
    return apart


def replaced(text: str, spans: list[Span], stand_in: Callable[[str], str]) -> str:
    """Return the text with a stand-in for each span. Later lines keep their numbers."""
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], stand_in(text[start:end]), "\n" * text.count("\n", start, end)]
        done = end
    return "".join(parts) + text[done:]


def _value_span(found: re.Match[str]) -> Span:
    """Return the place of a match's value, without the punctuation that follows a bare one."""
    start, end = found.span(found.lastindex or 0)
    if found.string[start - 1] in "\"'" or found.string[end : end + 1] in ("@", "<"):
        return start, end
    return start, start + len(found.string[start:end].rstrip(",;.)}]"))


class _Lines:
    """Searches only the lines of a text that hold a hint."""

    def __init__(self, text: str) -> None:
        self.text = text
        # One byte a character, so that places in it are places in the text.
        self._lowered = text.encode("ascii", "replace").lower()

    def matches(self, pattern: str, hints: str) -> Iterator[re.Match[str]]:
        """Yield the matches in the order of the text."""
        present = [hint for hint in hints.encode().split() if hint in self._lowered]
        if present:
            compiled = re.compile(pattern, re.MULTILINE)
            for start, end in sorted({line for hint in present for line in self._with(hint)}):
                yield from compiled.finditer(self.text, start, end)

    def _with(self, hint: bytes) -> Iterator[Span]:
        lowered, end = self._lowered, 0
        while (place := lowered.find(hint, end)) >= 0:
            end = lowered.find(b"\n", place) + 1 or len(lowered)
            yield lowered.rfind(b"\n", 0, place) + 1, end
