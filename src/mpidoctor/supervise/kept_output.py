"""Keep a job's output in its record: all of it, or its head, its known messages and its tail."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Callable

from mpidoctor.logs.listener import Listener
from mpidoctor.logs.reader import LogReader
from mpidoctor.record.record import UNKNOWN_TIME
from mpidoctor.supervise.line_times import LineTimes

_HEAD_BYTES = _TAIL_BYTES = _EXCERPT_BYTES = 1 << 20
_BACKLOG_BYTES = 16 << 20
_LONGEST_LINE = 1 << 16


# Lines of output, and when they arrived.
_Block = tuple[bytes, float]


class _Stream:
    """Holds a stream's unfinished line back, so that lines of two streams never mix."""

    def __init__(self) -> None:
        self.unfinished = bytearray()
        self.last_arrival = UNKNOWN_TIME

    def whole_lines(self, text: bytes, arrived: float) -> bytes:
        """Return the lines that this text completes, or a piece of a very long one."""
        held = self.unfinished
        held.extend(text)
        if text:
            self.last_arrival = arrived
        end = len(held) if len(held) > _LONGEST_LINE else held.rfind(b"\n") + 1
        lines = bytes(held[:end])
        del held[:end]
        return lines


class KeptOutput(Listener):
    """Writes output.log, and queues the output for the log reader.

    A stream only queues, unless the backlog is full: then reading beats losing a message.
    """

    def __init__(self, path: Path, reader: LogReader) -> None:
        self._reader, self._name = reader, str(path)
        reader.listener = self
        self._is_cut = False
        self._file: int | None = None
        with contextlib.suppress(OSError):
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._lock = threading.Lock()
        # To be held by whoever looks at the reader's evidence while the job runs.
        self.reading = threading.Lock()
        self._streams: list[_Stream] = []
        self._queue: list[bytes] = []
        self._queued_bytes = self._total_bytes = self._excerpt_bytes = 0
        self._tail: deque[_Block] = deque()
        self._tail_bytes = self._left_out_bytes = 0
        # Complete after `close`.
        self.line_times = LineTimes()
        self._next_line = 1

    def open_stream(
        self, on_text: Callable[[bytes], None] = lambda _: None
    ) -> Callable[[bytes], None]:
        """Return the function that takes the text of one of the job's streams."""
        stream = _Stream()
        self._streams.append(stream)

        def listen(text: bytes) -> None:
            arrived = time.time()
            on_text(text)
            self._take(stream.whole_lines(text, arrived), arrived)
            if self._queued_bytes > _BACKLOG_BYTES:
                self.read_queued()

        return listen

    def add_file(self, path: str) -> None:
        """Add output that the job wrote elsewhere, as a batch job does."""
        stream = _Stream()
        self._streams.append(stream)
        with open(path, "rb") as file:
            while chunk := file.read(1 << 16):
                self._take(stream.whole_lines(chunk, UNKNOWN_TIME), UNKNOWN_TIME)
                self.read_queued()

    def read_queued(self) -> None:
        """Give the log reader what has come since the last call."""
        with self.reading:
            self._read_queue()

    def _read_queue(self) -> None:
        with self._lock:
            blocks, self._queue, self._queued_bytes = self._queue, [], 0
            self._is_cut = self._total_bytes > _HEAD_BYTES
        for start in range(0, len(blocks), 16):
            self._reader.read_more(self._name, b"".join(blocks[start : start + 16]))

    def on_passage(self, name: str, text: bytes, first_line: int, is_new: bool) -> None:
        if self._is_cut and self._excerpt_bytes < _EXCERPT_BYTES:
            self._excerpt_bytes += len(text)
            self._write([(b"[mpidoctor: an excerpt follows]\n" + text + b"\n", UNKNOWN_TIME)])

    def close(self) -> None:
        for stream in self._streams:
            if stream.unfinished:
                self._take(bytes(stream.unfinished) + b"\n", stream.last_arrival)
        if self._left_out_bytes:
            self.read_queued()
        if self._left_out_bytes or self._excerpt_bytes:
            note = f"[mpidoctor: {self._left_out_bytes:,} bytes left out; the end follows]\n"
            self._write([(note.encode(), UNKNOWN_TIME)])
        self._write(self._tail)
        if self._file is not None:
            os.close(self._file)

    def _take(self, lines: bytes, arrived: float) -> None:
        if not lines:
            return
        with self._lock:
            if self._total_bytes < _HEAD_BYTES:
                self._write([(lines, arrived)])
            else:
                self._tail.append((lines, arrived))
                self._tail_bytes += len(lines)
                while self._tail_bytes > _TAIL_BYTES:
                    dropped, _ = self._tail.popleft()
                    self._tail_bytes -= len(dropped)
                    self._left_out_bytes += len(dropped)
            self._total_bytes += len(lines)
            self._queue.append(lines)
            self._queued_bytes += len(lines)

    def _write(self, blocks: Sequence[_Block]) -> None:
        """Append to the file, and number the lines that reached it: a full disk loses some."""
        written = 0
        if self._file is not None:
            with contextlib.suppress(OSError):
                written = os.write(self._file, b"".join(text for text, _ in blocks))
        for text, arrived in blocks:
            if written <= 0:
                break
            self.line_times.add(self._next_line, arrived)
            self._next_line += text.count(b"\n", 0, written)
            written -= len(text)
