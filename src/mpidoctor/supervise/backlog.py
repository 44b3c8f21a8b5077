"""The copy of the job's output on its way from the relay to us. Adding to it never waits."""

from __future__ import annotations

import struct
import threading
import time
from collections import defaultdict, deque
from typing import IO, NamedTuple

# The stream number of the watchers' frames. The job's streams count from 0.
FRAMES = -1
MOST_BYTES = 64 << 20
_HEAD_BYTES = 1 << 20
_BEHIND_BYTES = 8 << 20
_BYTES_BESIDE_THE_TEXT = 256
_HEADER = struct.Struct("=bdQQ?I")


class Piece(NamedTuple):
    stream: int
    arrived: float
    # What the stream lost just before this text, and what repeats were taken out of it.
    gap_bytes: int
    repeat_bytes: int
    # Whether much more is waiting.
    is_behind: bool
    text: bytes


def write_piece(channel: IO[bytes], piece: Piece) -> None:
    channel.write(_HEADER.pack(*piece[:-1], len(piece.text)) + piece.text)
    channel.flush()


def take_pieces(received: bytearray) -> list[Piece]:
    """Return the complete pieces, and remove them from what was received."""
    pieces = []
    while len(received) >= _HEADER.size:
        stream, arrived, gap_bytes, repeat_bytes, is_behind, size = _HEADER.unpack_from(received)
        if len(received) < _HEADER.size + size:
            break
        text = bytes(received[_HEADER.size : _HEADER.size + size])
        del received[: _HEADER.size + size]
        pieces.append(Piece(stream, arrived, gap_bytes, repeat_bytes, is_behind, text))
    return pieces


class _Queue:
    """One stream's waiting texts, each with its turn, its time and the repeats taken out."""

    def __init__(self) -> None:
        self.texts: deque[tuple[int, float, int, bytes]] = deque()
        self.size_bytes = self.gap_bytes = 0


class Backlog:
    """When it is full, the stream with the most waiting loses its oldest text."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._changed = threading.Condition()
        # The start of the output, which is never lost.
        self._head: deque[Piece] = deque()
        self._queues: defaultdict[int, _Queue] = defaultdict(_Queue)
        self._added_bytes = self._waiting_bytes = 0
        self._is_closed = False

    def add(self, stream: int, text: bytes) -> None:
        with self._changed:
            if self._is_closed or not text:
                return
            if self._added_bytes < _HEAD_BYTES:
                self._head.append(Piece(stream, time.time(), 0, 0, False, text))
            else:
                self._queue(stream, text)
            self._added_bytes += len(text) + _BYTES_BESIDE_THE_TEXT
            self._changed.notify()

    def take(self) -> Piece | None:
        """Return the oldest piece, when there is one; None once it is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._head or self._waiting_bytes or self._is_closed)
            if self._head:
                return self._head.popleft()
            turns = {queue.texts[0][0]: key for key, queue in self._queues.items() if queue.texts}
            if not turns:
                return None
            stream = turns[min(turns)]
            queue = self._queues[stream]
            arrived, repeat_bytes, text = self._pop(queue)
            gap_bytes, queue.gap_bytes = queue.gap_bytes, 0
            is_behind = self._waiting_bytes > _BEHIND_BYTES
            return Piece(stream, arrived, gap_bytes, repeat_bytes, is_behind, text)

    def close(self) -> None:
        """Take no more. What is waiting stays."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _queue(self, stream: int, text: bytes) -> None:
        kept = _without_repeats(text) if self._waiting_bytes > _BEHIND_BYTES else text
        queue = self._queues[stream]
        queue.texts.append((self._added_bytes, time.time(), len(text) - len(kept), kept))
        queue.size_bytes += len(kept) + _BYTES_BESIDE_THE_TEXT
        self._waiting_bytes += len(kept) + _BYTES_BESIDE_THE_TEXT
        while self._waiting_bytes > self._most_bytes:
            fullest = max(self._queues.values(), key=lambda each: each.size_bytes)
            _, repeat_bytes, lost = self._pop(fullest)
            fullest.gap_bytes += repeat_bytes + len(lost)

    def _pop(self, queue: _Queue) -> tuple[float, int, bytes]:
        _, arrived, repeat_bytes, text = queue.texts.popleft()
        queue.size_bytes -= len(text) + _BYTES_BESIDE_THE_TEXT
        self._waiting_bytes -= len(text) + _BYTES_BESIDE_THE_TEXT
        return arrived, repeat_bytes, text


def _without_repeats(text: bytes) -> bytes:
    """Return a text that only repeats one line or byte with fewer repeats, and any other as it is.

    Such floods come faster than anything can read them.
    """
    first = text.find(b"\n")
    period = max(1, text.find(b"\n", first + 1) - first)
    is_periodic = text.startswith(memoryview(text)[period:])
    return text[: period + len(text) % period] if is_periodic else text
