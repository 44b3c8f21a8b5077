"""Turn the ranks' tables into one trace, and keep it in the record."""

from __future__ import annotations

import contextlib
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from mpidoctor.errors import MpidoctorError
from mpidoctor.record import layout, store
from mpidoctor.record.files import read_head
from mpidoctor.record.record import Record
from mpidoctor.record.trace import (
    FailedCall,
    Frame,
    Holding,
    Stack,
    StaleUse,
    Trace,
    TracedProcess,
)
from mpidoctor.tracer.call_tables import read_calls
from mpidoctor.tracer.symbols import resolve
from mpidoctor.tracer.tables import (
    FILE_BYTES,
    MISSED_BUFFERS,
    WATCHED_BUFFERS,
    RawStack,
    RawTrace,
    read_trace,
)
from mpidoctor.tracer.worlds import Member, join_worlds

# A stack that never held this much cannot matter, and most are such.
_LEAST_HEAP_BYTES = 16 << 10
_CLOCK_SKEW_SECONDS = 5
_CALLS = ".calls"
# These take each function from the verbs library's own handle, where no preload can stand.
_FINDS_VERBS_ITSELF = re.compile(r"lib[nr]ccl\.so|nvshmem_transport_ib")
# The frames of each call site, with its index in Trace.sites.
_Sites = dict[tuple[tuple[str, int], ...], int]


def update_trace(folder: Path, record: Record) -> None:
    """Resolve the tables in a record, unless its saved trace was made from the same ones."""
    paths = _table_files(folder, record)
    files = [*paths, *(path.with_suffix(_CALLS) for path in paths)]
    last_seen = _last_seen(record)
    checksum = _checksum(files, last_seen)
    saved = record.trace
    if not paths or (saved and saved.checksum == checksum and not saved.unreadable):
        return
    record.trace = trace = Trace(checksum=checksum)
    tables = dict(_read_tables(paths, last_seen, trace.unreadable))
    sites: _Sites = {}
    members = dict(_read_members(tables, sites, trace.unreadable))
    stale = [_stale_uses(x, members.get(index), sites) for index, x in enumerate(tables.values())]
    resolved = _resolve_all(tables, sites)
    _merge(list(tables.values()), resolved, trace)
    trace.processes = [replace(x, stale_uses=uses) for x, uses in zip(trace.processes, stale)]
    trace.sites = [[frame for address in site for frame in resolved[address]] for site in sites]
    for (index, member), calls in zip(members.items(), join_worlds(list(members.values()))):
        process = trace.processes[index]
        trace.processes[index] = replace(process, calls=calls, handles=member.raw.handles)
    # A machine without the program must not fix its poorer result for all others.
    if all(os.path.exists(table.executable) for table in tables.values()):
        with contextlib.suppress(MpidoctorError, OSError):
            store.save_trace(folder, trace)
            if record.manifest.ending and not trace.unreadable:
                for path in files:
                    path.unlink(missing_ok=True)


def _table_files(folder: Path, record: Record) -> list[Path]:
    paths = sorted(folder.glob(f"{layout.TABLES}/*.trace"))
    if not record.earlier_watches:
        return paths
    pids = {str(pid) for watch in record.watches for pid in watch.processes}
    return [path for path in paths if path.stem.rpartition("-")[2] in pids]


def _checksum(paths: list[Path], last_seen: dict[str, float]) -> int:
    """Of the content: writing through a mapping need not change a file's time, and copying does."""
    # The tables of ranks that stand still do not change, but the length of their wait does.
    checksum = zlib.crc32(repr(max(last_seen.values(), default=0)).encode())
    for path in paths:
        checksum = zlib.crc32(read_head(path, FILE_BYTES + 1), checksum)
    return checksum


def _last_seen(record: Record) -> dict[str, float]:
    """By table name. A killed rank's own table ends at its last allocation, not at its death."""
    seen = {}
    for watch in record.watches:
        hosts = {watch.name, watch.report and watch.report.host}
        latest = {each.pid: sample.seconds for sample in watch.samples for each in sample.processes}
        if looked := watch.inspection:
            for each in looked.looks.processes:
                latest[each.pid] = max(latest.get(each.pid, 0), looked.seconds)
        for pid, seconds in latest.items():
            if watch.start:
                seen.update({f"{host}-{pid}": watch.start.time + seconds for host in hosts})
    return seen


