"""Give each password, key and token an alias, also where it stands a second time unmarked."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property

from mpidoctor.probe.secret_names import kind_of_secret
from mpidoctor.probe.secret_rules import replaced, secret_spans
from mpidoctor.report.redaction.aliases import SECRET, Aliases
from mpidoctor.report.redaction.any_of import any_of

_SHORTEST_ELSEWHERE = 8


def names_a_secret(name: str) -> bool:
    return kind_of_secret(name) in ("password", "token")


class Secrets:
    def __init__(self, aliases: Aliases, is_word: Callable[[str], bool]) -> None:
        self._aliases, self._is_word = aliases, is_word
        # A value that was labelled once is hidden where it stands alone too.
        self._values: set[str] = set()

    def learn(self, text: str) -> None:
        for start, end in secret_spans(text, self._is_word):
            self.learn_value(text[start:end])

    def learn_value(self, value: str) -> None:
        if len(value) >= _SHORTEST_ELSEWHERE and not self._is_word(value):
            self._values.add(value)

    @cached_property
    def _learned(self) -> re.Pattern[str]:
        return re.compile(any_of(self._values))

    def hidden(self, text: str) -> str:
        text = replaced(text, secret_spans(text, self._is_word), self.alias)
        if not self._values:
            return text
        return replaced(text, [found.span() for found in self._learned.finditer(text)], self.alias)

    def alias(self, value: str) -> str:
        return value if re.fullmatch(rf"{SECRET}\d+", value) else self._aliases.of(SECRET, value)
