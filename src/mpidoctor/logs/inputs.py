"""Open what the user names, and give its text as blocks of whole UTF-8 lines."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from functools import partial
from itertools import chain

from mpidoctor.errors import InputError
from mpidoctor.logs.binary import without_binary
from mpidoctor.logs.content import Content, Readable, decompressed
from mpidoctor.record.bundle import is_tar
from mpidoctor.record.reports import ALIASES_ENDING, is_report

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 4 << 20
MAX_INPUT_BYTES = 1 << 40
MAX_FILES = 100_000
_SNIFF_BYTES = 1 << 16
_BINARY_MAGIC = {
    b"\x7fELF": "a program or a core dump",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"\x89HDF": "HDF5 data",
    b"\xff\xd8\xff": "an image",
}
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_BOMS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
_PRINTABLE = bytes([*b"\t\n\r\x1b\x08\x0c", *range(0x20, 0x7F)])


def files_in(folder: str) -> list[str]:
    """The regular files below a folder, without hidden ones and those of an earlier report."""
    found: list[str] = []

    def refuse(error: OSError) -> None:
        if error.filename == folder:
            raise InputError(f"{folder}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        found += (path for path in paths if os.path.isfile(path) and not _is_of_a_report(path))
        if len(found) > MAX_FILES:
            raise InputError(f"{folder}: more than {MAX_FILES:,} files; name the logs themselves")
    return found


def _is_of_a_report(path: str) -> bool:
    return path.endswith(ALIASES_ENDING) or (path.endswith((".md", ".html")) and is_report(path))


class LogInput:
    """One log. After `blocks`, `damage` says what was wrong with it, if anything."""

    def __init__(self, name: str, stream: Readable) -> None:
        self.name = os.fsencode(name).decode(errors="replace")
        self.damage: list[str] = []
        self.content = self._open(stream)

    def _open(self, stream: Readable) -> Content:
        return decompressed(self.name, stream, self.damage)

    @property
    def is_archive(self) -> bool:
        return is_tar(self.content.head) or self.content.head.startswith(_ZIP_MAGIC)

    def blocks(self) -> Iterator[bytes]:
        pending, total = b"", 0
        for chunk in self._text_chunks():
            total += len(chunk)
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r") + 1
            if end:
                yield b"".join((pending, memoryview(chunk)[:end]))
                pending = chunk[end:]
            elif len(pending) + len(chunk) <= MAX_LINE_BYTES:
                pending += chunk
            else:
                yield pending + chunk
                pending = b""
                self._report(f"has a line over {MAX_LINE_BYTES >> 20} MiB, which was read in parts")
            if total > MAX_INPUT_BYTES:
                self._report(f"is longer than {MAX_INPUT_BYTES >> 40} TiB; the rest was not read")
                return
        if pending:
            yield pending
            if pending.strip() and not self.damage:
                self._report("ends in the middle of a line, so the output may be cut off")

    def _report(self, damage: str) -> None:
        if damage not in self.damage:
            self.damage.append(damage)

    def _chunks(self) -> Iterator[bytes]:
        return iter(partial(self.content.read, BLOCK_BYTES), b"")

    def _text_chunks(self) -> Iterator[bytes]:
        chunks = self._chunks()
        encoding = next(
            (_BOMS[marks] for marks in _BOMS if self.content.head.startswith(marks)), ""
        )
        if encoding:
            chunks = map(str.encode, codecs.iterdecode(chunks, encoding, "ignore"))
        head = next(chunks, b"")
        self._refuse_binary(head)
        for chunk in chain([head], chunks):
            yield chunk.replace(b"\0", b"") if b"\0" in chunk else chunk

    def _refuse_binary(self, head: bytes) -> None:
        kind = next((kind for magic, kind in _BINARY_MAGIC.items() if head.startswith(magic)), None)
        if self.is_archive:
            kind = "an archive, which is read only when it is named by itself"
        if kind is None and _is_binary(head):
            kind = "binary data"
        if kind:
            raise InputError(f"{self.name}: not a text log, but {kind}")


class JobOutput(LogInput):
    """What a job is known to have printed, so no look of it is a reason to refuse or unpack it."""

    def _open(self, stream: Readable) -> Content:
        return Content(self.name, stream)

    def _text_chunks(self) -> Iterator[bytes]:
        return map(without_binary, self._chunks())


def _is_binary(head: bytes) -> bool:
    # A file system can leave long runs of NUL in the log of a job that was killed.
    sample = head.replace(b"\0", b"")[:_SNIFF_BYTES] if b"\0" in head else head[:_SNIFF_BYTES]
    if not sample:
        return 0 < len(head) < BLOCK_BYTES
    odd = sample.translate(None, _PRINTABLE)
    letters = sum(len(char.encode()) for char in odd.decode(errors="ignore") if char > "\x9f")
    return len(odd) - letters > 0.25 * len(sample)
