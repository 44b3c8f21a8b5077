"""Build a record from JSON value by value, so that a bad value costs only itself.

The probe reads its own children's documents with this. The host uses msgspec, which is many times
faster, and comes here only with a document that fails there.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING
from functools import cache
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from .bounds import UNSIGNED, Bounds
from .encoding import field_defaults

_Record = TypeVar("_Record")
_LONGEST_INTEGER = len(str(UNSIGNED.most))


class BadValueError(ValueError):
    """Its text completes "the recorded value ..."."""


def from_json(
    text: bytes, kind: type[_Record], stand_ins: Mapping[str, object] | None = None
) -> tuple[_Record, dict[str, str]]:
    """The record, and the reason for each value that was left out, by its dotted path.

    A bad value gives way to its field's default, or else to the JSON value that `stand_ins` has
    under the field's name. With neither, the object that holds it is the bad value. Raises
    ValueError if that is the whole document.
    """
    document = json.loads(text.decode(errors="surrogateescape"), parse_int=_parse_integer)
    builder = _Builder(stand_ins or {})
    return builder.build(document, kind, ""), builder.lost


def _parse_integer(digits: str) -> float:
    # Python refuses to convert thousands of digits, which would fail the whole document.
    return int(digits) if len(digits) <= _LONGEST_INTEGER else math.inf


@cache
def field_types(kind: type) -> dict[str, Any]:
    """The annotation of each field, with its bounds."""
    return get_type_hints(kind, include_extras=True)


class _Builder:
    def __init__(self, stand_ins: Mapping[str, object]) -> None:
        self._stand_ins = stand_ins
        self.lost: dict[str, str] = {}

    def build(self, value: Any, kind: Any, path: str) -> Any:
        """The JSON value as a `kind`. Raises BadValueError."""
        if kind is int or kind is float:
            return _number(value, kind, UNSIGNED)
        if kind is str:
            return _text(value)
        if kind is bool:
            return _expect(value, bool, "true or false")
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return _number(value, *arguments)
        if origin is Union:  # Records have no union but Optional.
            return None if value is None else self.build(value, arguments[0], path)
        if origin is list:
            items = (("", item) for item in _expect(value, list, "a list"))
            return [item for _, item in self._good_items(items, arguments[0], path)]
        if origin is dict:
            entries = _expect(value, dict, "an object").items()
            return dict(self._good_items(entries, arguments[1], path))
        if issubclass(kind, tuple):
            # A later release may append fields.
            return self._record(dict(zip(kind._fields, _expect(value, list, "a list"))), kind, path)
        return self._record(_expect(value, dict, "an object"), kind, path)

    def _good_items(
        self, items: Iterable[tuple[str, object]], kind: Any, path: str
    ) -> Iterator[tuple[str, Any]]:
        for key, item in items:
            place = _join(path, key.encode(errors="replace").decode())
            try:
                yield _text(key), self.build(item, kind, place)
            except BadValueError as error:
                self._lose(place, error)

    def _record(self, stated: dict[str, object], kind: Any, path: str) -> Any:
        values = {}
        for name, default in field_defaults(kind).items():
            if name not in stated:
                # No stand-in, or any document would pass for any record.
                if default is MISSING:
                    raise BadValueError(f"has no {name}")
                continue
            field_type, place = field_types(kind)[name], _join(path, name)
            try:
                values[name] = self.build(stated[name], field_type, place)
            except BadValueError as error:
                if default is MISSING and name not in self._stand_ins:
                    raise BadValueError(f"has a bad {name}") from None
                if default is MISSING:
                    values[name] = self.build(self._stand_ins[name], field_type, place)
                self._lose(place, error)
        return kind(**values)

    def _lose(self, path: str, error: BadValueError) -> None:
        self.lost[path] = f"the recorded value {error}"


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path and name else path or name


def _expect(value: object, kind: type, words: str) -> Any:
    if type(value) is not kind:
        raise BadValueError(f"is not {words}")
    return value


def _text(value: Any) -> Any:
    try:
        _expect(value, str, "text").encode()
    except UnicodeEncodeError:
        raise BadValueError("is not UTF-8") from None
    return value


def _number(value: Any, kind: type, bounds: Bounds) -> Any:
    if type(value) not in (int, float):
        raise BadValueError("is not a number")
    if not bounds.least <= value <= bounds.most:
        raise BadValueError("is out of range")
    return float(value) if kind is float else _expect(value, int, "a whole number")
