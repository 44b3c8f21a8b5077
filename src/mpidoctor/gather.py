"""Collect the evidence that the user names: logs, records, bundles and a scheduler's job."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from mpidoctor.diagnose.steps import notes_on_steps, telling_steps
from mpidoctor.errors import InputError
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.values import normalise
from mpidoctor.logs.inputs import JobOutput, files_in
from mpidoctor.logs.listener import Listener
from mpidoctor.logs.reader import STANDARD_INPUT, LogReader
from mpidoctor.probe.records.listing import Listing
from mpidoctor.record import layout, store
from mpidoctor.record.bundle import Bundle, is_bundle, read_bundle
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Note
from mpidoctor.record.nested import is_part_of, records_below
from mpidoctor.record.summaries import add_summaries

if TYPE_CHECKING:
    from mpidoctor.logs.quick import QuickReader


def gather_case(
    paths: list[str], knowledge: Knowledge, job: str | None = None, listener: Listener | None = None
) -> Case:
    gatherer = Gatherer(knowledge, listener)
    gatherer.add(paths, job)
    return gatherer.case


class Gatherer:
    def __init__(
        self,
        knowledge: Knowledge,
        listener: Listener | None = None,
        quick: QuickReader | None = None,
    ) -> None:
        self._reader = LogReader(knowledge, listener, quick)
        self.case = Case(log=self._reader.evidence)
        self.has_aliases = False
        self._knowledge = knowledge
        self._folders: list[Path] = []
        self._bundled_listings: list[Listing] = []

    def add(self, paths: list[str], job: str | None) -> None:
        # Sorted, so that the order of the arguments cannot change a verdict.
        for path in sorted({*paths, *([] if job is None else self._outputs_of(job))}):
            self._add_path(path)
        add_summaries(self.case.records, self._reader.documents)
        self.case.records = [step for each in self.case.records for step in telling_steps(each)]
        self.case.log.notes += notes_on_steps(self.case.records)

    def _add_path(self, path: str) -> None:
        is_folder = path != STANDARD_INPUT and os.path.isdir(path)
        if is_folder and store.is_record(path):
            self._add_record(Path(path))
        elif is_bundle(path):
            self.add_bundle(read_bundle(path))
        elif is_folder and (records := records_below(path)):
            self._add_mixed_folder(path, records)
        else:
            self._reader.read_path(path)
            self.case.has_output = True

    def _add_mixed_folder(self, folder: str, records: list[str]) -> None:
        """Add its records and its other files. What cannot be read costs only itself."""
        skipped, known = [], set(records)
        paths = records + [path for path in files_in(folder) if not is_part_of(path, known)]
        for path in paths:
            try:
                if path in known:
                    self._add_record(Path(path))
                else:
                    self._reader.read_file(path)
                    self.case.has_output = True
            except InputError as error:
                skipped.append(str(error))
        if len(skipped) == len(paths):
            raise InputError(skipped[0])
        self._reader.note_skipped(skipped)

    def add_bundle(self, bundle: Bundle) -> None:
        case = self.case
        case.records += bundle.records
        case.has_output |= bundle.has_output
        self.has_aliases |= bundle.has_aliases
        # Another release may know other facts.
        for name in bundle.facts.keys() & self._knowledge.facts.keys():
            if value := normalise(self._knowledge.facts[name].kind, bundle.facts[name]):
                case.facts[name] = value
        case.observations += bundle.observations
        case.account = case.account or bundle.account
        self._bundled_listings += bundle.listings
        for name, text in bundle.logs.items():
            self._reader.read_log(JobOutput(name, io.BytesIO(text.encode())))

    def listings(self) -> list[Listing]:
        """Read only on request, since no verdict needs them."""
        saved = [each for folder in self._folders for each in store.load_listings(folder)]
        return self._bundled_listings + saved

    def _outputs_of(self, job: str) -> list[str]:
        from mpidoctor.schedulers.known import find_job

        self.case.account, outputs = find_job(job)
        if not outputs:
            text = f"The output of job {job} was not found; name its file as well."
            self.case.log.notes.append(Note("output-not-found", text))
        return outputs

    def _add_record(self, folder: Path) -> None:
        if any(map(folder.samefile, self._folders)):
            return  # It was named, and so was a folder above it.
        record = store.load_record(folder)
        if (folder / layout.TABLES).is_dir():
            from mpidoctor.tracer.collect import update_trace

            update_trace(folder, record)
        self.case.records.append(record)
        self._folders.append(folder)
        output = store.evidence_folder(folder) / layout.OUTPUT
        if output.exists() and output.stat().st_size:
            self._reader.read_job_output(str(output))
