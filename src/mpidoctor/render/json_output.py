"""JSON for programs, and its schema."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from mpidoctor.probe.environment import os_text
from mpidoctor.record.diagnosis import Diagnosis


def to_json(document: object) -> str:
    text = os_text(json.dumps(msgspec.to_builtins(document), ensure_ascii=False))
    # ASCII, so that it passes any locale and no control character reaches a terminal.
    return json.dumps(json.loads(text), indent=2)


def diagnosis_schema() -> dict[str, Any]:
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, **msgspec.json.schema(Diagnosis)}
