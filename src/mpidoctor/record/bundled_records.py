"""Decode a record inside a bundle, in which a bad value costs what it would in a folder."""

from __future__ import annotations

import msgspec
from msgspec import Raw

from mpidoctor.probe.records.watch import (
    Cores,
    Exit,
    Gpus,
    Inspection,
    Node,
    Process,
    Sample,
    Start,
)
from mpidoctor.record.damage import Damage
from mpidoctor.record.decoding import collector_paused, decode_report
from mpidoctor.record.record import Record
from mpidoctor.record.rows import RowReader
from mpidoctor.record.watch import Watch

_Fields = dict[str, Raw]


@collector_paused()
def decode_record(text: Raw) -> Record:
    """The record. Raises msgspec's errors if the damage is not in what the probe wrote."""
    fields = msgspec.json.decode(text, type=_Fields)
    nodes = msgspec.json.decode(fields.pop("nodes", b"[]"), type=list[Raw])
    watches = msgspec.json.decode(fields.pop("watches", b"[]"), type=list[_Fields])
    record = msgspec.json.decode(msgspec.json.encode(fields), type=Record)
    damage = Damage("The bundle's list of nodes")
    for node in nodes:
        if report := decode_report(bytes(node)):
            record.nodes.append(report)
        else:
            damage.lose_line()
    record.damage += damage.sentences()
    for number, watch in enumerate(watches, start=1):
        reader = RowReader(f"The bundle's watch {number}")
        _add_rows(reader, watch)
        record.watches.append(reader.watch)
        record.damage += reader.damage.sentences()
    return record


def _add_rows(reader: RowReader, fields: _Fields) -> None:
    start, report = (bytes(fields.pop(name, b"null")) for name in ("start", "report"))
    processes = msgspec.json.decode(fields.pop("processes", b"{}"), type=_Fields)
    samples = msgspec.json.decode(fields.pop("samples", b"[]"), type=list[Raw])
    exits = msgspec.json.decode(fields.pop("exits", b"{}"), type=_Fields)
    cores = msgspec.json.decode(fields.pop("cores", b"[]"), type=list[Raw])
    gpus = msgspec.json.decode(fields.pop("gpus", b"[]"), type=list[Raw])
    inspection = bytes(fields.pop("inspection", b"null"))
    reader.watch = msgspec.json.decode(msgspec.json.encode(fields), type=Watch)
    if start != b"null":
        reader.add(start, Start)
    if report != b"null":
        reader.add(b'{"report":%s}' % report, Node)
    for row in processes.values():
        reader.add(bytes(row), Process)
    for row in samples:
        reader.add(bytes(row), Sample)
    for row in exits.values():
        reader.add(bytes(row), Exit)
    for row in cores:
        reader.add(bytes(row), Cores)
    for row in gpus:
        reader.add(bytes(row), Gpus)
    if inspection != b"null":
        reader.add(inspection, Inspection)
