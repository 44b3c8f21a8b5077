"""Passwords, keys and tokens: by their shape, or by the label before them."""

from __future__ import annotations

import re
from collections.abc import Callable

from mpidoctor.report.redaction.aliases import SECRET, Aliases

_NAME = (
    r"[\w-]*(?:(?i:token|secret|passw(?:or)?d|passphrase|(?:api|access|private)[_-]?key|credential"
    r"|cookie|jwt|precondition_transports)[\w-]*|_(?:KEY|PASS|AUTH))"
)
_VALUE = r"""(?:(?<=")[^"\n]{4,200}(?=")|(?<=')[^'\n]{4,200}(?=')|(?!\(hidden\))[^\s"',;&]{4,})"""
_LABELLED = re.compile(
    rf"""(?:(?<![\w-]){_NAME}["']?(?: ?= ?|: ?)|(?<!\S)(?:--|-g?env |setenv ){_NAME} (?!-)"""
    rf"""|\bBearer |Authorization: Basic )["']?(?!Bearer |Basic )({_VALUE})"""
    r"|://[^/\s:@]*:([^\s/@]+)@"
)
_SHAPED = re.compile(
    r"(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|\bhf_[A-Za-z0-9]{20,}"
    r"|\bsk-[\w-]{20,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*"
    r"|AAAA[BCE][\w+/]{60,}=*|MUNGE:[\w+/=]{20,}:)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\s\S]{0,8000}?-----END [A-Z ]*KEY-----|[\w+/=\s]*)"
)
_HINT = re.compile(r"(?i)token|secret|pass|key|cred|cookie|jwt|precond|auth|bearer|@")
_SHORTEST_ELSEWHERE = 8


def names_a_secret(name: str) -> bool:
    return re.fullmatch(_NAME, name) is not None


class Secrets:
    def __init__(self, aliases: Aliases, is_word: Callable[[str], bool]) -> None:
        self._aliases, self._is_word = aliases, is_word
        # A value that was labelled once is hidden where it stands alone too.
        self._values: set[str] = set()

    def learn(self, text: str) -> None:
        for line in filter(_HINT.search, text.split("\n")):
            for found in _LABELLED.finditer(line):
                self.learn_value(found[1] or found[2])

    def learn_value(self, value: str) -> None:
        if len(value) >= _SHORTEST_ELSEWHERE and not self._is_word(value):
            self._values.add(value)

    def hidden(self, text: str) -> str:
        # The lines of a private key stay, so that those after it keep their numbers.
        text = _SHAPED.sub(lambda found: self.alias(found[0]) + "\n" * found[0].count("\n"), text)
        lines = text.split("\n")
        text = "\n".join(_LABELLED.sub(self._labelled, x) if _HINT.search(x) else x for x in lines)
        for value in sorted(filter(text.__contains__, self._values), key=len, reverse=True):
            text = text.replace(value, self.alias(value))
        return text

    def alias(self, value: str) -> str:
        return value if re.fullmatch(rf"{SECRET}\d+", value) else self._aliases.of(SECRET, value)

    def _labelled(self, found: re.Match[str]) -> str:
        group = 1 if found[1] else 2
        start, end = (place - found.start() for place in found.span(group))
        # "Munge credential: expired" tells no secret.
        if found[0][:start].endswith(": ") and self._is_word(found[group]):
            return found[0]
        return found[0][:start] + self.alias(found[group]) + found[0][end:]
