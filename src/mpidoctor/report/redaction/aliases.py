"""Hand out aliases, and remember what each stands for."""

from __future__ import annotations

from collections import Counter

SECRET = "token"


class Aliases:
    def __init__(self, taken: set[str]) -> None:
        """`taken` holds the real names, which no alias may look like."""
        self._taken = taken
        self._given: dict[str, tuple[str, str, str]] = {}
        self._counts: Counter[str] = Counter()

    def of(self, kind: str, original: str, key: str | None = None, form: str = "") -> str:
        """Spellings with one `key` share an alias. `form` is a format for its number."""
        key = key or original
        while key not in self._given:
            self._counts[kind] += 1
            alias = (form or kind + "{}").format(self._counts[kind])
            if alias not in self._taken:
                self._given[key] = (alias, kind, original)
        return self._given[key][0]

    def originals(self) -> dict[str, str]:
        """By alias. A secret's owner knows it, and it should not lie about in one more file."""
        return {alias: name for alias, kind, name in self._given.values() if kind != SECRET}
