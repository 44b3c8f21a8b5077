"""Records on disk: private to the user, and never half written."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from mpidoctor.errors import DiskError, InputError
from mpidoctor.probe.environment import os_text
from mpidoctor.probe.hiding import hidden_text
from mpidoctor.probe.records.listing import Listing
from mpidoctor.record.damage import Damage
from mpidoctor.record.decoding import UNDECODABLE, collector_paused, decode_listing, decode_report
from mpidoctor.record.encoding import encode
from mpidoctor.record.record import FORMAT, Manifest, Record, format_manifest
from mpidoctor.record.rows import RowReader
from mpidoctor.record.submission import Submission
from mpidoctor.record.trace import Trace
from mpidoctor.record.watch import Watch
from mpidoctor.version import __version__

_Row = TypeVar("_Row")

MANIFEST = "mpidoctor.json"
NODES = "nodes.jsonl"
OUTPUT = "output.log"
LISTINGS = "listings.jsonl"
WATCHES = "watch"
TABLES = "trace"
TRACE = "trace.json"
TRIALS = "trials"
ORIGINAL = "original"
_IDENTITY = ("USER", "LOGNAME", "HOME", "SLURM_JOB_ACCOUNT", "SLURM_CLUSTER_NAME", "PBS_ACCOUNT")


class _Version(msgspec.Struct):
    format: int


def new_manifest(verb: str, submission: Submission) -> Manifest:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return Manifest(
        verb=verb, mpidoctor=__version__, started=now, submission=submission, identity=identity()
    )


def identity() -> dict[str, str]:
    return {name: os_text(os.environ[name]) for name in _IDENTITY if os.environ.get(name)}


def is_record(path: str) -> bool:
    return os.path.isfile(os.path.join(path, MANIFEST))


def make_folder(path: str) -> Path:
    """An empty folder for a new record. Nothing that exists is overwritten."""
    folder = Path(path)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{path} is not empty; give --out a new folder")
        if not os.access(folder, os.W_OK):
            raise DiskError(f"cannot write a record in {path}: Permission denied")
    except OSError as error:
        raise DiskError(f"cannot write a record in {path}: {error.strerror}") from None
    return folder


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise DiskError(f"cannot write {path}: {error.strerror}") from None


def save_manifest(folder: Path, manifest: Manifest) -> None:
    write_file(folder / MANIFEST, [format_manifest(manifest)])


def save_record(folder: Path, record: Record, output: bytes) -> None:
    write_file(folder / NODES, (encode(node) + b"\n" for node in record.nodes))
    if output:
        write_file(folder / OUTPUT, [output])
    save_manifest(folder, record.manifest)


def save_trace(folder: Path, trace: Trace) -> None:
    write_file(folder / TRACE, [encode(trace), b"\n"])


def save_listings(folder: Path, listings: list[Listing]) -> None:
    if listings:
        hide = cache(hidden_text)
        write_file(folder / LISTINGS, (encode(each, hide) + b"\n" for each in listings))


def load_listings(folder: Path) -> list[Listing]:
    return _read_rows(folder / LISTINGS, decode_listing, [])


def note_stop(folder: Path, reason: str) -> None:
    manifest = load_manifest(folder)
    manifest.ending = manifest.ending and replace(manifest.ending, stopped_for=reason)
    save_manifest(folder, manifest)


def evidence_folder(folder: Path) -> Path:
    """A record of `fix` is judged by its first run of the job as it was."""
    original = folder / TRIALS / f"{ORIGINAL}-1"
    return original if is_record(str(original)) else folder


@collector_paused()
def load_record(folder: Path) -> Record:
    fix, folder = load_manifest(folder).fix, evidence_folder(folder)
    record = Record(manifest=replace(load_manifest(folder), fix=fix))
    if (folder / NODES).exists():
        record.nodes += _read_rows(folder / NODES, decode_report, record.damage)
    for path in _watch_files(folder):
        reader = RowReader(path.name)
        for line in _lines(path, reader.damage):
            reader.add_line(line)
        record.watches.append(reader.watch)
        record.damage += reader.damage.sentences()
    if record.manifest.verb == "wrap":
        _keep_latest_job(record)
    record.trace = _load_trace(folder, record)
    return record


def _load_trace(folder: Path, record: Record) -> Trace | None:
    if not (folder / TRACE).exists():
        return Trace() if (folder / TABLES).is_dir() else None
    trace = next(iter(_read_rows(folder / TRACE, _decode_trace, record.damage)), None)
    if trace is None:
        return None
    pids = {pid for watch in record.watches for pid in watch.processes}
    is_earlier = record.earlier_watches and not any(each.pid in pids for each in trace.processes)
    return None if is_earlier else trace


def _decode_trace(line: bytes) -> Trace | None:
    try:
        return msgspec.json.decode(line, type=Trace)
    except UNDECODABLE:
        return None


def _watch_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{WATCHES}/*.jsonl"))


def _keep_latest_job(record: Record) -> None:
    """Ranks cannot tell a folder that was used before from one that their peers just made."""
    dated = [(watch.start, watch) for watch in record.watches if watch.start and watch.start.time]
    # A watch that has lost its start cannot be shown to be of an earlier job.
    undated = [watch for watch in record.watches if not (watch.start and watch.start.time)]
    latest: list[Watch] = []
    ended, job = 0.0, None
    for start, watch in sorted(dated, key=lambda pair: pair[0].time):
        is_same = start.job == job if job and start.job else start.time <= ended
        latest, job = (latest, start.job or job) if is_same else ([], start.job)
        ended = max(ended, start.time + (watch.samples[-1].seconds if watch.samples else 0) + 1)
        latest.append(watch)
    record.earlier_watches = len(dated) - len(latest)
    record.watches = latest + undated


def unfinished_watch_bytes(folder: Path) -> int | None:
    """The size of the files that lack their last row, or None when all have it."""
    sizes = []
    for path in _watch_files(folder):
        with contextlib.suppress(OSError), path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 64))
            if b'"type":"end"' not in file.read():
                sizes.append(size)
    return sum(sizes) if sizes else None


def load_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=_Version).format
        if version > FORMAT:
            raise InputError(f"{folder}: record format {version} needs a newer mpidoctor")
        return msgspec.json.decode(content, type=Manifest)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a valid record: {error}") from None


def _read_rows(path: Path, decode: Callable[[bytes], _Row | None], told: list[str]) -> list[_Row]:
    """The rows of a file of JSON lines. A line that a kill cut short costs only itself."""
    rows, damage = [], Damage(path.name)
    for line in _lines(path, damage):
        if (row := decode(line)) is None:
            damage.lose_line()
        else:
            rows.append(row)
    told += damage.sentences()
    return rows


def _lines(path: Path, damage: Damage) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from filter(bytes.strip, file)
    except OSError as error:
        damage.lose_file(error)
