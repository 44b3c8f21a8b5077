"""Write the host's structs, and the probe's records inside them, as JSON."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import is_dataclass

import msgspec
from msgspec.structs import asdict, replace

from mpidoctor.probe.environment import os_text
from mpidoctor.probe.records.encoding import written_fields


def encode(document: object, change: Callable[[str], str] = str) -> bytes:
    """One line of JSON, without its line end. Each text in it goes through `change`."""
    return msgspec.json.encode(_prepared(document, change))


def _prepared(value: object, change: Callable[[str], str]) -> object:
    """A copy with a dict for each dataclass, to which msgspec would give defaults and no tag."""
    if isinstance(value, str):
        return os_text(change(value))
    if value is None or isinstance(value, (tuple, int)):
        return value
    if isinstance(value, list):
        return [_prepared(item, change) for item in value]
    if isinstance(value, dict):
        return {_prepared(key, str): _prepared(item, change) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        fields = asdict(value).items()
        return replace(value, **{name: _prepared(item, change) for name, item in fields})
    return _prepared(written_fields(value), change) if is_dataclass(value) else value
