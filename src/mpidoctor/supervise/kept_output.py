"""Keep a job's output in its record: all of it, or its head, its known messages and its tail."""

from __future__ import annotations

import contextlib
import os
import threading
from collections import deque
from pathlib import Path
from typing import Callable

from mpidoctor.logs.listener import Listener
from mpidoctor.logs.reader import LogReader

_HEAD_BYTES = _TAIL_BYTES = _EXCERPT_BYTES = 1 << 20
_BACKLOG_BYTES = 16 << 20
_LONGEST_LINE = 1 << 16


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
        self._partial_lines: list[bytearray] = []
        self._queue: list[bytes] = []
        self._queued_bytes = self._total_bytes = self._excerpt_bytes = 0
        self._tail: deque[bytes] = deque()
        self._tail_bytes = self._left_out_bytes = 0

    def open_stream(
        self, on_text: Callable[[bytes], None] = lambda _: None
    ) -> Callable[[bytes], None]:
        """Return the function that takes one stream's text. Lines of two streams never mix."""
        partial = bytearray()
        self._partial_lines.append(partial)

        def listen(text: bytes) -> None:
            on_text(text)
            partial.extend(text)
            end = len(partial) if len(partial) > _LONGEST_LINE else partial.rfind(b"\n") + 1
            lines = bytes(partial[:end])
            del partial[:end]
            self._take(lines)
            if self._queued_bytes > _BACKLOG_BYTES:
                self.read_queued()

        return listen

    def add_file(self, path: str) -> None:
        """Add output that the job wrote elsewhere, as a batch job does."""
        listen = self.open_stream()
        with open(path, "rb") as file:
            while chunk := file.read(1 << 16):
                listen(chunk)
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
            self._write(b"[mpidoctor: an excerpt follows]\n" + text + b"\n")

    def close(self) -> None:
        for partial in filter(None, self._partial_lines):
            self._take(bytes(partial) + b"\n")
        if self._left_out_bytes:
            self.read_queued()
        if self._left_out_bytes or self._excerpt_bytes:
            self._write(
                f"[mpidoctor: {self._left_out_bytes:,} bytes left out; the end follows]\n".encode()
            )
        self._write(b"".join(self._tail))
        if self._file is not None:
            os.close(self._file)

    def _take(self, lines: bytes) -> None:
        if not lines:
            return
        with self._lock:
            if self._total_bytes < _HEAD_BYTES:
                self._write(lines)
            else:
                self._tail.append(lines)
                self._tail_bytes += len(lines)
                while self._tail_bytes > _TAIL_BYTES:
                    dropped = len(self._tail.popleft())
                    self._tail_bytes -= dropped
                    self._left_out_bytes += dropped
            self._total_bytes += len(lines)
            self._queue.append(lines)
            self._queued_bytes += len(lines)

    def _write(self, text: bytes) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):
                os.write(self._file, text)
