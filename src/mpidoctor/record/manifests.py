"""Decode mpidoctor.json, or as much of it as is left."""

from __future__ import annotations

from pathlib import Path

import msgspec
from msgspec.structs import fields

from mpidoctor.errors import InputError
from mpidoctor.record import limits
from mpidoctor.record.decoding import UNDECODABLE, UNKNOWN
from mpidoctor.record.files import read_whole
from mpidoctor.record.record import FORMAT, Manifest


def read_manifest(path: Path, likely_verb: str) -> tuple[Manifest, str | None]:
    """Return the manifest, and what is wrong with it if anything. A bad field costs only itself."""
    manifest = Manifest(verb=likely_verb, mpidoctor=UNKNOWN, started=UNKNOWN)
    try:
        content = read_whole(path, limits.MAX_ROW_BYTES)
        limits.refuse_deep_nesting(content)
        stated = msgspec.json.decode(content.decode("utf-8-sig"), type=dict[str, msgspec.Raw])
    except FileNotFoundError:
        return manifest, "is missing"
    except OSError as error:
        return manifest, f"could not be read: {error.strerror}"
    except UNDECODABLE as error:
        return manifest, f"is damaged: {error}" if content.strip() else "is empty"
    bad = []
    for field in fields(Manifest):
        try:
            if field.name in stated or field.required:
                value = msgspec.json.decode(stated.get(field.name, b""), type=field.type)
                setattr(manifest, field.name, value)
        except UNDECODABLE:
            bad.append(field.name)
    if manifest.format > FORMAT:
        raise InputError(f"{path.parent}: record format {manifest.format} needs a newer mpidoctor")
    return manifest, f"has no valid {', '.join(bad)}" if bad else None
