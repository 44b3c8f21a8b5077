"""Reads the file that the preload library writes. Its layout is c/format.h."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from mpidoctor.errors import InputError

MAGIC = b"MPIDTRC1"
FRAMES, STACKS, POINTS, FAILURES, MODULES, PATH_BYTES = 48, 1024, 48, 64, 1024, 98304
COUNT_UNIT, FIRST_CALL_KIND, FIRST_STALE_KIND, FIRST_STALE_WRITE_KIND = 256, 256, 512, 768
WATCHED_BUFFERS, MISSED_BUFFERS = 1, 2
ADDRESS_BITS = 48
PYTHON_FRAME, NAME_BITS, LINE_BITS = 1 << 63, 18, 24

_HEADER = struct.Struct(f"<8s2q3Q2HIQ3Q3Q128s{POINTS}Q")
_MODULE = struct.Struct("<4Q")
_STACK = struct.Struct(f"<7Q{FRAMES}Q")
_FAILURE = struct.Struct(f"<32s64s4q4Q{FRAMES}Q")
_POINT = struct.Struct(f"<{STACKS}Q")
_MODULES_AT = _HEADER.size
_PATHS_AT = _MODULES_AT + MODULES * _MODULE.size
_FAILURES_AT = _PATHS_AT + PATH_BYTES
_STACKS_AT = _FAILURES_AT + FAILURES * _FAILURE.size
_HISTORY_AT = _STACKS_AT + STACKS * _STACK.size
# Only the file of a Python process has these names, and goes on past here.
_PYTHON_NAMES_AT = NATIVE_FILE_BYTES = _HISTORY_AT + POINTS * _POINT.size
FILE_BYTES = _PYTHON_NAMES_AT + (1 << NAME_BITS)

Kind = Literal["pinned", "heap", "mmap", "call"]
_KINDS: tuple[Kind, ...] = ("pinned", "heap", "mmap")
_MAPPED = _KINDS.index("mmap") + 1
# A module's path and a return address within its ELF file. Code in no module has the path "".
# Python code has its file and function, joined by IN_PYTHON, and its line.
Frame = tuple[str, int]
IN_PYTHON = "\0"


class RawStack(NamedTuple):
    kind: Kind
    frames: list[Frame]
    live_bytes: int
    live_count: int
    peak_bytes: int
    peak_count: int
    # (seconds, live bytes), evenly spread, and then the last value.
    history: list[tuple[float, int]]


class RawSite(NamedTuple):
    """Where an MPI function is called. call_tables.py has its name."""

    function: int
    stack: RawStack


class RawStaleUse(NamedTuple):
    """One call site's uses of registrations whose memory had been unmapped."""

    function: int
    was_written: bool
    times: int
    largest_bytes: int
    frames: list[Frame]


class RawFailure(NamedTuple):
    """Failures of one call, errno and stack. The time and the arguments are the latest one's."""

    call: str
    errno: int
    count: int  # type: ignore[assignment]
    seconds: float
    arguments: dict[str, int]
    frames: list[Frame]


class RawTrace(NamedTuple):
    node: str
    pid: int
    rank: int | None
    executable: str
    started: float
    seconds: float
    stacks: list[RawStack]
    failures: list[RawFailure]
    objects: dict[str, int]
    sees_mmap: bool | None
    # Records that a full table had no room for.
    dropped: int
    # By the stack's number and generation.
    sites: dict[tuple[int, int], RawSite]
    modules: dict[int, str]
    stale_uses: list[RawStaleUse]
    flags: int


