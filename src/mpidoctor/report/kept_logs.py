"""Keep what a report needs of logs of any size, with every line under its own number."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable

from msgspec import Struct

from mpidoctor.logs.listener import Counting
from mpidoctor.logs.paste import TERMINAL_CODE

_END_BYTES = 1 << 20
# Of all logs together: their two ends, repeats of known messages, and first occurrences.
_ALL_ENDS_BYTES, _REPEATS_BYTES, _NEWS_BYTES = 8 << 20, 2 << 20, 16 << 20
_LONGEST_NAME = 80


class Span(Struct, frozen=True):
    first_line: int
    text: str


class KeptLog(Struct, frozen=True):
    name: str
    spans: list[Span]

    def lines(self) -> dict[int, str]:
        return {
            number: line
            for span in self.spans
            for number, line in enumerate(span.text.removesuffix("\n").split("\n"), span.first_line)
        }

    def text(self) -> str:
        parts, following = [], 1
        for span in self.spans:
            if span.first_line > following:
                parts.append(f"[mpidoctor: lines {following}-{span.first_line - 1} left out]\n")
            parts.append(span.text)
            following = span.first_line + span.text.count("\n")
        return "".join(parts)


class _Cutting:
    """One log on its way through."""

    def __init__(self, end_bytes: int) -> None:
        self.end_bytes = end_bytes
        self._head = b""
        self._tail: deque[bytes] = deque()
        self._next_line = 1
        self.size_bytes = 0
        self.passages: list[tuple[int, bytes]] = []

    def add(self, block: bytes) -> None:
        self.size_bytes += len(block)
        self._next_line += block.count(b"\n")
        room = self.end_bytes - len(self._head)
        self._head += block[:room]
        if rest := block[room:]:
            self._tail.append(rest[max(0, len(rest) - self.end_bytes) :])
        while self._tail and sum(map(len, self._tail)) - len(self._tail[0]) >= self.end_bytes:
            self._tail.popleft()

    def finished(self, name: str) -> KeptLog:
        tail = b"".join(self._tail)
        if len(self._head) + len(tail) == self.size_bytes:
            return KeptLog(name, [Span(1, _text_of(self._head + tail))])
        # Whole lines only: half a name would get past the redaction.
        tail = tail.partition(b"\n")[2]
        ends = [(1, self._head.rpartition(b"\n")[0]), (self._next_line - tail.count(b"\n"), tail)]
        lines = {
            number: line
            for first, text in (*self.passages, *ends)
            if text
            for number, line in enumerate(text.removesuffix(b"\n").split(b"\n"), first)
        }
        runs: list[tuple[int, list[bytes]]] = []
        for number in sorted(lines):
            if number - 1 not in lines:
                runs.append((number, []))
            runs[-1][1].append(lines[number] + b"\n")
        spans = [Span(first, _text_of(b"".join(run))) for first, run in runs]
        return KeptLog(name, spans)


def _text_of(content: bytes) -> str:
    return TERMINAL_CODE.sub("", content.decode(errors="ignore").replace("\0", ""))


class LogKeeper(Counting):
    """Small logs stay whole. Of large ones, both ends and the known messages are kept."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__(say)
        self._names: set[str] = set()
        self._logs: list[KeptLog] = []
        self._current: tuple[str, _Cutting] | None = None
        self._ends_left, self._repeats_left = _ALL_ENDS_BYTES, _REPEATS_BYTES
        self._news_left = _NEWS_BYTES

    def name_of(self, path: str) -> str:
        """The file's own name, which tells less than its path and is safe in an archive."""
        self._finish_current()
        base = os.path.basename(path).strip("<>.")[-_LONGEST_NAME:] or "log"
        name = f"{len(self._names) + 1}-{base}" if base in self._names else base
        while name in self._names:
            name = f"0{name}"
        self._names.add(name)
        self._current = name, _Cutting(max(0, min(_END_BYTES, self._ends_left // 4)))
        return name

    def on_block(self, name: str, block: bytes) -> None:
        super().on_block(name, block)
        if self._current:
            self._current[1].add(block)

    def on_passage(self, name: str, text: bytes, first_line: int, is_new: bool) -> None:
        if self._current and len(text) <= (self._news_left if is_new else self._repeats_left):
            self._current[1].passages.append((first_line, text))
            if is_new:
                self._news_left -= len(text)
            else:
                self._repeats_left -= len(text)

    def logs(self) -> list[KeptLog]:
        self._finish_current()
        return self._logs

    def _finish_current(self) -> None:
        if self._current and self._current[1].size_bytes:
            name, cutting = self._current
            self._logs.append(cutting.finished(name))
            self._ends_left -= min(cutting.size_bytes, 2 * cutting.end_bytes)
        self._current = None
