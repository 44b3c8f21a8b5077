"""Count what could not be read of one file, and tell it in a sentence or two."""

from __future__ import annotations


class Damage:
    def __init__(self, source: str) -> None:
        self._source = source
        self._lines = self._values = 0
        self._first_value = ""
        self._error: OSError | None = None

    def lose_file(self, error: OSError) -> None:
        self._error = error

    def lose_line(self) -> None:
        self._lines += 1

    def lose_value(self, path: str, reason: str) -> None:
        self._values += 1
        self._first_value = self._first_value or f"{path}: {reason}"

    def sentences(self) -> list[str]:
        """The entries for a record's `damage`; none if nothing was lost."""
        told = []
        if self._error:
            told.append(f"could not be read: {self._error.strerror}")
        if self._lines:
            told.append(f"has {self._lines} damaged line(s), which were left out")
        if self._values:
            told.append(
                f"has {self._values} bad value(s), which were left out. "
                f"The first is {self._first_value}"
            )
        return [f"{self._source} {words}." for words in told]