def _read_tables(
    paths: list[Path], last_seen: dict[str, float], unreadable: dict[str, str]
) -> Iterator[tuple[Path, RawTrace]]:
    for path in paths:
        try:
            yield path, read_trace(path, last_seen.get(path.stem))
        except MpidoctorError as error:
            unreadable[path.name] = str(error).removeprefix(f"{path}: ")


def _read_members(
    tables: dict[Path, RawTrace], sites: _Sites, unreadable: dict[str, str]
) -> Iterator[tuple[int, Member]]:
    """By the index of their process. One that never called MPI has no such file."""
    for index, (path, table) in enumerate(tables.items()):
        if (file := path.with_suffix(_CALLS)).exists():
            try:
                raw = read_calls(file, table, sites)
            except MpidoctorError as error:
                unreadable[file.name] = str(error).removeprefix(f"{file}: ")
            else:
                yield index, Member(table.started, table.started + table.seconds, raw)


def _stale_uses(table: RawTrace, member: Member | None, sites: _Sites) -> list[StaleUse]:
    return [
        StaleUse(
            function=member.raw.names[use.function] if member else None,
            site=sites.setdefault(tuple(use.frames), len(sites)),
            times=use.times,
            largest_bytes=use.largest_bytes,
            was_written=use.was_written,
        )
        for use in table.stale_uses
    ]


def _stacks(table: RawTrace) -> list[RawStack]:
    return [s for s in table.stacks if s.kind == "pinned" or s.peak_bytes >= _LEAST_HEAP_BYTES]


def _resolve_all(tables: dict[Path, RawTrace], sites: _Sites) -> dict[tuple[str, int], list[Frame]]:
    stacks = [list(site) for site in sites]
    for table in tables.values():
        stacks += [s.frames for s in _stacks(table)] + [f.frames for f in table.failures]
    addresses: dict[str, set[int]] = {}
    for frames in stacks:
        for module, address in frames:
            addresses.setdefault(module, set()).add(address)
    written = max(map(_modified, tables), default=0) + _CLOCK_SKEW_SECONDS
    resolved = {}
    for module, wanted in addresses.items():
        # A file that was rebuilt since would give wrong lines.
        found = resolve(module, wanted) if _modified(module) <= written else {}
        for address in wanted:
            resolved[module, address] = found.get(address) or [Frame(module, address)]
    return resolved


def _modified(path: str | Path) -> float:
    try:
        return os.path.getmtime(path)
    except (OSError, ValueError):
        return 0


def _merge(
    tables: list[RawTrace], resolved: dict[tuple[str, int], list[Frame]], trace: Trace
) -> None:
    def frames(addresses: list[tuple[str, int]]) -> list[Frame]:
        return [frame for address in addresses for frame in resolved[address]]

    merged: dict[object, Stack] = {}
    for index, table in enumerate(tables):
        trace.processes.append(_process(table))
        for raw in _stacks(table):
            key = (raw.kind, *raw.frames)
            if key not in merged:
                merged[key] = Stack(kind=raw.kind, frames=frames(raw.frames))
            merged[key].holdings.append(_holding(index, raw))
        trace.failures += [
            FailedCall(
                process=index,
                call=failure.call,
                errno=failure.errno,
                count=failure.count,
                seconds=failure.seconds,
                arguments=failure.arguments,
                frames=frames(failure.frames),
            )
            for failure in table.failures
        ]
    trace.stacks = list(merged.values())


def _process(table: RawTrace) -> TracedProcess:
    files = map(os.path.basename, table.modules.values())
    return TracedProcess(
        node=table.node,
        pid=table.pid,
        rank=table.rank,
        executable=table.executable,
        started=table.started,
        seconds=table.seconds,
        times=sorted({seconds for stack in table.stacks for seconds, _ in stack.history}),
        objects=table.objects,
        sees_mmap=table.sees_mmap,
        dropped=table.dropped,
        watched_buffers=bool(table.flags & WATCHED_BUFFERS),
        missed_buffers=bool(table.flags & MISSED_BUFFERS),
        unseen_libraries=sorted(filter(_FINDS_VERBS_ITSELF.match, files)),
    )


def _holding(process: int, raw: RawStack) -> Holding:
    before = [0, *(held for _, held in raw.history)]
    return Holding(
        process=process,
        live_bytes=raw.live_bytes,
        live_count=raw.live_count,
        peak_bytes=raw.peak_bytes,
        peak_count=raw.peak_count,
        changes=[point for point, earlier in zip(raw.history, before) if point[1] != earlier],
    )
