"""Write a phrase out, from its [[sentence]] and its values. docs/knowledge.md has the syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from mpidoctor.detect.signal import Phrase, Signal, Value, phrase
from mpidoctor.knowledge import values as formats
from mpidoctor.knowledge.schema import Knowledge, Remedy
from mpidoctor.record.diagnosis import Evidence

_OPTIONAL = re.compile(r"\[\[(.*?)\]\]")
_FIELD = re.compile(r"\{(\w+)(?::([^}]*))?\}")
_JOINTS = {"": ", ", "and": " and ", "or": " or ", ";": "; "}
# Nodes that differ only in their figures are told one by one up to this many.
_MAX_VARIANTS = 3
_PLACES = ("who", "node")


class Statement(NamedTuple):
    """A sentence, and all the signals that it stands for."""

    text: str
    signals: list[Signal]

    @property
    def nodes(self) -> set[str]:
        return {node for each in self.signals for node in each.nodes}


def write(said: Phrase, knowledge: Knowledge) -> str:
    return _fill(knowledge.sentences[said.key].text, said.values, knowledge)


def statements(signals: Iterable[Signal], knowledge: Knowledge) -> list[Statement]:
    """One for each different sentence. Many that differ only in their figures become one."""
    shapes: dict[object, dict[str, list[Signal]]] = {}
    for each in signals:
        variants = shapes.setdefault(_shape(each.phrase), {})
        variants.setdefault(write(each.phrase, knowledge), []).append(each)
    found = []
    for variants in shapes.values():
        if len(variants) <= _MAX_VARIANTS:
            found += [Statement(text, alike) for text, alike in variants.items()]
            continue
        alike = [each for group in variants.values() for each in group]
        is_placed = any(name in alike[0].phrase.values for name in _PLACES)
        node = None if is_placed else min(alike[0].nodes, default=None)
        merged = phrase("others-alike", first=alike[0].phrase, node=node)
        found.append(Statement(write(merged, knowledge), alike))
    return found


def quoted_lines(signals: Iterable[Signal]) -> list[Evidence]:
    """The lines of output behind the signals, each once."""
    lines: dict[object, Evidence] = {}
    for line in (line for each in signals for line in each.lines):
        lines.setdefault((line.source, line.line), line)
    return list(lines.values())


def cures_in(said: Phrase, knowledge: Knowledge) -> Iterator[Remedy]:
    """The remedies of the sentence and of those inside it."""
    for part in _parts(said):
        if cure := knowledge.sentences[part.key].remedy:
            text, command = (
                _fill(x or "", part.values, knowledge) for x in (cure.text, cure.command)
            )
            settings = {name: _fill(x, part.values, knowledge) for name, x in cure.set.items()}
            yield replace(cure, text=text, command=command or None, set=settings)


def numbers_in(said: Phrase) -> dict[str, int | float]:
    """The numbers of the sentence and of those inside it, by name. The outermost of a name wins."""
    return {
        name: value
        for part in reversed(list(_parts(said)))
        for name, value in part.values.items()
        if isinstance(value, (int, float)) and not isinstance(value, bool)
    }


def _parts(said: Phrase) -> Iterator[Phrase]:
    yield said
    for value in said.values.values():
        if isinstance(value, Phrase):
            yield from _parts(value)


def _shape(value: Value) -> object:
    """A key that is equal for phrases that differ only in their numbers and their place."""
    if isinstance(value, Phrase):
        return value.key, tuple(
            _shape(x) for name, x in value.values.items() if name not in _PLACES
        )
    if isinstance(value, tuple):
        return tuple(_shape(each) for each in value)
    return value if isinstance(value, (str, bool)) else None


def _fill(template: str, values: Mapping[str, Value], knowledge: Knowledge) -> str:
    def if_given(part: re.Match[str]) -> str:
        given = [values.get(name) for name, _ in _FIELD.findall(part[1])]
        return "" if any(x is False or x in (None, "", ()) for x in given) else part[1]

    def shown(field: re.Match[str]) -> str:
        return _show(field[1], values.get(field[1]), field[2] or "", knowledge)

    return _FIELD.sub(shown, _OPTIONAL.sub(if_given, template))


def _show(name: str, value: Value, style: str, knowledge: Knowledge) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return ""
    if isinstance(value, Phrase):
        return _show(name, write(value, knowledge), style, knowledge)
    if isinstance(value, tuple):
        return _JOINTS.get(style, ", ").join(_show(name, each, "", knowledge) for each in value)
    if isinstance(value, str):
        return value[:1].upper() + value[1:] if style == "cap" else value
    if name.endswith("_bytes"):
        return formats.rough_size(value) if style == "rough" else formats.format_size(value)
    if name.endswith("_seconds"):
        return formats.format_duration(value)
    if style.startswith("#"):
        return formats.counted(int(value), style[1:])
    return f"{value:.0%}" if style == "percent" else f"{value:,}"
