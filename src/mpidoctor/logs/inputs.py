"""Open what the user names, and give its text as blocks of whole UTF-8 lines."""

from __future__ import annotations

import codecs
import io
import os
import zlib
from collections.abc import Iterator
from typing import IO

from mpidoctor.errors import InputError
from mpidoctor.logs.binary import without_binary
from mpidoctor.record.bundle import is_tar
from mpidoctor.record.reports import ALIASES_ENDING, is_report

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 4 << 20
MAX_INPUT_BYTES = 1 << 40
MAX_FILES = 100_000
_SNIFF_BYTES = 1 << 16
_BINARY_MAGIC = {
    b"\x7fELF": "a program or a core dump",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"\x89HDF": "HDF5 data",
    b"\xff\xd8\xff": "an image",
}
_BOMS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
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


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were already read put back, which also works on pipes."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int = -1) -> bytes:
        return self._head.read(size) or self._rest.read(size)

    def readable(self) -> bool:
        return True


class LogInput:
    """One log. After `blocks`, `damage` says what was wrong with it, if anything."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name = name
        self.damage: list[str] = []
        self._stream = stream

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

    def _text_chunks(self) -> Iterator[bytes]:
        chunks = self._chunks()
        head = next(chunks, b"")
        encoding = _wide_encoding(head)
        if encoding is None:
            self._refuse_binary(head)
            yield head
            yield from chunks
            return
        decoder = codecs.getincrementaldecoder(encoding)("ignore")
        head = decoder.decode(head).encode()
        self._refuse_binary(head)
        yield head
        for chunk in chunks:
            yield decoder.decode(chunk).encode()

    def _chunks(self) -> Iterator[bytes]:
        try:
            head = self._stream.read(BLOCK_BYTES)
            if head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00")):
                yield from self._unpacked(head)
                return
            while head:
                yield head
                head = self._stream.read(BLOCK_BYTES)
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror or error}") from None

    def _unpacked(self, head: bytes) -> Iterator[bytes]:
        import importlib

        module_name = {0x1F: "gzip", ord("B"): "bz2", 0xFD: "lzma"}[head[0]]
        try:
            module = importlib.import_module(module_name)
        except ImportError:
            raise InputError(f"{self.name}: this Python lacks {module_name}; unpack it") from None
        errors = (EOFError, OSError, zlib.error, getattr(module, "LZMAError", OSError))
        stream = module.open(_Rewound(head, self._stream))
        gathered, any_text = bytearray(), False
        try:
            # read1 hands over what there is before it meets the damage; read would lose it.
            while piece := stream.read1(_SNIFF_BYTES):
                gathered += piece
                any_text = True
                if len(gathered) >= BLOCK_BYTES:
                    yield bytes(gathered)
                    gathered.clear()
        except errors as error:
            if not any_text:
                message = f"{self.name}: the archive is damaged or cut off before any text"
                raise InputError(message) from error
            state = "cut off" if isinstance(error, EOFError) else "damaged"
            self._report(f"is an archive that is {state}; it was judged as far as it goes")
        yield bytes(gathered)

    def _refuse_binary(self, head: bytes) -> None:
        kind = next((kind for magic, kind in _BINARY_MAGIC.items() if head.startswith(magic)), None)
        if is_tar(head):
            kind = "a tar archive; unpack it first"
        if kind is None and _is_binary(head):
            kind = "binary data"
        if kind:
            raise InputError(f"{self.name}: not a text log, but {kind}")


class JobOutput(LogInput):
    """What a job is known to have printed, so no look of it is a reason to refuse or unpack it."""

    def _text_chunks(self) -> Iterator[bytes]:
        while chunk := self._stream.read(BLOCK_BYTES):
            yield without_binary(chunk)


def _is_binary(head: bytes) -> bool:
    # A file system can leave long runs of NUL in the log of a job that was killed.
    sample = head.replace(b"\0", b"")[:_SNIFF_BYTES] if b"\0" in head else head[:_SNIFF_BYTES]
    if not sample:
        return 0 < len(head) < BLOCK_BYTES
    odd = sample.translate(None, _PRINTABLE)
    letters = sum(len(char.encode()) for char in odd.decode(errors="ignore") if char > "\x9f")
    return len(odd) - letters > 0.25 * len(sample)


def _wide_encoding(head: bytes) -> str | None:
    for bom, encoding in _BOMS:
        if head.startswith(bom):
            return encoding
    even, odd = head[0:4096:2], head[1:4096:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > 0.8 * len(high) and low.count(0) < 0.1 * len(low):
            return encoding
    return None
