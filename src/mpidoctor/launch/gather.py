"""Collect the evidence that the user names: logs, records and a Slurm job."""

from __future__ import annotations

import io
import os
from pathlib import Path

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.record import store
from mpidoctor.record.bundle import Bundle, is_bundle, read_bundle
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Note
from mpidoctor.record.record import Record
from mpidoctor.record.summaries import add_summaries


def gather_case(paths: list[str], knowledge: Knowledge, job: str | None = None) -> Case:
    reader = LogReader(knowledge)
    case = Case(log=reader.evidence)
    if job is not None:
        from mpidoctor.launch.slurm import find_job

        case.account, outputs = find_job(job)
        paths = paths + outputs
        if not outputs:
            text = f"The output of job {job} was not found; name its file as well."
            reader.evidence.notes.append(Note("output-not-found", text))
    for path in dict.fromkeys(paths):
        if store.is_record(path):
            case.records.append(_open_record(Path(path)))
            output = store.evidence_folder(Path(path)) / store.OUTPUT
            if output.exists() and output.stat().st_size:
                reader.read_path(str(output))
        elif os.path.isfile(path) and is_bundle(path):
            _add_bundle(read_bundle(path), case, reader)
        else:
            reader.read_path(path)
            case.has_output = True
    add_summaries(case.records, reader.documents)
    return case


def case_of(bundle: Bundle, knowledge: Knowledge) -> Case:
    reader = LogReader(knowledge)
    case = Case(log=reader.evidence)
    _add_bundle(bundle, case, reader)
    return case


def _add_bundle(bundle: Bundle, case: Case, reader: LogReader) -> None:
    case.records += bundle.records
    case.has_output |= bundle.has_output
    for name, text in bundle.logs.items():
        reader.read_stream(name, io.BytesIO(text.encode()))


def _open_record(folder: Path) -> Record:
    record = store.load_record(folder)
    if (folder / store.TABLES).is_dir():
        from mpidoctor.tracer.collect import update_trace

        update_trace(folder, record)
    return record
