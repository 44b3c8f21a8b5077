"""Facts from an ELF file, read without loading it."""

from __future__ import annotations

import os
import re
import struct
from typing import BinaryIO, NamedTuple

MAGIC = b"\x7fELF"
_PT_INTERP = 3
_SHT_NOBITS = 8
_LARGEST_READ_BYTES = 64 * 2**20


class _Section(NamedTuple):
    name: int
    kind: int
    address: int
    offset: int
    size: int


class Elf:
    """A 64-bit file's read-only data and exported strings. Any other file has none."""

    def __init__(self, path: str, interpreter_only: bool = False) -> None:
        self.valid = False
        self.interpreter: str | None = None
        self.constants = b""
        self._constants_address = 0
        self._symbols = self._names = b""
        self._order = "<"
        if not os.path.isfile(path):
            return
        try:
            with open(path, "rb") as file:
                header = file.read(64)
                if header[:5] != MAGIC + b"\2":
                    return
                self._order = "<" if header[5] == 1 else ">"
                self._read_interpreter(file, header)
                if not interpreter_only:
                    self._read_sections(file, header)
                self.valid = True
        except (OSError, struct.error, IndexError, ValueError, OverflowError):
            return

    def search(self, pattern: bytes) -> str | None:
        """The first group of a pattern in the read-only data."""
        found = re.search(pattern, self.constants)
        return found.group(1).decode(errors="replace") if found else None

    def mentions(self, name: str) -> bool:
        """Whether the file exports or imports a symbol, or needs a library, that starts so."""
        return b"\0" + name.encode() in self._names

    def exported_text(self, symbol: str) -> str | None:
        wanted = symbol.encode() + b"\0"
        if wanted not in self._names or len(self._symbols) % 24:
            return None
        for name, address in struct.iter_unpack(self._order + "I4xQ8x", self._symbols):
            start = address - self._constants_address
            if self._names.startswith(wanted, name) and 0 <= start < len(self.constants):
                end = self.constants.find(b"\0", start)
                return self.constants[start:end].decode(errors="replace")
        return None

    def _read_interpreter(self, file: BinaryIO, header: bytes) -> None:
        start, size, count = struct.unpack_from(self._order + "Q14xHH", header, 32)
        table = _read(file, start, size * count)
        for index in range(count):
            kind, offset, length = struct.unpack_from(self._order + "I4xQ16xQ", table, index * size)
            if kind == _PT_INTERP:
                self.interpreter = os.fsdecode(_read(file, offset, length).split(b"\0")[0])

    def _read_sections(self, file: BinaryIO, header: bytes) -> None:
        start, size, count, titles_index = struct.unpack_from(self._order + "Q10xHHH", header, 40)
        table = _read(file, start, size * count)
        sections = [
            _Section(*struct.unpack_from(self._order + "II8xQQQ", table, index * size))
            for index in range(count)
        ]
        titles = _read(file, sections[titles_index].offset, sections[titles_index].size)
        for section in sections:
            if section.kind == _SHT_NOBITS:
                continue
            if titles.startswith(b".rodata\0", section.name):
                self.constants = _read(file, section.offset, section.size)
                self._constants_address = section.address
            elif titles.startswith(b".dynsym\0", section.name):
                self._symbols = _read(file, section.offset, section.size)
            elif titles.startswith(b".dynstr\0", section.name):
                self._names = _read(file, section.offset, section.size)


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(min(size, _LARGEST_READ_BYTES))
