"""Return addresses to functions, files and lines."""

from __future__ import annotations

import bisect
import os
import re
import struct
import subprocess
from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from mpidoctor.detect.evidence.symbol_names import readable
from mpidoctor.record.trace import Frame
from mpidoctor.tracer.tables import IN_PYTHON

_FUNCTION_TYPES = (2, 10)  # STT_FUNC, STT_GNU_IFUNC
_ADDR2LINE_SECONDS = 60
_FILE_AND_LINE = re.compile(r"(?!\?\?)(.+):([1-9]\d*)(?: \(discriminator \d+\))?")


class _Place(NamedTuple):
    function: str | None
    file: str | None
    line: int | None


def resolve(module: str, addresses: set[int]) -> dict[int, list[Frame]]:
    """An address in inlined code has several frames, innermost first."""
    if IN_PYTHON in module:
        script, _, name = module.partition(IN_PYTHON)
        return {line: [Frame(function=name or None, file=script, line=line)] for line in addresses}
    # A return address may already belong to the next line, or the next function.
    calls = sorted(address - 1 for address in addresses if address > 0)
    names, places = _look_up(module, calls) if os.path.isfile(module) else ({}, {})
    frames = {}
    for address in addresses:
        *inlined, outer = places.get(address - 1) or [_Place(None, None, None)]
        outer = outer._replace(function=outer.function or names.get(address - 1))
        frames[address] = [
            Frame(module, address, function and readable(function, file), file, line)
            for function, file, line in (*inlined, outer)
        ]
    return frames


def _look_up(module: str, calls: list[int]) -> tuple[dict[int, str], dict[int, list[_Place]]]:
    names: dict[int, str] = {}
    try:
        with open(module, "rb") as file:
            elf = ELFFile(file)
            names = _function_names(elf, calls)
            places = _ask_addr2line(module, calls)
            return names, dict(_read_line_tables(elf, calls)) if places is None else places
    except Exception:  # pyelftools raises nearly anything on a file that it does not understand.
        return names, {}


def _function_names(elf: Any, calls: list[int]) -> dict[int, str]:
    """Only a symbol that covers the address counts. In a stripped library addr2line takes the
    nearest one, and so names MPI calls that were never made."""
    table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
    if table is None or elf.elfclass != 64:
        return {}
    strings, names = table.stringtable.data(), {}
    layout = ("<" if elf.little_endian else ">") + "IBxHQQ"
    # A hundred times as fast as the table's own iterator.
    for name, info, section, start, size in struct.iter_unpack(layout, table.data()):
        if section and info & 0xF in _FUNCTION_TYPES:
            for call in _between(calls, start, start + size):
                names[call] = strings[name : strings.index(b"\0", name)].decode(errors="replace")
    return names


def _between(calls: list[int], start: int, end: int) -> list[int]:
    return calls[bisect.bisect_left(calls, start) : bisect.bisect_left(calls, end)]


def _ask_addr2line(module: str, calls: list[int]) -> dict[int, list[_Place]] | None:
    try:
        done = subprocess.run(
            ["addr2line", "-a", "-f", "-i", "-e", os.path.abspath(module)],
            input="".join(f"{call:#x}\n" for call in calls).encode(),
            capture_output=True,
            # Otherwise it may ask a server for debug information.
            env={**os.environ, "DEBUGINFOD_URLS": "", "LC_ALL": "C"},
            timeout=_ADDR2LINE_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return {}
    except (OSError, subprocess.CalledProcessError):
        return None
    parts = re.split(r"(?m)^(0x[0-9a-f]+)\n", done.stdout.decode(errors="replace"))
    places = {}
    for address, answer in zip(parts[1::2], parts[2::2]):
        lines = answer.splitlines()
        places[int(address, 16)] = [
            _Place(None if function == "??" else function, found[1], int(found[2]))
            for function, where in zip(lines[::2], lines[1::2])
            if (found := _FILE_AND_LINE.fullmatch(where))
        ]
    return places


def _read_line_tables(elf: Any, calls: list[int]) -> Iterator[tuple[int, list[_Place]]]:
    if not elf.get_section_by_name(".debug_info"):
        return
    dwarf = elf.get_dwarf_info()
    # Reading every unit of a large library would take minutes.
    ranges = dwarf.get_aranges()
    wanted = ranges and {ranges.cu_offset_at_addr(call) for call in calls}
    for unit in dwarf.iter_CUs():
        if wanted and unit.cu_offset not in wanted:
            continue
        if program := dwarf.line_program_for_CU(unit):
            states = [entry.state for entry in program.get_entries() if entry.state]
            for state, following in zip(states, states[1:]):
                if state.line and not state.end_sequence:
                    for call in _between(calls, state.address, following.address):
                        yield call, [_Place(None, _file_name(program, state.file), state.line)]


def _file_name(program: Any, number: int) -> str:
    first = 0 if program["version"] >= 5 else 1
    entry = program["file_entry"][number - first]
    folder = program["include_directory"][entry.dir_index - first] if entry.dir_index else b""
    return str(os.path.join(folder, entry.name).decode(errors="replace"))
