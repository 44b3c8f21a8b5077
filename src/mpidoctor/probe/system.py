"""The node's files, below a root that tests can replace."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable

TYPE_CHECKING = False  # Importing typing would keep the ranks waiting for their watcher.
if TYPE_CHECKING:
    from typing import TypeVar

    _Part = TypeVar("_Part")
_MOST_DIGITS = 20


class System:
    """Reads give None on failure. `unreadable` keeps the reason, unless the file is just absent."""

    def __init__(self, root: str = "/") -> None:
        self._root = root.rstrip("/")
        self.unreadable: dict[str, str] = {}

    def path(self, path: str) -> str:
        return self._root + path

    def text(self, path: str, expected: bool = False) -> str | None:
        try:
            with open(self.path(path), encoding="utf-8", errors="replace") as file:
                return file.read().strip()
        except OSError as error:
            self._failed(path, error, expected)
            return None

    def number(self, path: str, expected: bool = False) -> int | None:
        """The number that a file holds; None also for a cgroup's "max"."""
        text = self.text(path, expected)
        if text is None or text == "max":
            return None
        number = parse_count(text)
        if number is None:
            self.note_unparsable(path)
        return number

    def names(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.path(path)))
        except OSError as error:
            self._failed(path, error, expected=False)
            return []

    def access(self, path: str) -> str:
        """The errno's name from opening a device's file, or "ok"."""
        # Only a real open meets the device cgroup and the security modules.
        try:
            os.close(os.open(self.path(path), os.O_RDWR | os.O_NONBLOCK))
        except OSError as error:
            return errno_name(error.errno)
        return "ok"

    def attempt(self, name: str, gather: Callable[[], _Part]) -> _Part | None:
        """What `gather` returns, or None if it raises: one odd part must not cost the report."""
        try:
            return gather()
        except Exception as error:
            self.unreadable[name] = f"{type(error).__name__}: {error}"
            return None

    def note_unparsable(self, what: str) -> None:
        self.unreadable[what] = "it is not in the expected form"

    def _failed(self, path: str, error: OSError, expected: bool) -> None:
        if expected or not isinstance(error, (FileNotFoundError, NotADirectoryError)):
            self.unreadable[path] = error.strerror or str(error)


def read_bytes(path: str) -> bytes:
    """A file of /proc; empty for a process that is gone, or not ours to read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def parse_count(word: str) -> int | None:
    """The number in a word of digits, or None for any other word."""
    return int(word) if word.isdecimal() and len(word) <= _MOST_DIGITS else None


def errno_name(number: int | None) -> str:
    return errno.errorcode.get(number or 0, "failed")
