"""JSON for programs, and its schema."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from mpidoctor.record.diagnosis import Diagnosis


def to_json(document: object) -> str:
    # ASCII, so that it passes any locale and no control character reaches a terminal.
    return json.dumps(msgspec.to_builtins(document), indent=2)


def diagnosis_schema() -> dict[str, Any]:
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, **msgspec.json.schema(Diagnosis)}
