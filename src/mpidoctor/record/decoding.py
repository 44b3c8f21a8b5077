"""Decode the probe's documents: with msgspec, or value by value when one of them is bad."""

from __future__ import annotations

import contextlib
import gc
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import TypeVar, get_args

import msgspec

from mpidoctor.probe.records.bounds import UNSIGNED, Bounds
from mpidoctor.probe.records.decoding import field_types, from_json
from mpidoctor.probe.records.listing import Listing
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.paths import STAGES, NodePaths
from mpidoctor.probe.records.watch import Node
from mpidoctor.record.limits import refuse_deep_nesting

_Record = TypeVar("_Record")

UNKNOWN = "unknown"
UNDECODABLE = (msgspec.MsgspecError, ValueError, RecursionError)
# For the required fields that only label an object, so that its numbers survive them.
LABEL_STAND_INS = {"name": "", "path": UNKNOWN, "kind": UNKNOWN, "file": UNKNOWN}

# A Limit is the one place in which -1 is usual.
_LIMIT = re.compile(rb'":\[(?:-1|\d{1,19}),(?:-1|\d{1,19})\]')
# Makes every digit a 0, and whatever can stand before a value a comma.
_SHAPE = bytes.maketrans(b"123456789:[ \t\r\n", b"000000000,,,,,,")
_LONG_NUMBER = b"0" * len(str(UNSIGNED.most))


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Records hold no cycles, and the search for some takes over half of a large one's loading."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def decode_report(text: bytes) -> NodeReport | None:
    """The report, with its bad values named in `unreadable`; None if the text is no report."""
    try:
        return with_losses(*decode(text, NodeReport, LABEL_STAND_INS))
    except UNDECODABLE:
        return None


def decode_listing(text: bytes) -> Listing | None:
    """The listing, or None if the text is none."""
    try:
        listing, _ = decode(text, Listing, {})
    except UNDECODABLE:
        return None
    return listing


def decode_paths(text: bytes) -> NodePaths | None:
    """What a node found of its paths, or None if the text is something else."""
    try:
        found, _ = decode(text, NodePaths, {})
    except UNDECODABLE:
        return None
    return found if found.stage in STAGES else None


def with_losses(report: NodeReport, lost: dict[str, str]) -> NodeReport:
    """The report with the lost values in `unreadable`, and with a name even if that was lost."""
    if not lost:
        return report
    name = report.name or report.host or UNKNOWN
    return replace(report, name=name, unreadable={**report.unreadable, **lost})


def decode(
    text: bytes, kind: type[_Record], stand_ins: Mapping[str, object]
) -> tuple[_Record, dict[str, str]]:
    """The record and its lost values, as from `from_json`. Raises one of UNDECODABLE."""
    refuse_deep_nesting(text)
    try:
        record = msgspec.json.decode(text, type=kind)
    except UNDECODABLE:
        return from_json(text, kind, stand_ins)
    if _may_have_odd_number(text) or not _is_within_bounds(record):
        return from_json(text, kind, stand_ins)
    return record, {}


def _may_have_odd_number(text: bytes) -> bool:
    """Whether a number may be negative or too long. A false alarm costs only time."""
    shape = text.translate(_SHAPE)
    if _LONG_NUMBER in shape:
        return True
    return b"-" in text and b",-0" in _LIMIT.sub(b"", text).translate(_SHAPE)


def _is_within_bounds(record: object) -> bool:
    kind: type = type(record)
    for name, bounds in _bounded_fields(kind).items():
        value = getattr(record, name)
        if value is not None and not bounds.least <= value <= bounds.most:
            return False
    # The one record that lies within another and has narrower bounds than UNSIGNED.
    return not isinstance(record, Node) or _is_within_bounds(record.report)


@cache
def _bounded_fields(kind: type) -> dict[str, Bounds]:
    """The fields with bounds of their own, which msgspec does not know."""
    return {
        name: bounds
        for name, annotation in field_types(kind).items()
        for part in (annotation, *get_args(annotation))  # Also inside an Optional.
        for bounds in getattr(part, "__metadata__", ())
    }
