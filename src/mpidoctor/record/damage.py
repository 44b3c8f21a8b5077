"""Count what could not be read of one file, and tell it in a sentence or two."""

from __future__ import annotations


class Damage:
    def __init__(self, source: str) -> None:
        self._source = source
        self.lines = self._values = 0
        self._first_value = ""
        self._error: OSError | None = None
        self._obstacle = ""

    def lose_file(self, error: OSError) -> None:
        self._error = error

    def lose_rest(self, obstacle: str) -> None:
        self._obstacle = obstacle

    def lose_line(self) -> None:
        self.lines += 1

    def lose_value(self, path: str, reason: str) -> None:
        self._values += 1
        self._first_value = self._first_value or f"{path}: {reason}"

    def sentences(self) -> list[str]:
        """The entries for a record's `damage`; none if nothing was lost."""
        told = []
        if self._error:
            told.append(f"could not be read: {self._error.strerror}")
        if self.lines:
            told.append(f"has {self.lines} damaged line(s), which were left out")
        if self._obstacle:
            told.append(f"has {self._obstacle}, and was read no further")
        if self._values:
            told.append(
                f"has {self._values} bad value(s), which were left out. "
                f"The first is {self._first_value}"
            )
        return [f"{self._source} {words}." for words in told]
