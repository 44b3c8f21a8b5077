"""Follow a LogReader as it goes through the logs."""

from __future__ import annotations

from collections.abc import Callable

from mpidoctor.knowledge.values import format_size


class Listener:
    """Sees the logs as they are read. This one does nothing."""

    def name_of(self, path: str) -> str:
        """What the evidence is to call a log that is about to be read."""
        return path

    def on_block(self, name: str, block: bytes) -> None:
        pass

    def on_passage(self, name: str, text: bytes, first_line: int, is_new: bool) -> None:
        """For text that holds something known. `is_new` when the verdict could depend on it."""


class Counting(Listener):
    """Tells how far the reading has come."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._bytes = say, 0

    def on_block(self, name: str, block: bytes) -> None:
        self._bytes += len(block)
        self._say(f"{format_size(self._bytes)} read, now in {name}")
