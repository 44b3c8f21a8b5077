"""Write the host's structs, and the probe's records inside them, as JSON."""

from __future__ import annotations

from dataclasses import is_dataclass

import msgspec
from msgspec.structs import asdict, replace

from mpidoctor.probe.records.encoding import written_fields


def encode(document: object) -> bytes:
    """One line of JSON, without its line end."""
    return msgspec.json.encode(_prepared(document))


def _prepared(value: object) -> object:
    """A copy with a dict for each dataclass, to which msgspec would give defaults and no tag."""
    if value is None or isinstance(value, (tuple, str, int)):
        return value
    if isinstance(value, list):
        return [_prepared(item) for item in value]
    if isinstance(value, dict):
        return {key: _prepared(item) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        return replace(value, **{name: _prepared(item) for name, item in asdict(value).items()})
    return _prepared(written_fields(value)) if is_dataclass(value) else value
