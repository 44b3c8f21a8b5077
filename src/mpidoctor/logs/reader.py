"""Turn logs into evidence."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import IO, TYPE_CHECKING

from mpidoctor.errors import InputError
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs import commands
from mpidoctor.logs.complaints import complaints_in
from mpidoctor.logs.hosts import MAX_HOSTS
from mpidoctor.logs.inputs import JobOutput, LogInput, files_in
from mpidoctor.logs.listener import Listener
from mpidoctor.logs.match import Matcher
from mpidoctor.logs.translations import wordings
from mpidoctor.probe.frames import FRAME_LINE, MARK, Receiver
from mpidoctor.record.diagnosis import Note
from mpidoctor.record.log import Complaint, Hit, LogEvidence

if TYPE_CHECKING:
    from mpidoctor.logs.bulk import BulkReader
    from mpidoctor.logs.quick import QuickReader

STANDARD_INPUT = "-"
# Up to this size every line is studied, so that even a literal split by a mailer is found.
WHOLE_BYTES = 256 << 10
# In a folder of per-rank logs, the files after this much text take the fast way too.
_WHOLE_BYTES_IN_ALL = 1 << 20
# The fatal message usually stands last, so this much of a larger log is studied whole too.
LAST_BYTES = 64 << 10
_LAST_BYTES_IN_ALL = 1 << 20
_END_BYTES = 16 << 10
_VARIANTS_OF_A_SIGNATURE = 50
_MAX_INPUT_NOTES = 5
_MAX_COMPLAINTS = 200


class _Parts:
    """Sets a log's last lines apart. They and its `end` are known once the `body` has been read."""

    def __init__(self, blocks: Iterator[bytes], last_bytes: int) -> None:
        self._blocks, self._last_bytes = blocks, last_bytes
        self.last_lines = self.end = b""

    def body(self) -> Iterator[bytes]:
        held = next(self._blocks)
        for block in self._blocks:
            if len(block) > LAST_BYTES:
                yield held
                held = block
            else:
                held += block
        cut = held.find(b"\n", max(0, len(held) - self._last_bytes - 1)) + 1 or len(held)
        self.last_lines, self.end = held[cut:], held[-_END_BYTES:]
        yield held[:cut]


def _no_log_in(name: str, kind: str, reasons: list[str]) -> InputError:
    reason = f" ({reasons[0]})" if reasons else ""
    return InputError(f"{name}: no readable text log in this {kind}{reason}")


