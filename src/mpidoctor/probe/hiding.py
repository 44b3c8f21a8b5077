"""Take the secrets out of what goes into a record: texts, commands and environments."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from .secret_names import is_secret
from .secret_rules import HIDDEN, Span, merged, replaced, secret_spans

# The word after one of these is code, in which a space ends a value.
_BEFORE_CODE = r"-[a-z]{0,3}c|--wrap|--command|eval"
# What may stand in a word before a value that fills the rest of it.
_BEFORE_VALUE = r"(?:[\w.-]+=(?:\S*,[\w.-]+=|[\w.-]+[=:])?|-[a-zA-Z]|[\w.-]+:)?"
_WITHOUT_SHELL_SYNTAX = str.maketrans(dict.fromkeys(" \t\r\n\"'\\;|&.)}]", "_"))


def hidden_text(text: str, known: Collection[str] = ()) -> str:
    """Return the text without its secrets. The `known` ones go even where nothing marks them."""
    return _hidden(text, secret_spans(text), known)


def hidden_words(words: list[str], known: Collection[str] = ()) -> list[str]:
    """Return a command without its secrets, word for word."""
    spans = _spans_by_word(words)
    known = {*known, *_telling(_values_at(words, spans))}
    return [_hidden(word, own, known) for word, own in zip(words, spans)]


def named_secrets(environment: Mapping[str, str]) -> set[str]:
    """Return the values of the variables whose names mark them as secret."""
    return _telling(value for name, value in environment.items() if is_secret(name, value))


def known_secrets(words: list[str], environment: Mapping[str, str]) -> set[str]:
    """Return the secrets of a command and its environment that can be told in another text."""
    values = list(environment.values())
    inside = _values_at(values, [secret_spans(value) for value in values])
    return named_secrets(environment) | _telling(inside + _values_at(words, _spans_by_word(words)))


def _telling(values: Iterable[str]) -> set[str]:
    """Return those that are unlikely to be also a word or a number of a message."""
    return {x for x in values if len(x) >= (8 if x.isalpha() or x.isdecimal() else 6)}


def _values_at(texts: list[str], spans: list[list[Span]]) -> list[str]:
    return [text[start:end] for text, own in zip(texts, spans) for start, end in own]


def _hidden(text: str, spans: list[Span], known: Collection[str]) -> str:
    for value in filter(text.__contains__, known):
        spans = spans + [found.span() for found in re.finditer(re.escape(value), text)]
    return replaced(text, merged(spans), lambda _: HIDDEN)


def _spans_by_word(words: list[str]) -> list[list[Span]]:
    """Return each word's secrets: those inside it, and those that the words before it mark."""
    line = " ".join(map(_as_one_word, words))
    in_line, offset, found = secret_spans(line), 0, []
    for option, before, word in zip(["", "", *words], ["", *words], words):
        spans = secret_spans(word)
        # As in -genv NAME VALUE, under any launcher's spelling. Only -x takes a name alone.
        is_name = before.isidentifier() and before.isupper() and option != "-x"
        if is_name and not word.startswith("-") and is_secret(before, word):
            spans.append((0, len(word)))
        for start, end in in_line:
            if offset <= start < offset + len(word) and _is_value(before, word, start - offset):
                spans.append((start - offset, min(end - offset, len(word))))
        found.append(merged(spans))
        offset += len(word) + 1
    return found


def _as_one_word(word: str) -> str:
    """Return it, as long as it was, with nothing at which a value would end."""
    is_plain = re.fullmatch(r"[^\s\"'\\;|&]*[^\s\"'\\;|&.)}\]]|\(hidden\)", word)
    return word if is_plain else word.translate(_WITHOUT_SHELL_SYNTAX)


def _is_value(before: str, word: str, start: int) -> bool:
    if word.startswith((HIDDEN, " "), start) or (re.fullmatch(_BEFORE_CODE, before)):
        return False
    return re.fullmatch(_BEFORE_VALUE, word[:start]) is not None
