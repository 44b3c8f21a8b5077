"""Records on disk: private to the user, and never half written."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from mpidoctor.errors import DiskError, InputError
from mpidoctor.probe.environment import os_text
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import AnyRow
from mpidoctor.record.listing import Listing
from mpidoctor.record.record import FORMAT, Manifest, Record
from mpidoctor.record.submission import Submission
from mpidoctor.record.trace import Trace
from mpidoctor.record.watch import Watch
from mpidoctor.version import __version__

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
    write_file(folder / MANIFEST, [msgspec.json.format(msgspec.json.encode(manifest)), b"\n"])


def save_record(folder: Path, record: Record, output: bytes) -> None:
    _write_rows(folder / NODES, record.nodes)
    if output:
        write_file(folder / OUTPUT, [output])
    save_manifest(folder, record.manifest)


def save_trace(folder: Path, trace: Trace) -> None:
    _write_rows(folder / TRACE, [trace])


def save_listings(folder: Path, listings: list[Listing]) -> None:
    if listings:
        _write_rows(folder / LISTINGS, listings)


def load_listings(folder: Path) -> list[Listing]:
    return list(read_rows(folder / LISTINGS, Listing, []))


def _write_rows(path: Path, rows: Iterable[msgspec.Struct]) -> None:
    write_file(path, (msgspec.json.encode(row) + b"\n" for row in rows))


def note_stop(folder: Path, reason: str) -> None:
    manifest = load_manifest(folder)
    manifest.ending = manifest.ending and replace(manifest.ending, stopped_for=reason)
    save_manifest(folder, manifest)


def evidence_folder(folder: Path) -> Path:
    """A record of `fix` is judged by its first run of the job as it was."""
    original = folder / TRIALS / f"{ORIGINAL}-1"
    return original if is_record(str(original)) else folder


def load_record(folder: Path) -> Record:
    fix, folder = load_manifest(folder).fix, evidence_folder(folder)
    record = Record(manifest=replace(load_manifest(folder), fix=fix))
    if (folder / NODES).exists():
        record.nodes += read_rows(folder / NODES, NodeReport, record.damage)
    for path in _watch_files(folder):
        watch = Watch()
        for row in read_rows(path, AnyRow, record.damage):
            watch.add(row)
        record.watches.append(watch)
    if record.manifest.verb == "wrap":
        _keep_latest_job(record)
    record.trace = _load_trace(folder, record)
    return record


def _load_trace(folder: Path, record: Record) -> Trace | None:
    if not (folder / TRACE).exists():
        return Trace() if (folder / TABLES).is_dir() else None
    trace: Trace | None = next(read_rows(folder / TRACE, Trace, record.damage), None)
    if trace is None:
        return None
    pids = {pid for watch in record.watches for pid in watch.processes}
    is_earlier = record.earlier_watches and not any(each.pid in pids for each in trace.processes)
    return None if is_earlier else trace


def _watch_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{WATCHES}/*.jsonl"))


def _keep_latest_job(record: Record) -> None:
    """Ranks cannot tell a folder that was used before from one that their peers just made."""
    latest: list[Watch] = []
    ended, job = 0.0, None
    for watch in sorted(record.watches, key=lambda watch: watch.start.time if watch.start else 0):
        if start := watch.start:
            is_same = start.job == job if job or start.job else start.time <= ended
            latest, job = latest if is_same else [], start.job
            ended = max(ended, start.time + (watch.samples[-1].seconds if watch.samples else 0) + 1)
        latest.append(watch)
    record.earlier_watches = len(record.watches) - len(latest)
    record.watches = latest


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


def read_rows(path: Path, row_type: Any, damage: list[str]) -> Iterator[Any]:
    """A file of JSON lines. A line that a kill cut short costs only itself."""
    decoder, bad_lines = msgspec.json.Decoder(row_type), 0
    try:
        with path.open("rb") as file:
            for line in filter(bytes.strip, file):
                try:
                    yield decoder.decode(line)
                except (msgspec.MsgspecError, UnicodeDecodeError):
                    bad_lines += 1
    except OSError as error:
        damage.append(f"{path.name} could not be read: {error.strerror}.")
    if bad_lines:
        damage.append(f"{path.name} has {bad_lines} damaged line(s), which were left out.")
