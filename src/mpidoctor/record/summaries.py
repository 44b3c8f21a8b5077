"""Rows that a watcher sent over standard error because it could not write them."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

import msgspec

from mpidoctor.record.decoding import UNDECODABLE, UNKNOWN
from mpidoctor.record.layout import WATCHES
from mpidoctor.record.limits import refuse_deep_nesting
from mpidoctor.record.record import Record
from mpidoctor.record.rows import RowReader
from mpidoctor.record.store import new_manifest
from mpidoctor.record.submission import Submission


def add_summaries(records: list[Record], documents: list[bytes]) -> None:
    """Join what watchers sent over the job's output to its record, or make one of it."""
    readers: dict[str, RowReader] = {}
    for watcher, rows in filter(None, map(_split_summary, documents)):
        reader = readers.setdefault(watcher, RowReader(f"The summary of {watcher}"))
        for row in rows:
            reader.add_line(row)
    if not readers:
        return
    record = next((each for each in records if each.manifest.verb == "wrap"), None)
    if record is None:
        record = Record(manifest=new_manifest("wrap", Submission()))
        records.append(record)
    for reader in readers.values():
        record.watches.append(reader.watch)
        record.damage += reader.damage.sentences()


def save_summary(folder: Path, document: bytes) -> None:
    """Add the rows that a watcher sent to those that it could write, for `load_record` to check."""
    if summary := _split_summary(document):
        watcher, rows = summary
        path = folder / WATCHES / f"{watcher}.jsonl"
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with contextlib.suppress(OSError), open(os.open(path, flags, 0o600), "ab") as file:
            # The file may end in a line that was cut short.
            file.write(b"\n" + b"".join(row + b"\n" for row in rows))


def _split_summary(document: bytes) -> tuple[str, list[bytes]] | None:
    """The watcher's name, fit for a file, and the JSON of each row; None for another document."""
    try:
        refuse_deep_nesting(document)
        fields = msgspec.json.decode(document, type=dict[str, msgspec.Raw])
        rows = msgspec.json.decode(fields.get("rows", b"[]"), type=list[msgspec.Raw])
    except UNDECODABLE:
        return None
    try:
        watcher = msgspec.json.decode(fields.get("watcher", b"null"), type=str)
    except UNDECODABLE:
        watcher = UNKNOWN
    return (re.sub(r"[^\w.-]", "_", watcher), [bytes(row) for row in rows]) if rows else None
