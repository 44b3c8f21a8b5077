"""The file and line of an address, and the functions that were inlined there."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import Optional

from .libdw import Opaque

_DW_TAG_INLINED_SUBROUTINE, _DW_TAG_SUBPROGRAM = _FUNCTIONS = 0x1D, 0x2E
# Modules and namespaces, which hold functions but have no addresses.
_CONTAINERS = (0x1E, 0x39)
_DW_AT_NAME, _DW_AT_COMP_DIR, _DW_AT_LINKAGE_NAME = 0x03, 0x1B, 0x6E
_DW_AT_LANGUAGE, _DW_AT_DECL_LINE, _DW_AT_CALL_FILE, _DW_AT_CALL_LINE = 0x13, 0x3B, 0x58, 0x59
_FORTRANS = (0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D)

Entry = ctypes.Array[c_uint64]
# Function, file and line.
Place = tuple[Optional[str], Optional[str], Optional[int]]


def at(dw: ctypes.CDLL, module: int, address: int) -> list[Place]:
    """Innermost first. The last is in the real function, which the symbol table names."""
    bias = c_uint64()
    dwarf = dw.dwfl_module_getdwarf(module, byref(bias))
    address -= bias.value
    unit = _unit(dw, module, dwarf, address) if dwarf else None
    row = dw.dwarf_getsrc_die(unit, address) if unit else None
    if not unit or not row:
        return [(None, None, None)]
    folder, number = _text(dw, unit, _DW_AT_COMP_DIR), c_int()
    dw.dwarf_lineno(row, byref(number))
    file, line = _path(folder, dw.dwarf_linesrc(row, None, None)), number.value
    files = c_void_p()
    dw.dwarf_getsrcfiles(unit, byref(files), None)
    is_fortran = _number(dw, unit, _DW_AT_LANGUAGE) in _FORTRANS
    places: list[Place] = []
    for scope in reversed(_scopes(dw, unit, address)):
        tag = dw.dwarf_tag(scope)
        # gfortran gives some calls of generic procedures the line of the caller's heading.
        if is_fortran and tag in _FUNCTIONS and line == _number(dw, scope, _DW_AT_DECL_LINE):
            line = 0
        if tag == _DW_TAG_INLINED_SUBROUTINE:
            name = _text(dw, scope, _DW_AT_LINKAGE_NAME) or _text(dw, scope, _DW_AT_NAME)
            places.append((name, file, line or None))
            index, line = _number(dw, scope, _DW_AT_CALL_FILE), _number(dw, scope, _DW_AT_CALL_LINE)
            file = _path(folder, dw.dwarf_filesrc(files, index, None, None))
    return [*places, (None, file, line or None)]


def _unit(dw: ctypes.CDLL, module: int, dwarf: int, address: int) -> Entry | None:
    unit = Opaque()
    if dw.dwarf_addrdie(dwarf, address, unit):
        return unit
    # LLVM's compilers write no index of addresses.
    each, bias = None, c_uint64()
    while each := dw.dwfl_module_nextcu(module, each, byref(bias)):
        if dw.dwarf_haspc(each, address) > 0:
            return Opaque.from_buffer_copy(ctypes.string_at(each, ctypes.sizeof(Opaque)))
    return None


def _scopes(dw: ctypes.CDLL, parent: Entry, address: int) -> list[Entry]:
    """The entries below this one that cover the address, outermost first."""
    child, functions = Opaque(), []
    is_last = dw.dwarf_child(parent, child)
    while not is_last:
        if dw.dwarf_haspc(child, address) > 0:
            return [child, *_scopes(dw, child, address)]
        tag = dw.dwarf_tag(child)
        if tag in _CONTAINERS and (found := _scopes(dw, child, address)):
            return found
        if tag == _DW_TAG_SUBPROGRAM:
            functions.append(Opaque.from_buffer_copy(child))
        is_last = dw.dwarf_siblingof(child, child)
    # Fortran's contained procedures and OpenMP's regions lie outside their parent's addresses.
    return next(filter(None, (_scopes(dw, each, address) for each in functions)), [])


def _text(dw: ctypes.CDLL, entry: Entry, name: int) -> str | None:
    attribute = Opaque()
    text = dw.dwarf_formstring(dw.dwarf_attr_integrate(entry, name, attribute))
    return os.fsdecode(text) if text else None


def _number(dw: ctypes.CDLL, entry: Entry, name: int) -> int:
    attribute, number = Opaque(), c_uint64()
    dw.dwarf_formudata(dw.dwarf_attr_integrate(entry, name, attribute), byref(number))
    return number.value


def _path(folder: str | None, file: bytes | None) -> str | None:
    if not file:
        return None
    # Distributions make the folder relative, and libdw has then put it in front already.
    start = folder if folder and os.path.isabs(folder) else ""
    return os.path.normpath(os.path.join(start, os.fsdecode(file)))
