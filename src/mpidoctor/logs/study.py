"""What the readers of a large log share: the close study of a passage, and what it may cost."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Callable

from mpidoctor.record.log import Hit

# Studies a text whose first line has this number, and gives the folded hits by line number.
Study = Callable[[bytes, int], dict[int, list[Hit]]]

# The numbers that change what a message means.
CODE = re.compile(
    rb"(?:\b(?:errno|signal|code|status|ret|err|of)[ =:(-]{1,4}|: -)\d{1,3}(?!\.?\d)\D?",
    re.IGNORECASE,
)
_COST_OF_A_PASSAGE, _COST_OF_A_MESSAGE = 8000, 500
_BYTES_TO_EARN_ONE = 128


class Allowance:
    """How much may still be studied. Not in seconds, so that every machine gives one verdict."""

    def __init__(self, full: int) -> None:
        self.left = self._full = full

    def earn(self, read_bytes: int) -> None:
        self.left = min(self._full, self.left + read_bytes // _BYTES_TO_EARN_ONE)


def study_cost(text_bytes: int, messages: int) -> int:
    """Return the cost in units of which a million take about a second."""
    return _COST_OF_A_PASSAGE + text_bytes + _COST_OF_A_MESSAGE * messages


def merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return ascending spans with those that touch joined."""
    joined: list[tuple[int, int]] = []
    for start, stop in spans:
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        else:
            joined.append((start, stop))
    return joined
