"""Ask hyperscan where slow patterns may match, so that Python's engine looks only there."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mpidoctor.logs.databases import compiled

# A match is taken to begin in the line that holds the character so far before its end.
_REACH = 100


def exactly(text: bytes) -> bytes:
    """Return an expression for these bytes."""
    return b"\\x" + text.hex(" ").encode().replace(b" ", b"\\x")


def expression_of(pattern: re.Pattern[str]) -> bytes:
    """Return the pattern for a `Prefilter`, which ignores case unless it is told not to."""
    text = pattern.pattern.encode()
    return text if pattern.flags & re.IGNORECASE else b"(?-i:%s)" % text


class Prefilter:
    """Finds the end of every match in ASCII text, and a few more: lookarounds are lost."""

    def __init__(self, patterns: Sequence[bytes], name: str) -> None:
        source = b"\0".join(patterns)
        flags = ["MULTILINE", "PREFILTER"]
        self._database = compiled(lambda: list(enumerate(patterns)), flags, name, source)

    @property
    def is_usable(self) -> bool:
        return self._database is not None

    def ends(self, text: bytes) -> dict[int, list[int]]:
        """Return the offsets, by a pattern's position in the list."""
        found: dict[int, list[int]] = defaultdict(list)

        def on_match(index: int, _start: int, end: int, _flags: int, _context: object) -> None:
            found[index].append(end)

        self._database.scan(text, match_event_handler=on_match)
        return found


class Patterns:
    """Searches for several patterns. With a name for the cache it is prefiltered, where it can."""

    def __init__(self, patterns: list[re.Pattern[str]], name: str | None) -> None:
        self._patterns = patterns
        prefilter = Prefilter(list(map(expression_of, patterns)), name) if name else None
        self._prefilter = prefilter if prefilter and prefilter.is_usable else None

    def found_in(self, text: str) -> list[int]:
        """Return the positions, in the list, of the patterns that match."""
        return [index for index in sorted(self._ends(text)) if self._patterns[index].search(text)]

    def spans_in(self, text: str) -> list[tuple[int, int]]:
        """Return what `finditer` gives for each pattern."""
        places = self._ends(text).items()
        return [span for i, ends in places for span in _spans(self._patterns[i], text, ends)]

    def _ends(self, text: str) -> dict[int, list[int] | None]:
        if self._prefilter is None or not text.isascii():
            return dict.fromkeys(range(len(self._patterns)))
        return {index: sorted(each) for index, each in self._prefilter.ends(text.encode()).items()}


def _spans(
    pattern: re.Pattern[str], text: str, ends: list[int] | None
) -> Iterator[tuple[int, int]]:
    if ends is None:
        yield from (found.span() for found in pattern.finditer(text))
        return
    done = 0
    for end in ends:
        if end > done:
            start = text.rfind("\n", done, max(done, end - _REACH)) + 1
            found = pattern.search(text, max(done, start))
            if found is None:
                return
            yield found.span()
            done = found.end()
