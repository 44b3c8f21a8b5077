"""Records on disk: private to the user, and never half written."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from mpidoctor.errors import DiskError, InputError
from mpidoctor.probe.environment import os_text
from mpidoctor.probe.hiding import hidden_text
from mpidoctor.probe.records.listing import Listing
from mpidoctor.probe.records.paths import NodePaths
from mpidoctor.record import limits
from mpidoctor.record.damage import Damage
from mpidoctor.record.decoding import (
    UNDECODABLE,
    collector_paused,
    decode_listing,
    decode_paths,
    decode_report,
)
from mpidoctor.record.encoding import encode
from mpidoctor.record.files import read_head, read_lines, read_whole
from mpidoctor.record.layout import (
    LISTINGS,
    MANIFEST,
    NODES,
    ORIGINAL,
    OUTPUT,
    PATHS,
    TABLES,
    TRACE,
    TRIALS,
    WATCHES,
)
from mpidoctor.record.manifests import read_manifest
from mpidoctor.record.record import Manifest, Record, format_manifest
from mpidoctor.record.rows import RowReader, thinned
from mpidoctor.record.steps import latest_job
from mpidoctor.record.submission import Submission
from mpidoctor.record.trace import Trace
from mpidoctor.version import __version__

_Row = TypeVar("_Row")

_HEAD_BYTES = 1 << 16
_IDENTITY = ("USER", "LOGNAME", "HOME", "SLURM_JOB_ACCOUNT", "SLURM_CLUSTER_NAME", "PBS_ACCOUNT")


def new_manifest(verb: str, submission: Submission) -> Manifest:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return Manifest(
        verb=verb, mpidoctor=__version__, started=now, submission=submission, identity=identity()
    )


def identity() -> dict[str, str]:
    return {name: os_text(os.environ[name]) for name in _IDENTITY if os.environ.get(name)}


def is_record(path: str) -> bool:
    """Whether it has a manifest, or else rows that only we write."""
    return os.path.isfile(os.path.join(path, MANIFEST)) or _has_rows(evidence_folder(Path(path)))


def _has_rows(folder: Path) -> bool:
    heads = (read_head(path, _HEAD_BYTES) for path in watch_files(folder))
    if any(re.search(rb'"type": ?"(?:start|sample)".*"node"', head) for head in heads):
        return True
    return re.search(rb'"name".*"limits": ?{', read_head(folder / NODES, _HEAD_BYTES)) is not None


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
    save_paths(folder, record.paths)
    if output:
        write_file(folder / OUTPUT, [output])
    save_manifest(folder, record.manifest)


def save_paths(folder: Path, paths: list[NodePaths]) -> None:
    if paths:
        write_file(folder / PATHS, (encode(each) + b"\n" for each in paths))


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
    """Return the folder to judge: of a record of `fix`, the first run of the job as it was."""
    original = folder / TRIALS / f"{ORIGINAL}-1"
    return original if os.path.isfile(original / MANIFEST) or _has_rows(original) else folder


@collector_paused()
def load_record(folder: Path) -> Record:
    source = evidence_folder(folder)
    every = _share_to_read(source)
    manifest, problem = _manifest_of(source)
    record = Record(manifest=manifest)
    if problem and not (_has_rows(source) or os.path.isfile(source / OUTPUT)):
        raise InputError(
            f"{source}: not a valid record: it has no evidence, and {MANIFEST} {problem}"
        )
    if source != folder:
        own, own_problem = _manifest_of(folder)
        manifest.fix, problem = own.fix, problem or own_problem
    if problem:
        record.damage.append(f"{MANIFEST} {problem}. The record's other files were judged.")
    if every > 1:
        record.damage.append(f"The record is so large that one sample in {every} was read.")
    folder = source
    if os.path.exists(folder / NODES):
        record.nodes += _read_rows(folder / NODES, decode_report, record.damage)
    if os.path.exists(folder / PATHS):
        record.paths = _read_rows(folder / PATHS, decode_paths, record.damage)
    for path in watch_files(folder):
        reader = read_watch(path, every)
        record.watches.append(reader.watch)
        record.damage += reader.damage.sentences()
    if record.manifest.verb == "wrap":
        # Ranks cannot tell a folder that was used before from one that their peers just made.
        latest = latest_job(record.watches)
        record.earlier_watches, record.watches = len(record.watches) - len(latest), latest
    record.trace = _load_trace(folder, record)
    return record


def read_watch(path: Path, every: int = 1) -> RowReader:
    """One watcher's file, with one in `every` of its samples."""
    reader = RowReader(path.name)
    for line in thinned(read_lines(path, reader.damage), every):
        reader.add_line(line)
    return reader


def _share_to_read(folder: Path) -> int:
    """One in how many samples fit in memory. A record that is far too large is refused."""
    size = sum(map(os.path.getsize, filter(os.path.isfile, watch_files(folder))))
    if size > limits.MAX_RECORD_BYTES:
        most = limits.MAX_RECORD_BYTES >> 30
        raise InputError(f"{folder}: too large: its watchers' files take over {most} GiB")
    return size // limits.WHOLE_RECORD_BYTES + 1


def _load_trace(folder: Path, record: Record) -> Trace | None:
    if not (folder / TRACE).exists():
        return Trace() if (folder / TABLES).is_dir() else None
    try:
        content = read_whole(folder / TRACE, limits.MAX_TRACE_BYTES)
        limits.refuse_deep_nesting(content)
        trace = msgspec.json.decode(content, type=Trace)
    except (OSError, *UNDECODABLE) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        record.damage.append(f"{TRACE} is damaged, and was left out: {reason}.")
        return None
    pids = {pid for watch in record.watches for pid in watch.processes}
    is_earlier = record.earlier_watches and not any(each.pid in pids for each in trace.processes)
    return None if is_earlier else trace


def watch_files(folder: Path) -> list[Path]:
    names = glob.glob(os.path.join(glob.escape(str(folder)), WATCHES, "*.jsonl"))
    return sorted(map(Path, names))


def unfinished_watch_bytes(folder: Path) -> int | None:
    """The size of the files that lack their last row, or None when all have it."""
    sizes = []
    for path in watch_files(folder):
        with contextlib.suppress(OSError), path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 64))
            if b'"type":"end"' not in file.read():
                sizes.append(size)
    return sum(sizes) if sizes else None


def load_manifest(folder: Path) -> Manifest:
    """The whole manifest, for those who go on to write it."""
    manifest, problem = _manifest_of(folder)
    if problem:
        raise InputError(f"{folder / MANIFEST} {problem}")
    return manifest


def has_ending(folder: Path) -> bool:
    """Whether it is the record of a run that was seen to its end."""
    return _manifest_of(folder)[0].ending is not None


def _manifest_of(folder: Path) -> tuple[Manifest, str | None]:
    verb = "run" if os.path.exists(folder / OUTPUT) else "wrap"
    return read_manifest(folder / MANIFEST, "check" if os.path.exists(folder / NODES) else verb)


def _read_rows(path: Path, decode: Callable[[bytes], _Row | None], told: list[str]) -> list[_Row]:
    """The rows of a file of JSON lines. A line that a kill cut short costs only itself."""
    rows, damage = [], Damage(path.name)
    if os.path.isfile(path) and os.path.getsize(path) > limits.WHOLE_RECORD_BYTES:
        raise InputError(f"{path}: too large: it takes over {limits.WHOLE_RECORD_BYTES >> 20} MiB")
    for line in read_lines(path, damage):
        if (row := decode(line)) is None:
            damage.lose_line()
        else:
            rows.append(row)
    told += damage.sentences()
    return rows
