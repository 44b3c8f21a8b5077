"""Decode one watcher's rows into a Watch."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import get_args

from mpidoctor.probe.records.watch import AnyRow, End, Exit, Node, Sample
from mpidoctor.record.damage import Damage
from mpidoctor.record.decoding import LABEL_STAND_INS, UNDECODABLE, decode, with_losses
from mpidoctor.record.watch import Watch

# msgspec tells only its own structs apart by a tag. Ours comes first, so the search is short.
_TAG = re.compile(rb'"type"\s*:\s*"(\w+)"')
_ROW_TYPES: dict[bytes, type[AnyRow]] = {kind.tag().encode(): kind for kind in get_args(AnyRow)}
# Nothing can stand in for a pid: a row that loses it is about nobody.
_STAND_INS = {**LABEL_STAND_INS, "node": {}, "processes": [], "text": "", "time": 0, "seconds": 0}


def thinned(lines: Iterable[bytes], every: int) -> Iterator[bytes]:
    """Yield one in `every` samples, the other rows, and the last sample before each of those."""
    held: list[bytes] = []
    for number, line in enumerate(lines):
        if not line.startswith(b'{"type":"sample"'):
            yield from (*held, line)
            held = []
        elif number % every:
            held = [line]
        else:
            yield line
            held = []
    yield from held


class RowReader:
    """A row that has lost its `seconds` takes those of the row before it."""

    def __init__(self, source: str) -> None:
        self.watch = Watch()
        self.damage = Damage(source)
        self._stand_ins: dict[str, object] = dict(_STAND_INS)

    def add_line(self, text: bytes) -> None:
        """Add a row of the type that its tag names."""
        tag = _TAG.search(text)
        if tag and tag[1] in _ROW_TYPES:
            self.add(text, _ROW_TYPES[tag[1]])
        else:
            self.damage.lose_line()

    def add(self, text: bytes, kind: type[AnyRow]) -> None:
        try:
            row, lost = decode(text, kind, self._stand_ins)
        except UNDECODABLE:
            self.damage.lose_line()
            return
        if isinstance(row, Node):
            lost = {path.removeprefix("report."): reason for path, reason in lost.items()}
            row = Node(with_losses(row.report, lost))
        else:
            for path, reason in lost.items():
                self.damage.lose_value(f"{kind.tag()}.{path}", reason)
        if isinstance(row, (Sample, Exit, End)):
            self._stand_ins["seconds"] = row.seconds
        self.watch.add(row)
