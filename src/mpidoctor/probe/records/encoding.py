"""Write records as JSON, without the fields that have their default."""

from __future__ import annotations

import json
from dataclasses import MISSING, fields
from functools import cache
from typing import Any

from ..environment import os_text
from .watch import Row


def to_json(document: object) -> bytes:
    """One line of JSON, without its line end."""
    text = json.dumps(document, separators=(",", ":"), ensure_ascii=False, default=written_fields)
    return os_text(text).encode()


def written_fields(record: object) -> dict[str, object]:
    """The fields of a dataclass that differ from their defaults, after the tag if it is a row."""
    kind: type = type(record)
    written: dict[str, object] = {"type": record.tag()} if isinstance(record, Row) else {}
    for name, default in field_defaults(kind).items():
        if (value := getattr(record, name)) != default:
            written[name] = value
    return written


@cache
def field_defaults(kind: Any) -> dict[str, object]:
    """The default of each field of a dataclass or NamedTuple; MISSING for a required one."""
    if issubclass(kind, tuple):
        return {name: kind._field_defaults.get(name, MISSING) for name in kind._fields}
    return {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(kind)
    }
