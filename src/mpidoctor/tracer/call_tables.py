"""Reads the file of a rank's MPI calls. Its layout is c/calls_format.h."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Optional

from mpidoctor.errors import InputError
from mpidoctor.record import calls as kept
from mpidoctor.record.calls import Call, Collective, Communicator, Handles, Operation, RankCalls
from mpidoctor.record.files import read_head
from mpidoctor.tracer.tables import ADDRESS_BITS, Frame, RawTrace

MAGIC = b"MPIDCAL1"
RECENT_CALLS, COMMUNICATORS, RECENT_COLLECTIVES, REQUESTS = 8, 256, 16, 4096
CHANNELS, FUNCTION_SLOTS, NAME_BYTES, THREAD_STARTS = 8192, 256, 32, 16
ANY, HANDLE_BYTES = -1, 16384
RETURNED, OPAQUE, AWAITS_UNKNOWN = 1, 2, 4
ACTIVE, BUFFERED = 1, 4
ALLOWS_THREADS, CALLS_FROM_THREADS, UNCOUNTED = 1, 2, 4

_OPERATION = "2Q2iI4x"
_HEADER = struct.Struct(f"<8s2q3Q{THREAD_STARTS}Q")
_NAME = struct.Struct(f"{NAME_BYTES}s")
_CALL = struct.Struct(f"<2Q4I{_OPERATION * 2}")
_COLLECTIVE = struct.Struct("<2i2I")
_COMMUNICATOR = struct.Struct(f"<3Q{RECENT_COLLECTIVES * _COLLECTIVE.size}s")
_REQUEST = struct.Struct(f"<Q2I{_OPERATION}")
_CHANNEL = struct.Struct("<i2h2IQq")
_PARTS = {
    _HEADER: 1,
    _NAME: FUNCTION_SLOTS,
    _CALL: RECENT_CALLS,
    _COMMUNICATOR: COMMUNICATORS,
    _REQUEST: REQUESTS,
    _CHANNEL: CHANNELS,
}
FILE_BYTES = sum(layout.size * count for layout, count in _PARTS.items())
_ACTIONS = (
    "",
    kept.RECEIVE,
    kept.PROBE,
    kept.SEND,
    kept.SYNCHRONOUS_SEND,
    kept.COLLECTIVE,
    kept.UNKNOWN,
)
# A site that never held this many handles cannot matter, and most are such.
_LEAST_HANDLES = 8

# Gives the index in Trace.sites of the stack with a number and a generation.
_SiteIndex = Callable[[int, int], Optional[int]]


class Channel(NamedTuple):
    sent: int
    received: int
    # Of the last message that was sent.
    communicator: int
    tag: int


class RawCalls(NamedTuple):
    # Without what takes the other ranks' tables: `world` and `unreceived`.
    calls: RankCalls
    handles: list[Handles]
    # A hash of the launcher's name for the job, or 0.
    job: int
    # By peer and lane, either of which may be ANY.
    channels: dict[tuple[int, int], Channel]
    # Of the functions, by their numbers.
    names: Sequence[str] = ()


def read_calls(path: Path, table: RawTrace, sites: dict[tuple[Frame, ...], int]) -> RawCalls:
    """`table` is the same process's trace, which has the stacks. New ones are added to `sites`."""
    content = read_head(path, FILE_BYTES + 1)
    if not content.startswith(MAGIC):
        raise InputError(f"{path}: not a table of calls of this version of mpidoctor")
    if len(content) != FILE_BYTES:
        raise InputError(f"{path}: the table is damaged: it should have {FILE_BYTES} bytes")

    def site_index(stack: int, generation: int) -> int | None:
        found = table.sites.get((stack, generation))
        return sites.setdefault(tuple(found.stack.frames), len(sites)) if found else None

    try:
        return _decode(content, table, site_index)
    except (IndexError, ValueError):
        raise InputError(f"{path}: the table is damaged: it holds a bad entry") from None


def _rows(content: bytes) -> Iterator[list[tuple[int, ...]]]:
    start = 0
    for layout, count in _PARTS.items():
        end = start + layout.size * count
        yield list(layout.iter_unpack(content[start:end]))
        start = end


def _decode(content: bytes, table: RawTrace, site_index: _SiteIndex) -> RawCalls:
    [header], name_rows, call_rows, communicators, requests, channels = _rows(content)
    rank, size, job, flags, _, *starts = header[1:]
    if not 0 <= rank < size:
        raise ValueError
    names = [bytes(name).partition(b"\0")[0].decode() for (name,) in name_rows]
    requests = [row for row in requests if row[0] and row[2] & ACTIVE]
    opened = (each for row in requests for each in _operations(row[3:]))
    starts = starts if flags & ALLOWS_THREADS else []
    calls = RankCalls(
        rank=rank,
        size=size,
        recent=[_call(row, requests, names, site_index) for row in sorted(call_rows) if row[0]],
        communicators=[_communicator(row, names, site_index) for row in communicators if row[0]],
        receives=[each for each in opened if each.action == kept.RECEIVE],
        is_counted=not flags & UNCOUNTED,
        calls_from_threads=bool(flags & ALLOWS_THREADS and flags & CALLS_FROM_THREADS),
        thread_modules=[table.modules.get(each >> ADDRESS_BITS, "") for each in starts if each],
    )
    handles = [
        Handles(
            function=names[function],
            site=site_index(*key),
            peak=stack.peak_count,
            history=[(seconds, held // HANDLE_BYTES) for seconds, held in stack.history],
        )
        for key, (function, stack) in table.sites.items()
        if stack.peak_count >= _LEAST_HANDLES
    ]
    used = {(row[0], row[1]): Channel(*row[3:]) for row in channels if row[2]}
    return RawCalls(calls, handles, job, used, names)


def _operations(fields: Sequence[int]) -> Iterator[Operation]:
    for start in range(0, len(fields), 5):
        communicator, count, peer, tag, action = fields[start : start + 5]
        if action:
            yield Operation(_ACTIONS[action], communicator, _given(peer), _given(tag), count)


def _given(value: int) -> int | None:
    return None if value == ANY else value


def _call(
    row: Sequence[int], requests: list[tuple[int, ...]], names: list[str], site_index: _SiteIndex
) -> Call:
    serial, began_ns, function, flags, stack, generation = row[:6]
    operations = list(_operations(row[6:]))
    if not flags & RETURNED:
        awaited = (x for x in requests if x[1] == serial % (1 << 32) and not x[2] & BUFFERED)
        operations += [each for request in awaited for each in _operations(request[3:])]
        operations += [Operation()] if flags & AWAITS_UNKNOWN else []
    return Call(
        names[function],
        site_index(stack, generation),
        round(began_ns / 1e9, 3),
        operations,
        bool(flags & RETURNED),
        bool(flags & OPAQUE),
    )


def _communicator(row: Sequence[int], names: list[str], site_index: _SiteIndex) -> Communicator:
    identity, size, count, ring = row
    entries = list(_COLLECTIVE.iter_unpack(bytes(ring)))
    # The oldest entry is the next to be overwritten, and may have been in part.
    numbers = range(max(1, count - RECENT_COLLECTIVES + 2), count + 1) if size > 1 else ()
    recent = (entries[number % RECENT_COLLECTIVES] for number in numbers)
    return Communicator(
        identity,
        size,
        count,
        tuple(Collective(names[x], _given(root), site_index(*site)) for x, root, *site in recent),
    )
