"""The parts of a page that a match has explained, so that no looser reading is made of them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from mpidoctor.knowledge.events import SELF_EVIDENT
from mpidoctor.logs.events import ErrorLine
from mpidoctor.logs.paste import Page

VICINITY, _EXPLANATION_REACH = 200, 1500
_LOG_PREFIX = re.compile(r"\S*[:\[(_]|[^\n]{0,60}?\b(?-i:ERROR|WARN|[Ee]rror:|[Ff]atal)", re.I)
_RULE = "-" * 20


class Known:
    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        ordered = sorted(spans)
        self._starts = [start for start, _ in ordered]
        self._furthest = list(accumulate((end for _, end in ordered), max))

    def touches(self, start: int, end: int) -> bool:
        before = bisect_left(self._starts, end)
        return before > 0 and self._furthest[before - 1] > start

    def includes(self, page: Page, line: ErrorLine) -> bool:
        """Whether a line is the rest of a known message, or its explanation."""
        start, end = line.start, line.end
        if self.touches(start, end):
            return True
        if line.event.errno in SELF_EVIDENT:
            return False
        is_bare_errno = not (line.event.operations or line.event.objects)
        if is_bare_errno:
            return self.touches(max(page.message_span(start, end)[0], start - VICINITY), end)
        is_sentence = not line.event.errno and not _LOG_PREFIX.match(
            page.text, page.line_start(start)
        )
        rule = page.text.rfind(_RULE, max(0, start - _EXPLANATION_REACH), start)
        return is_sentence and self.touches(max(rule, start - _EXPLANATION_REACH), end)
