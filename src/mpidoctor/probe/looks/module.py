"""A program or library, opened once for all the ranks that map it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import zlib
from collections.abc import Iterator
from ctypes import byref, c_uint64, c_void_p

from ..records.looks import StackFrame
from . import cfi, libdw, source_lines
from .image import Image
from .machine import Machine

_DEBUG_FOLDER = "/usr/lib/debug"
# Its lines tell a user nothing, and unpacking them takes longer than all the rest.
_C_LIBRARY = ("libc.so", "libc-2.")


class Module:
    """Addresses are the linker's. `root` leads to the file system that the rank sees."""

    def __init__(self, dw: ctypes.CDLL, path: str, root: str, descriptor: int) -> None:
        self.path, self.image = path, Image(descriptor)
        self._dw, self._root, self._descriptor = dw, root, descriptor
        self._rules: dict[int, cfi.Rule | None] = {}
        self._symbols: dict[int, tuple[str | None, range]] = {}
        self._frames: dict[int, list[StackFrame]] = {}
        # Our own search, since libdw's would ask a debuginfod server.
        self._find = libdw.FindDebuginfo(lambda *given: self._open_debug_file(*given[5:7]))
        self._callbacks = (c_void_p * 4)(None, ctypes.cast(self._find, c_void_p), None, None)
        self._session = dw.dwfl_begin(self._callbacks)
        name, copy = os.fsencode(path), os.dup(descriptor)
        self._handle = dw.dwfl_report_elf(self._session, name, name, copy, 0, True)
        if not self._handle:
            os.close(copy)
        dw.dwfl_report_end(self._session, None, None)

    def close(self) -> None:
        self._dw.dwfl_end(self._session)
        os.close(self._descriptor)

    def rule_at(self, address: int, machine: Machine) -> cfi.Rule | None:
        if address not in self._rules:
            self._rules[address] = cfi.read_rule(self._dw, self._handle, address, machine)
        return self._rules[address]

    def function_at(self, address: int) -> range:
        """The code of the function with this address; empty if unknown."""
        # A static program may have no table of its functions.
        return self.image.function_at(address) or self._symbol(address)[1]

    def starts_function(self, address: int) -> bool:
        return bool(self.image.read(address, 1)) and self.function_at(address).start == address

    def symbol_at(self, address: int) -> str | None:
        return self._symbol(address)[0]

    def _symbol(self, address: int) -> tuple[str | None, range]:
        """Only a symbol that covers the address: the nearest one may be another function's."""
        if address not in self._symbols:
            offset, symbol = c_uint64(), libdw.Symbol()
            name = self._dw.dwfl_module_addrinfo(
                self._handle, address, byref(offset), byref(symbol), None, None, None
            )
            start = address - offset.value
            self._symbols[address] = (
                (name.decode(errors="replace").partition("@")[0], range(start, start + symbol.size))
                if name and offset.value < symbol.size
                else (None, range(0))
            )
        return self._symbols[address]

    def frames_at(self, address: int) -> list[StackFrame]:
        """The functions that were inlined here, innermost first, and then the real one."""
        if address not in self._frames:
            lines: list[source_lines.Place] = [(None, None, None)]
            if not os.path.basename(self.path).startswith(_C_LIBRARY):
                lines = source_lines.at(self._dw, self._handle, address)
            *inlined, (_, file, line) = lines
            places = [*inlined, (self.symbol_at(address), file, line)]
            self._frames[address] = [StackFrame(self.path, address, *place) for place in places]
        return self._frames[address]

    def _open_debug_file(self, link: bytes | None, checksum: int) -> int:
        if link and not checksum:  # The file that dwz shares out, which libdw finds by itself.
            return -1
        for path, needs_checksum in self._debug_files(os.fsdecode(link or b"")):
            with contextlib.suppress(OSError):
                if os.path.isfile(path) and (not needs_checksum or _checksum(path) == checksum):
                    return os.open(path, os.O_RDONLY)
        return -1

    def _debug_files(self, link: str) -> Iterator[tuple[str, bool]]:
        bits, address = c_void_p(), c_uint64()
        size = self._dw.dwfl_module_build_id(self._handle, byref(bits), byref(address))
        if size > 0:
            name = ctypes.string_at(bits, size).hex()
            yield f"{self._root}{_DEBUG_FOLDER}/.build-id/{name[:2]}/{name[2:]}.debug", False
        if link:
            beside = os.path.dirname(self.path)
            for folder in (beside, f"{beside}/.debug", _DEBUG_FOLDER + beside):
                yield f"{self._root}{folder}/{link}", True


def _checksum(path: str) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
