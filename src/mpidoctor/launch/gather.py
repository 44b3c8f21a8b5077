"""Collect the evidence that the user names: logs, records and a Slurm job."""

from __future__ import annotations

from pathlib import Path

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.record import store
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Note
from mpidoctor.record.record import Record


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
        else:
            reader.read_path(path)
            case.has_output = True
    store.add_summaries(case.records, reader.documents)
    return case


def _open_record(folder: Path) -> Record:
    record = store.load_record(folder)
    if (folder / store.TABLES).is_dir():
        from mpidoctor.tracer.collect import update_trace

        update_trace(folder, record)
    return record
