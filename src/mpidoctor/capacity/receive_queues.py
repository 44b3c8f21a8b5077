"""btl_openib_receive_queues, read as Open MPI reads it (btl_openib_component.c, setup_qps)."""

from __future__ import annotations

import re
from typing import NamedTuple

from mpidoctor.errors import InputError

_FIELDS = {
    "P": ("size", "num", "low", "window", "reserve"),
    "S": ("size", "num", "low", "max_pending_sends", "initial", "limit"),
}
_FIELDS["X"] = _FIELDS["S"]


class Queue(NamedTuple):
    kind: str
    size: int
    num: int
    # Of P: buffers kept for credits.
    reserve: int = 0
    # Of S and X: sends in flight to each peer, and buffers posted at first.
    sends: int = 0
    initial: int = 0


class QueueError(InputError):
    """Shows the string, with the field at fault marked."""

    def __init__(self, text: str, start: int, length: int, problem: str) -> None:
        super().__init__(f"receive queues: {problem}")
        self._pointer = [f"  {text}", "  " + " " * start + "^" * max(length, 1)]

    def lines(self) -> list[str]:
        return [str(self), *self._pointer]


def parse_queues(text: str, has_srq_growth: bool, warnings: list[str]) -> list[Queue]:
    """`has_srq_growth`: from Open MPI 1.5, S and X take two more fields."""
    pieces = list(re.finditer(r"[^:]+", text))
    if not pieces:
        raise QueueError(text, 0, len(text), "no queue is given")
    queues = [
        _Reader(text, piece, place, has_srq_growth, warnings).queue()
        for place, piece in enumerate(pieces, 1)
    ]
    for queue, piece in zip(queues, pieces):
        if (queue.kind == "X") != (queues[0].kind == "X"):
            raise QueueError(text, piece.start(), 1, "X queues cannot be mixed with P or S")
    if [queue.size for queue in queues] != sorted(queue.size for queue in queues):
        warnings.append(
            "The queues are not in rising order, and Open MPI takes the last as the largest."
        )
    return queues


class _Reader:
    def __init__(
        self, text: str, piece: re.Match[str], place: int, has_srq_growth: bool, warnings: list[str]
    ) -> None:
        self._text, self._piece, self._place = text, piece, place
        self._has_srq_growth, self._warnings = has_srq_growth, warnings
        self._kind, *self._values = piece.group().split(",")

    def queue(self) -> Queue:
        if self._kind not in _FIELDS or not self._values:
            problem = f"queue {self._place} must begin with P, S or X and a comma"
            raise QueueError(self._text, self._piece.start(), len(self._kind), problem)
        most = len(_FIELDS[self._kind]) if self._kind == "P" or self._has_srq_growth else 4
        if not 2 <= len(self._values) <= most:
            problem = f"queue {self._place} needs 2 to {most} values, and has {len(self._values)}"
            raise QueueError(self._text, self._piece.start(), len(self._piece.group()), problem)
        size, num = self._field(0, 0), self._field(1, 256)
        self._require(size > 0, 0, "must be above 0")
        self._require(num > 0, 1, "must be above 0")
        low = self._field(2, num - num // 4)
        self._require(0 <= low < num, 2, f"is {low}, and must be below num ({num})")
        return self._per_peer(size, num, low) if self._kind == "P" else self._shared(size, num, low)

    def _per_peer(self, size: int, num: int, low: int) -> Queue:
        window = self._field(3, (num - low) * 2)
        self._require(window > 0, 3, "must be above 0")
        if num - low > window:
            self._warnings.append(
                f"Queue {self._place}: the window ({window}) is below num - low ({num - low}), "
                "which costs extra credit messages."
            )
        reserve = self._field(4, num * 2 // window)
        self._require(reserve >= 0, 4, "must not be negative")
        return Queue("P", size, num, reserve=reserve)

    def _shared(self, size: int, num: int, low: int) -> Queue:
        sends = self._field(3, low // 4)
        self._require(sends >= 0, 3, "must not be negative")
        initial = self._field(4, num // 4) if self._has_srq_growth else num
        self._require(0 <= initial <= num, 4, f"is {initial}, and must not exceed num ({num})")
        limit = self._field(5, (initial - initial // 4) // 4)
        self._require(limit <= num, 5, f"is {limit}, and must not exceed num ({num})")
        return Queue(self._kind, size, num, sends=sends, initial=max(initial, 1))

    def _field(self, index: int, default: int) -> int:
        text = self._values[index] if index < len(self._values) else ""
        if not text:
            return default or 1
        digits = re.match(r"\s*[-+]?[0-9]+", text)
        self._require(not digits or len(digits.group()) <= 10, index, "does not fit an int")
        number = int(digits.group()) if digits else 0
        if not digits or digits.end() < len(text):
            name = _FIELDS[self._kind][index]
            self._warnings.append(
                f"Queue {self._place}: Open MPI reads {name} '{text}' as {number}."
            )
        return number

    def _require(self, holds: bool, index: int, problem: str) -> None:
        if not holds:
            before = ",".join([self._kind, *self._values[:index]])
            value = "".join(self._values[index : index + 1])
            name = f"queue {self._place}, field {index + 1} ({_FIELDS[self._kind][index]})"
            start = self._piece.start() + len(before) + 1
            raise QueueError(self._text, start, len(value), f"{name} {problem}")