def read_trace(path: Path, alive_at: float | None = None) -> RawTrace:
    """A killed process's file ends at its last traced call, which may be long before its death.

    `alive_at`, a Unix time at which the process still ran, extends the history to then.
    """
    try:
        with open(path, "rb", opener=_without_waiting) as file:
            # Buffered, since one read of a network file system may return only a part.
            content = file.read(FILE_BYTES + 1)
            header_after = os.pread(file.fileno(), _HEADER.size, 0)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if not content.startswith(MAGIC):
        raise InputError(f"{path}: not a trace of this version of mpidoctor")
    if len(content) not in (NATIVE_FILE_BYTES, FILE_BYTES):
        sizes = f"{NATIVE_FILE_BYTES} or {FILE_BYTES}"
        raise InputError(f"{path}: the trace is damaged: it should have {sizes} bytes")
    try:
        return _decode(content, header_after, alive_at)
    except (IndexError, ValueError, struct.error):
        raise InputError(f"{path}: the trace is damaged: a table holds a bad entry") from None


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _decode(content: bytes, header_after: bytes, alive_at: float | None) -> RawTrace:
    header = _HEADER.unpack_from(content)
    pid, rank, started_ns, elapsed_ns, interval_ns, mmap_test, flags, keys, dropped = header[1:10]
    if pid <= 0 or not interval_ns:
        raise ValueError
    # A point whose time changed during the read was being overwritten.
    times = zip(header[-POINTS:], _HEADER.unpack(header_after)[-POINTS:])
    points = sorted(
        (time_ns, _POINT.unpack_from(content, _HISTORY_AT + slot * _POINT.size))
        for slot, (time_ns, after_ns) in enumerate(times)
        if 0 < time_ns == after_ns <= elapsed_ns and time_ns % interval_ns == 0
    )
    end_ns = max(elapsed_ns, int(alive_at * 1e9) - started_ns if alive_at else 0)
    while end_ns // interval_ns > POINTS:
        interval_ns *= 2
    grid = [(time_ns, dict(points).get(time_ns)) for time_ns in range(0, end_ns, interval_ns)[1:]]
    paths = _module_paths(content)
    sees_mmap = (None, True, False)[mmap_test]
    stacks, sites, stale_uses = [], {}, []
    for index, row in enumerate(_rows(content, _STACK, _STACKS_AT, STACKS)):
        kind, generation, live, count, peak, peak_count, depth, *frames = row
        if kind >= FIRST_STALE_KIND:
            use = (kind % FIRST_CALL_KIND, kind >= FIRST_STALE_WRITE_KIND, peak_count // COUNT_UNIT)
            stale_uses.append(RawStaleUse(*use, peak, _frames(content, frames, depth, paths)))
            continue
        is_call = kind >= FIRST_CALL_KIND
        # Where hooks hide munmap, whatever was mapped before them would look leaked.
        if not is_call and (not kind or not peak_count or (kind == _MAPPED and not sees_mmap)):
            continue
        history = [
            (time_ns / 1e9, values[index] if values else live)
            for time_ns, values in grid
            if values or time_ns >= elapsed_ns
        ]
        stack = RawStack(
            "call" if is_call else _KINDS[kind - 1],
            _frames(content, frames, depth, paths),
            live,
            round(count / COUNT_UNIT),
            max(peak, live),
            round(max(peak_count, count) / COUNT_UNIT),
            [*history, (end_ns / 1e9, live)],
        )
        if is_call:
            sites[index, generation] = RawSite(kind - FIRST_CALL_KIND, stack)
        else:
            stacks.append(stack)
    return RawTrace(
        _text(header[16]),
        pid,
        rank if rank >= 0 else None,
        paths.get(1, ""),
        started_ns / 1e9,
        end_ns / 1e9,
        stacks,
        sorted(_failures(content, paths), key=lambda failure: failure.seconds),
        dict(zip(("qp", "cq", "srq"), header[13:16])) | ({"key": keys} if keys else {}),
        sees_mmap,
        dropped,
        sites,
        paths,
        [use for use in stale_uses if use.times],
        flags,
    )


def _rows(content: bytes, layout: struct.Struct, start: int, count: int) -> Iterator[Sequence[int]]:
    return layout.iter_unpack(content[start : start + count * layout.size])


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


def _module_paths(content: bytes) -> dict[int, str]:
    """By the number that frames use, which starts at 1."""
    pool = content[_PATHS_AT:_FAILURES_AT]
    return {
        number: pool[at : pool.index(0, at)].decode(errors="replace")
        for number, (_, _, end, at) in enumerate(_rows(content, _MODULE, _MODULES_AT, MODULES), 1)
        if end
    }


def _frames(
    content: bytes, frames: Sequence[int], depth: int, paths: dict[int, str]
) -> list[Frame]:
    if depth > FRAMES:
        raise ValueError
    return [_frame(content, frame, paths) for frame in frames[:depth]]


def _frame(content: bytes, frame: int, paths: dict[int, str]) -> Frame:
    if frame < PYTHON_FRAME:
        module, address = divmod(frame, 1 << ADDRESS_BITS)
        return paths.get(module, ""), address
    places, line = divmod(frame - PYTHON_FRAME, 1 << LINE_BITS)
    starts = (_PYTHON_NAMES_AT + place for place in divmod(places, 1 << NAME_BITS))
    names = (content[at : content.index(0, at)].decode(errors="replace") for at in starts)
    return IN_PYTHON.join(names), line


def _failures(content: bytes, paths: dict[int, str]) -> Iterator[RawFailure]:
    for call, names, *row in _FAILURE.iter_unpack(content[_FAILURES_AT:_STACKS_AT]):
        errno, count, time_ns, depth = row[:4]
        if count > 0:
            arguments = dict(zip(_text(names).split(), row[4:8]))
            frames = _frames(content, row[8:], depth, paths)
            yield RawFailure(_text(call), errno, count, time_ns / 1e9, arguments, frames)
