"""Give each password, key and token an alias, also where it stands a second time unmarked."""

from __future__ import annotations

import re
from collections.abc import Callable

from mpidoctor.probe.secret_names import kind_of_secret
from mpidoctor.probe.secret_rules import replaced, secret_spans
from mpidoctor.report.redaction.aliases import SECRET, Aliases

_SHORTEST_ELSEWHERE, _MOST_ELSEWHERE = 8, 200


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
        is_telling = len(value) >= _SHORTEST_ELSEWHERE and not self._is_word(value)
        if is_telling and len(self._values) < _MOST_ELSEWHERE:
            self._values.add(value)

    def hidden(self, text: str) -> str:
        text = replaced(text, secret_spans(text, self._is_word), self.alias)
        for value in sorted(filter(text.__contains__, self._values), key=lambda x: (-len(x), x)):
            text = text.replace(value, self.alias(value))
        return text

    def alias(self, value: str) -> str:
        return value if re.fullmatch(rf"{SECRET}\d+", value) else self._aliases.of(SECRET, value)
