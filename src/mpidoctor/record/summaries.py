"""Rows that a watcher sent over standard error because it could not write them."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

import msgspec

from mpidoctor.probe.records.watch import Summary
from mpidoctor.record.record import Record
from mpidoctor.record.store import WATCHES, new_manifest
from mpidoctor.record.submission import Submission
from mpidoctor.record.watch import Watch


def add_summaries(records: list[Record], documents: list[bytes]) -> None:
    """Join what watchers sent over the job's output to its record, or make one of it."""
    watches: dict[str, Watch] = {}
    for summary in filter(None, map(_decode_summary, documents)):
        for row in summary.rows:
            watches.setdefault(summary.watcher, Watch()).add(row)
    if watches and not any(record.manifest.verb == "wrap" for record in records):
        records.append(Record(manifest=new_manifest("wrap", Submission())))
    for record in [record for record in records if record.manifest.verb == "wrap"][:1]:
        record.watches += watches.values()


def _decode_summary(document: bytes) -> Summary | None:
    try:
        return msgspec.json.decode(document, type=Summary)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        return None


def save_summary(folder: Path, document: bytes) -> None:
    """Add the rows that a watcher sent to those that it could write."""
    if summary := _decode_summary(document):
        path = folder / WATCHES / (re.sub(r"[^\w.-]", "_", summary.watcher) + ".jsonl")
        rows = b"".join(b"\n" + msgspec.json.encode(row) for row in summary.rows) + b"\n"
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with contextlib.suppress(OSError), open(os.open(path, flags, 0o600), "ab") as file:
            file.write(rows)