class LogReader:
    """Reads any number of logs of one job into `evidence`."""

    def __init__(
        self,
        knowledge: Knowledge,
        listener: Listener | None = None,
        quick: QuickReader | None = None,
    ) -> None:
        """`quick` is for a process that reads many jobs. The listener then hears of no passage."""
        self.evidence = LogEvidence()
        self._matcher = quick.matcher if quick else Matcher(knowledge)
        self._quick = quick
        self._folded: dict[tuple[object, ...], dict[tuple[object, ...], Hit]] = {}
        self._studied_bytes = self._studied_last_bytes = 0
        self._source = ""
        self._next_line = 1
        self.listener = listener or Listener()
        self._receiver = Receiver()
        # What watchers sent over the job's output when they could not write their record.
        self.documents: list[bytes] = []

    @cached_property
    def _bulk(self) -> BulkReader:
        from mpidoctor.logs.bulk import BulkReader

        return BulkReader([*self._matcher.literals(), *wordings()], self._study)

    def read_path(self, path: str) -> None:
        if path == STANDARD_INPUT:
            if sys.stdin is None:
                raise InputError("standard input is closed")
            self.read_stream("<stdin>", sys.stdin.buffer)
        elif os.path.isdir(path):
            self._read_folder(path)
        else:
            self._read_file(path, None)

    def read_file(self, path: str) -> None:
        """Read a file of a folder. An archive there is more often the source or an earlier job."""
        self._read_file(path, LogInput)

    def read_job_output(self, path: str) -> None:
        """Read the output in a record, which may have binary data between its lines."""
        self._read_file(path, JobOutput)

    def _read_file(self, path: str, form: type[LogInput] | None) -> None:
        try:
            with open(path, "rb") as stream:
                if form is None:
                    self.read_stream(path, stream)
                else:
                    self.read_log(form(path, stream))
            self.evidence.paths.append(path)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def _read_folder(self, folder: str) -> None:
        paths = files_in(folder)
        skipped = []
        for path in paths:
            try:
                self.read_file(path)
            except InputError as error:
                skipped.append(str(error))
        if len(skipped) == len(paths):
            raise _no_log_in(folder, "folder", skipped)
        self.note_skipped(skipped)

    def note_skipped(self, reasons: list[str]) -> None:
        if reasons:
            more = f", and {len(reasons) - 1} more" if len(reasons) > 1 else ""
            self._note("input-skipped", f"Skipped {reasons[0]}{more}.")

    def read_stream(self, name: str, stream: IO[bytes]) -> None:
        """Read a log, or an archive of logs."""
        log = LogInput(name, stream)
        if log.is_archive:
            self._read_archive(log, stream)
        else:
            self.read_log(log)

    def _read_archive(self, whole: LogInput, stream: IO[bytes]) -> None:
        from mpidoctor.logs.archives import Archive

        archive, has_log = Archive(whole, stream), False
        for name, content, form in archive.logs():
            try:
                self.read_log(form(name, content))
                has_log = True
            except InputError as error:
                archive.skipped.append(str(error))
        unread = [f"the measurements in {whole.name}; unpack it to have them judged too"]
        skipped = unread + archive.skipped if archive.has_records else archive.skipped
        if not has_log:
            damage = [f"it {each.partition(';')[0]}" for each in whole.damage]
            raise _no_log_in(whole.name, "archive", damage + skipped)
        self.note_skipped(skipped)
        self._note_damage(whole.name, whole.damage)

    def read_log(self, log: LogInput) -> None:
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
            self._read_small(head)
        else:
            self._keep_complaints(head[:_END_BYTES], 1)
            self._read_large(chain([head], blocks), len(head) > WHOLE_BYTES)
        self._note_damage(name, log.damage)

    def _read_small(self, text: bytes) -> None:
        reading = self._quick.read(text, self._source) if self._quick else None
        if reading is None:
            self._study(text, 1)
            self._keep_complaints(text, 1)
            return
        for page in reading.pages:
            commands.read_commands(page, self._source, self.evidence)
        for hit in reading.hits:
            self._fold(hit)
        self._add_complaints(reading.complaints)

    def _read_large(self, blocks: Iterator[bytes], is_long: bool) -> None:
        has_room = is_long and self._studied_last_bytes < _LAST_BYTES_IN_ALL
        parts = _Parts(blocks, LAST_BYTES if has_room else 0)
        line = self._bulk.read_all(parts.body())
        if self._bulk.has_skimmed:
            self._note(
                "input-skimmed",
                f"{self._source} has too many different messages to study each, "
                "so counts are too low.",
            )
        self._bulk.end_log(parts.last_lines, line)
        self._studied_last_bytes += len(parts.last_lines)
        line += parts.last_lines.count(b"\n")
        self._keep_complaints(parts.end, line - parts.end.count(b"\n"))

    def _note_damage(self, name: str, damage: list[str]) -> None:
        for each in dict.fromkeys(damage):
            self._note("input-truncated", f"{name} {each}.")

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
        if len(self.evidence.complaints) >= _MAX_COMPLAINTS:
            return
        if self._quick:
            found = self._quick.complaints_in(text, self._source, first_line)
        else:
            found = complaints_in(text.decode(errors="replace"), self._source, first_line)
        self._add_complaints(found)

    def _add_complaints(self, found: list[Complaint]) -> None:
        kept = self.evidence.complaints
        if len(kept) < _MAX_COMPLAINTS:
            kept += [complaint for complaint in found if complaint not in kept]

    def _study(self, text: bytes, first_line: int) -> dict[int, list[Hit]]:
        page = self._matcher.page_of(text.decode(errors="ignore"), first_line)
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
        first.count += hit.count
        if hit.source == first.source:
            first.last_line = max(first.last_line, hit.line)
        if len(first.hosts) < MAX_HOSTS:
            first.hosts |= hit.hosts
        return first
