"""A process's memory, and the modules whose code it has mapped."""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import os
from typing import NamedTuple

from ..system import read_bytes
from .module import Module

_DELETED = " (deleted)"
_SECTION_TABLE_FIELDS = ((40, 8), (60, 4))


class Location(NamedTuple):
    module: Module
    address: int


class Memory:
    """Holds no descriptor, since a node can have more ranks than we may open files."""

    def __init__(self, pid: int) -> None:
        self._path = f"/proc/{pid}/mem"

    def read(self, address: int, size: int) -> bytes:
        """Less where the mapping ends, and nothing without permission."""
        with contextlib.suppress(OSError, OverflowError):
            descriptor = os.open(self._path, os.O_RDONLY)
            try:
                return os.pread(descriptor, size, address)
            finally:
                os.close(descriptor)
        return b""


class _Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    # Device, inode and path.
    file: tuple[bytes, ...]


class AddressSpace:
    """`modules` is shared by all processes. None stands for a file that cannot be opened."""

    def __init__(
        self, dw: ctypes.CDLL, pid: int, modules: dict[tuple[bytes, ...], Module | None]
    ) -> None:
        self.memory = Memory(pid)
        self._dw, self._folder, self._modules = dw, f"/proc/{pid}", modules
        self._lines = read_bytes(f"{self._folder}/maps").splitlines()
        self._code = [_mapping(line) for line in self._lines if b"xp " in line[:40]]
        self._starts = [mapping.start for mapping in self._code]

    def locate(self, pc: int) -> Location | None:
        index = bisect.bisect_right(self._starts, pc) - 1
        if index < 0 or pc >= self._code[index].end:
            return None
        mapping = self._code[index]
        if mapping.file not in self._modules:
            self._modules[mapping.file] = self._open(mapping)
        module = self._modules[mapping.file]
        address = module.image.address_of(pc - mapping.start + mapping.offset) if module else None
        return Location(module, address) if module and address is not None else None

    def _open(self, mapping: _Mapping) -> Module | None:
        if len(mapping.file) < 3:
            return None
        path, root = os.fsdecode(mapping.file[2]), f"{self._folder}/root"
        # A program that was rebuilt while it runs is still there as `exe`.
        ways = [f"{self._folder}/map_files/{mapping.start:x}-{mapping.end:x}", root + path]
        with contextlib.suppress(OSError):
            if os.readlink(f"{self._folder}/exe") == path:
                ways.insert(0, f"{self._folder}/exe")
        name = path.removesuffix(_DELETED)
        for way in ways:
            with contextlib.suppress(OSError):
                if os.path.isfile(way):  # Opening a device could have effects.
                    return Module(self._dw, name, root, os.open(way, os.O_RDONLY))
        if path == "[vdso]" or (path.endswith(_DELETED) and ".so" in path):
            with contextlib.suppress(OSError):
                return Module(self._dw, name, root, self._copy_from_memory(mapping.file))
        return None

    def _copy_from_memory(self, file: tuple[bytes, ...]) -> int:
        """A file with the mapped parts of one that is gone, which is enough to unwind."""
        # Through libc, since conda's Python is built without os.memfd_create.
        create = getattr(ctypes.CDLL(None), "memfd_create", None)
        descriptor = create(b"module", 0) if create else -1
        mappings = [_mapping(line) for line in self._lines if line.endswith(file[2])]
        for start, end, offset, _ in reversed([each for each in mappings if each.file == file]):
            os.pwrite(descriptor, self.memory.read(start, end - start), offset)
        if file[2] != b"[vdso]":
            for offset, size in _SECTION_TABLE_FIELDS:
                os.pwrite(descriptor, bytes(size), offset)
        return descriptor


def _mapping(line: bytes) -> _Mapping:
    addresses, _, offset, *file = line.split(None, 5)
    start, end = addresses.split(b"-")
    return _Mapping(int(start, 16), int(end, 16), int(offset, 16), tuple(file))
