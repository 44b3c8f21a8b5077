"""Keep a job's output in its record: all of it, or its head, its known messages and its tail."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from mpidoctor.logs.binary import without_binary
from mpidoctor.logs.listener import Listener
from mpidoctor.logs.reader import LogReader
from mpidoctor.record.record import UNKNOWN_TIME
from mpidoctor.supervise.line_times import LineTimes

_HEAD_BYTES = _TAIL_BYTES = _BATCH_BYTES = 1 << 20
# How full the excerpts may be for one that repeats a message, varies one, or brings a new one.
# So a flood leaves room for the error that comes after it.
_REPEAT_BYTES, _VARIANT_BYTES, _NEWS_BYTES = 256 << 10, 512 << 10, 1 << 20
# Each block of the tail takes memory beyond its text.
_TAIL_BLOCKS = 50_000
_LONGEST_LINE = 1 << 16
_LARGE_FILE_BYTES = 64 << 20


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
    """Writes output.log, and gives the output to the log reader in batches."""

    def __init__(self, path: Path, reader: LogReader) -> None:
        self._reader, self._name = reader, str(path)
        reader.listener = self
        self._is_cut = False
        self._file: int | None = None
        with contextlib.suppress(OSError):
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        # Set by a caller who is behind: the reader then skims, or is given nothing.
        self.is_hurried = self.is_out_of_time = False
        self._streams: defaultdict[object, _Stream] = defaultdict(_Stream)
        self._excerpted: set[tuple[object, ...]] = set()
        self._queue: list[bytes] = []
        self._queued_bytes = self._total_bytes = self._excerpt_bytes = 0
        self._tail: deque[_Block] = deque()
        self._tail_bytes = self._left_out_bytes = 0
        # Complete after `close`.
        self.line_times = LineTimes()
        self._next_line = 1

    def add(self, stream: int, text: bytes, arrived: float) -> None:
        """Add the next text of one of the job's streams."""
        self._take(self._streams[stream].whole_lines(text, arrived), arrived)

    def leave_out(self, stream: int, count: int) -> None:
        """Note that the stream goes on after a gap of so many bytes."""
        self._end_line(self._streams[stream])
        self._left_out_bytes += count

    def leave_out_repeats(self, count: int) -> None:
        """Note that so many bytes of repeats were taken out, which cuts no line."""
        self._left_out_bytes += count

    def add_file(self, path: str) -> None:
        """Add output that the job wrote elsewhere, as a batch job does."""
        self.is_hurried, self.is_out_of_time = os.path.getsize(path) > _LARGE_FILE_BYTES, False
        stream = self._streams[path]
        with open(path, "rb") as file:
            while chunk := file.read(1 << 16):
                self._take(stream.whole_lines(chunk, UNKNOWN_TIME), UNKNOWN_TIME)

    def read_queued(self) -> None:
        """Give the log reader what has come since the last call."""
        batch, self._queue, self._queued_bytes = b"".join(self._queue), [], 0
        self._is_cut = self._total_bytes > _HEAD_BYTES
        if batch and not self.is_out_of_time:
            self._reader.read_more(self._name, batch, self.is_hurried)

    def on_passage(self, name: str, text: bytes, first_line: int, is_new: bool) -> None:
        room = _REPEAT_BYTES
        if is_new:
            kinds = {(hit.signature, hit.call, hit.errno) for hit in self._reader.evidence.hits}
            room = _VARIANT_BYTES if kinds <= self._excerpted else _NEWS_BYTES
            self._excerpted.update(kinds)
        if self._is_cut and self._excerpt_bytes < room:
            self._excerpt_bytes += len(text)
            self._write([(b"[mpidoctor: an excerpt follows]\n" + text + b"\n", UNKNOWN_TIME)])

    def close(self) -> None:
        for stream in self._streams.values():
            self._end_line(stream)
        if self._left_out_bytes:
            self.read_queued()
        if self._left_out_bytes or self._excerpt_bytes:
            note = f"[mpidoctor: {self._left_out_bytes:,} bytes left out; the end follows]\n"
            self._write([(note.encode(), UNKNOWN_TIME)])
        self._write(self._tail)
        if self._file is not None:
            os.close(self._file)

    def _end_line(self, stream: _Stream) -> None:
        if stream.unfinished:
            self._take(stream.whole_lines(b"\n", stream.last_arrival), stream.last_arrival)

    def _take(self, lines: bytes, arrived: float) -> None:
        if not lines:
            return
        if self._total_bytes < _HEAD_BYTES:
            self._write([(lines, arrived)])
        else:
            self._tail.append((lines, arrived))
            self._tail_bytes += len(lines)
            while self._tail_bytes > _TAIL_BYTES or len(self._tail) > _TAIL_BLOCKS:
                dropped, _ = self._tail.popleft()
                self._tail_bytes -= len(dropped)
                self._left_out_bytes += len(dropped)
        self._total_bytes += len(lines)
        self._queue.append(lines)
        self._queued_bytes += len(lines)
        if self._queued_bytes >= _BATCH_BYTES:
            self.read_queued()

    def _write(self, blocks: Sequence[_Block]) -> None:
        """Append to the file, and number the lines that reached it: a full disk loses some."""
        blocks = [(without_binary(text), arrived) for text, arrived in blocks]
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
