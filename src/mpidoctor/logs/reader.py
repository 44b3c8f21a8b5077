"""Turn logs into evidence."""

from __future__ import annotations

import os
import sys
from functools import cached_property
from itertools import chain
from typing import IO

from mpidoctor.errors import InputError
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs import commands
from mpidoctor.logs.bulk import MAX_HOSTS, BulkReader
from mpidoctor.logs.complaints import complaints_in
from mpidoctor.logs.inputs import JobOutput, LogInput, files_in
from mpidoctor.logs.listener import Listener
from mpidoctor.logs.literals import LiteralSearch
from mpidoctor.logs.match import Matcher
from mpidoctor.logs.paste import pages
from mpidoctor.probe.frames import FRAME_LINE, MARK, Receiver
from mpidoctor.record.diagnosis import Note
from mpidoctor.record.log import Hit, LogEvidence

STANDARD_INPUT = "-"
# Up to this size every line is studied, so that even a literal split by a mailer is found.
WHOLE_BYTES = 256 << 10
# In a folder of per-rank logs, the files after this much text take the fast way too.
_WHOLE_BYTES_IN_ALL = 1 << 20
_END_BYTES = 16 << 10
_VARIANTS_OF_A_SIGNATURE = 50
_MAX_INPUT_NOTES = 5
_MAX_COMPLAINTS = 200


class LogReader:
    """Reads any number of logs of one job into `evidence`."""

    def __init__(self, knowledge: Knowledge, listener: Listener | None = None) -> None:
        self.evidence = LogEvidence()
        self._matcher = Matcher(knowledge)
        self._folded: dict[tuple[object, ...], dict[tuple[object, ...], Hit]] = {}
        self._studied_bytes = 0
        self._source = ""
        self._next_line = 1
        self.listener = listener or Listener()
        self._receiver = Receiver()
        # What watchers sent over the job's output when they could not write their record.
        self.documents: list[bytes] = []

    @cached_property
    def search(self) -> LiteralSearch:
        return LiteralSearch(self._matcher.literals() + commands.LITERALS)

    @cached_property
    def _bulk(self) -> BulkReader:
        return BulkReader(self.search, self._study)

    def read_path(self, path: str) -> None:
        if path == STANDARD_INPUT:
            if sys.stdin is None:
                raise InputError("standard input is closed")
            self.read_stream("<stdin>", sys.stdin.buffer)
        elif os.path.isdir(path):
            self._read_folder(path)
        else:
            self._read_file(path, LogInput)

    def read_job_output(self, path: str) -> None:
        """Read the output in a record, which may have binary data between its lines."""
        self._read_file(path, JobOutput)

    def _read_file(self, path: str, form: type[LogInput]) -> None:
        try:
            with open(path, "rb") as stream:
                self.read_stream(path, stream, form)
            self.evidence.paths.append(path)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def _read_folder(self, folder: str) -> None:
        paths = files_in(folder)
        skipped = []
        for path in paths:
            try:
                self.read_path(path)
            except InputError as error:
                skipped.append(str(error))
        if len(skipped) == len(paths):
            reason = f" ({skipped[0]})" if skipped else ""
            raise InputError(f"{folder}: no readable text log in this folder{reason}")
        if skipped:
            more = f", and {len(skipped) - 1} more" if len(skipped) > 1 else ""
            self._note("input-skipped", f"Skipped {skipped[0]}{more}.")

    def read_stream(self, name: str, stream: IO[bytes], form: type[LogInput] = LogInput) -> None:
        log = form(os.fsencode(name).decode(errors="replace"), stream)
        self._source = name = self.listener.name_of(log.name)
        blocks = map(self._take_block, log.blocks())
        head = b""
        for block in blocks:
            head += block
            if len(head) > WHOLE_BYTES:
                break
        if not head:
            self._note("input-empty", f"{name} is empty.")
        elif len(head) <= WHOLE_BYTES and self._studied_bytes < _WHOLE_BYTES_IN_ALL:
            self._studied_bytes += len(head) + 1024
            self._study(head, 1)
            self._keep_complaints(head, 1)
        else:
            self._keep_complaints(head[:_END_BYTES], 1)
            line, last = 1, b""
            for last in chain([head], blocks):
                self._bulk.read(last, line)
                line += last.count(b"\n")
            if self._bulk.has_skimmed:
                self._note(
                    "input-skimmed",
                    f"{name} has too many different messages to study each, so counts are too low.",
                )
            self._bulk.end_log()
            self._keep_complaints(last[-_END_BYTES:], line - last[-_END_BYTES:].count(b"\n"))
        for damage in log.damage:
            self._note("input-truncated", f"{name} {damage}.")

    def _take_block(self, block: bytes) -> bytes:
        if b"@" in block and MARK.encode() in block:
            self.documents += self._receiver.take(block)
            block = FRAME_LINE.sub(b"\n", block)
        self.listener.on_block(self._source, block)
        return block

    def read_more(self, name: str, block: bytes, is_hurried: bool = False) -> None:
        """Go on with output that is still coming. In a hurry, only skim it."""
        self._source = name
        self._bulk.read(block, self._next_line, is_hurried)
        self._next_line += block.count(b"\n")

    def _note(self, note_id: str, text: str) -> None:
        if sum(note.id == note_id for note in self.evidence.notes) < _MAX_INPUT_NOTES:
            self.evidence.notes.append(Note(note_id, text))

    def _keep_complaints(self, text: bytes, first_line: int) -> None:
        kept = self.evidence.complaints
        if len(kept) < _MAX_COMPLAINTS:
            found = complaints_in(text.decode(errors="replace"), self._source, first_line)
            kept += [complaint for complaint in found if complaint not in kept]

    def _study(self, text: bytes, first_line: int) -> dict[int, list[Hit]]:
        readings = pages(text.decode(errors="ignore"), first_line)
        page = max(readings, key=self._matcher.legibility) if readings[1:] else readings[0]
        before = self._state()
        commands.read_commands(page, self._source, self.evidence)
        by_line: dict[int, list[Hit]] = {}
        for hit in self._matcher.hits(page, self._source):
            by_line.setdefault(hit.line, []).append(self._fold(hit))
        is_new = self._state() != before
        if by_line or is_new:
            self.listener.on_passage(self._source, text, first_line, is_new)
        return by_line

    def _state(self) -> object:
        return len(self.evidence.hits), {**self.evidence.settings}, {**self.evidence.facts}

    def _fold(self, hit: Hit) -> Hit:
        key = (hit.signature, hit.call, hit.errno, hit.outcome, hit.debug_level, hit.is_mild)
        variants = self._folded.setdefault(key, {})
        first = variants.get(tuple(hit.facts.items()))
        if first is None and len(variants) < _VARIANTS_OF_A_SIGNATURE:
            variants[tuple(hit.facts.items())] = hit
            self.evidence.hits.append(hit)
            return hit
        first = first or next(iter(variants.values()))
        first.count += 1
        if hit.source == first.source:
            first.last_line = max(first.last_line, hit.line)
        if len(first.hosts) < MAX_HOSTS:
            first.hosts |= hit.hosts
        return first
