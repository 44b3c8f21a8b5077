"""The node's files, below a root that tests can replace."""

from __future__ import annotations

import errno
import os
from typing import Any

Json = dict[str, Any]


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
        text = self.text(path, expected)
        return int(text) if text and text.lstrip("-").isdecimal() else None

    def names(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.path(path)))
        except OSError as error:
            self._failed(path, error, expected=False)
            return []

    def _failed(self, path: str, error: OSError, expected: bool) -> None:
        if expected or not isinstance(error, (FileNotFoundError, NotADirectoryError)):
            self.unreadable[path] = error.strerror or str(error)


def errno_name(number: int | None) -> str:
    return errno.errorcode.get(number or 0, "failed")
