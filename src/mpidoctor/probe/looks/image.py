"""The code of an ELF file and the tables that the loader uses, which stripping leaves in place."""

from __future__ import annotations

import bisect
import os
import struct
from functools import cached_property

from ..elf import MAGIC

_PT_LOAD, _PT_DYNAMIC, _PT_GNU_EH_FRAME = 1, 2, 0x6474E550
_DT_PLTRELSZ, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_JMPREL = 2, 5, 6, 7, 8, 23
# Version 1, with 32-bit entries that count from the table's header: what every linker writes.
_FUNCTION_TABLE = b"\x01\x1b\x03\x3b"
_ENTRY_BYTES = 24
_LONGEST_NAME = 256
_LARGEST_READ_BYTES = 64 << 20


class Image:
    """Addresses are the linker's. Anything but a 64-bit ELF file is empty."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        header = os.pread(descriptor, 64, 0)
        table = b""
        if len(header) == 64 and header.startswith(MAGIC + b"\2"):
            start, count = struct.unpack_from("=Q16xH", header, 32)
            table = os.pread(descriptor, 56 * count, start)
        # Kind, offset, address and size.
        self._segments = list(struct.iter_unpack("=I4xQQ8xQ16x", table[: len(table) // 56 * 56]))
        self._loaded = [segment[1:] for segment in self._segments if segment[0] == _PT_LOAD]

    def address_of(self, offset: int) -> int | None:
        for start, address, size in self._loaded:
            if start <= offset < start + size:
                return int(address + offset - start)
        return None

    def read(self, address: int, size: int) -> bytes:
        for offset, start, length in self._loaded:
            if start <= address < start + length:
                size = min(size, start + length - address, _LARGEST_READ_BYTES)
                return os.pread(self._descriptor, size, offset + address - start)
        return b""

    def function_at(self, address: int) -> range:
        """The code that shares an entry of the unwind table with this address; empty if none."""
        base, starts, entries = self._functions
        index = bisect.bisect_right(starts, address - base) - 1
        size = self.read(base + entries[index] + 12, 4) if index >= 0 else b""
        if len(size) == 4:
            start = base + starts[index]
            if address in (code := range(start, start + struct.unpack("=I", size)[0])):
                return code
        return range(0)

    def import_at(self, slot: int) -> str | None:
        """The symbol whose address the loader puts into this slot of the global offset table."""
        wanted, table = struct.pack("=Q", slot), self._relocations
        at = table.find(wanted)
        while at > 0 and at % _ENTRY_BYTES:
            at = table.find(wanted, at + 1)
        if at < 0:
            return None
        index = struct.unpack_from("=Q", table, at + 8)[0] >> 32
        symbol = self.read(self._dynamic.get(_DT_SYMTAB, -1) + index * _ENTRY_BYTES, 4)
        if not index or len(symbol) < 4:
            return None
        start = self._dynamic.get(_DT_STRTAB, -1) + struct.unpack("=I", symbol)[0]
        return self.read(start, _LONGEST_NAME).partition(b"\0")[0].decode(errors="replace") or None

    def _segment(self, wanted: int) -> tuple[int, bytes]:
        for kind, _, address, size in self._segments:
            if kind == wanted:
                return address, self.read(address, size)
        return 0, b""

    @cached_property
    def _functions(self) -> tuple[int, memoryview, memoryview]:
        base, table = self._segment(_PT_GNU_EH_FRAME)
        rows = table[12:] if table.startswith(_FUNCTION_TABLE) else b""
        numbers = memoryview(rows[: len(rows) // 8 * 8]).cast("i")
        return base, numbers[::2], numbers[1::2]

    @cached_property
    def _dynamic(self) -> dict[int, int]:
        _, table = self._segment(_PT_DYNAMIC)
        return dict(struct.iter_unpack("=QQ", table[: len(table) // 16 * 16]))

    @cached_property
    def _relocations(self) -> bytes:
        tables = (
            self.read(self._dynamic.get(start, -1), self._dynamic.get(size, 0))
            for start, size in ((_DT_JMPREL, _DT_PLTRELSZ), (_DT_RELA, _DT_RELASZ))
        )
        return b"".join(table[: len(table) // _ENTRY_BYTES * _ENTRY_BYTES] for table in tables)
