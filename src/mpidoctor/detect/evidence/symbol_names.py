"""Linker names as the programmer wrote them."""

from __future__ import annotations

import ctypes
import re
from functools import cache

# GCC's copies of a function: solve.part.0, solve.cold.
_CLONE = re.compile(r"(?:\.(?:part|isra|constprop|cold|lto_priv|_omp_fn|localalias)|\.\d+)+$")
# gfortran, Intel and flang.
_MODULE_PROCEDURE = re.compile(
    r"__([a-z]\w*)_MOD_(\w+)|([a-z]\w*)_mp_(\w+)_|_QM([a-z0-9_]+)P([a-z0-9_]+)"
)
_FORTRAN_FILE = re.compile(r"\.f(?:or|tn|\d\d)?$", re.IGNORECASE)


def readable(symbol: str, file: str | None) -> str:
    name = _CLONE.sub("", symbol.partition("@")[0])
    if name.startswith("_Z"):
        return _without_parameters(_demangle(name))
    if found := _MODULE_PROCEDURE.fullmatch(name):
        return "::".join(filter(None, found.groups()))
    if name == "MAIN__":
        return "main program"
    return name.removesuffix("_") if _FORTRAN_FILE.search(file or "") else name


def _without_parameters(name: str) -> str:
    """Template arguments go too: a container's run to hundreds of characters."""
    count = 0 if "operator<" in name or "operator>" in name else 1
    while count:
        name, count = re.subn(r"<[^<>]*>", "", name)
    name = name.replace("(anonymous namespace)::", "")
    name = re.sub(r"(?<!operator)\(.*", "", name)
    return name if "operator" in name else name.rpartition(" ")[2]


def _demangle(name: str) -> str:
    runtime = _cxx_runtime()
    text = runtime and runtime["demangle"](name.encode(), None, None, None)
    if not runtime or not text:
        return name
    try:
        return ctypes.string_at(text).decode(errors="replace")
    finally:
        runtime["free"](ctypes.c_void_p(text))


@cache
def _cxx_runtime() -> dict[str, ctypes._NamedFuncPointer] | None:
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except (OSError, AttributeError):
        return None
    demangle.restype = ctypes.c_void_p
    return {"demangle": demangle, "free": ctypes.CDLL(None)["free"]}
