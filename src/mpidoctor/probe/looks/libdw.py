"""The parts of elfutils' libdw that we use, under their C names."""

from __future__ import annotations

import ctypes
import functools
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

_P = c_void_p
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "dwfl_begin": (_P, _P),
    "dwfl_end": (None, _P),
    "dwfl_report_elf": (_P, _P, c_char_p, c_char_p, c_int, c_uint64, c_bool),
    "dwfl_report_end": (c_int, _P, _P, _P),
    "dwfl_module_build_id": (c_int, _P, _P, _P),
    "dwfl_module_eh_cfi": (_P, _P, _P),
    "dwfl_module_dwarf_cfi": (_P, _P, _P),
    "dwfl_module_addrinfo": (c_char_p, _P, c_uint64, _P, _P, _P, _P, _P),
    "dwfl_module_getdwarf": (_P, _P, _P),
    "dwfl_module_nextcu": (_P, _P, _P, _P),
    "dwarf_cfi_addrframe": (c_int, _P, c_uint64, _P),
    "dwarf_frame_info": (c_int, _P, _P, _P, _P),
    "dwarf_frame_cfa": (c_int, _P, _P, _P),
    "dwarf_frame_register": (c_int, _P, c_int, _P, _P, _P),
    "dwarf_addrdie": (_P, _P, c_uint64, _P),
    "dwarf_haspc": (c_int, _P, c_uint64),
    "dwarf_getsrc_die": (_P, _P, c_uint64),
    "dwarf_linesrc": (c_char_p, _P, _P, _P),
    "dwarf_lineno": (c_int, _P, _P),
    "dwarf_getsrcfiles": (c_int, _P, _P, _P),
    "dwarf_filesrc": (c_char_p, _P, c_size_t, _P, _P),
    "dwarf_child": (c_int, _P, _P),
    "dwarf_siblingof": (c_int, _P, _P),
    "dwarf_tag": (c_int, _P),
    "dwarf_attr_integrate": (_P, _P, c_uint, _P),
    "dwarf_formstring": (c_char_p, _P),
    "dwarf_formudata": (c_int, _P, _P),
}
# Dwarf_Die and Dwarf_Attribute, which only libdw looks into.
Opaque = c_uint64 * 4
FindDebuginfo = ctypes.CFUNCTYPE(c_int, _P, _P, _P, c_uint64, _P, c_char_p, ctypes.c_uint32, _P)


class Operation(ctypes.Structure):
    _fields_ = (
        ("atom", ctypes.c_uint8),
        ("number", ctypes.c_int64),
        ("number2", ctypes.c_int64),
        ("offset", c_uint64),
    )


class Symbol(ctypes.Structure):
    _fields_ = (("head", c_uint64), ("value", c_uint64), ("size", c_uint64))


@functools.cache
def load() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libdw.so.1")
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError):
        return None
    return library


free = ctypes.CDLL(None).free
free.restype, free.argtypes = None, [_P]
