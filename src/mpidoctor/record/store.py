"""Records on disk: private to the user, and never half written."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from mpidoctor.errors import InputError
from mpidoctor.record.node import NodeReport, Submission
from mpidoctor.record.record import FORMAT, Manifest, Record
from mpidoctor.version import __version__

MANIFEST = "mpidoctor.json"
NODES = "nodes.jsonl"
OUTPUT = "output.log"
Row = TypeVar("Row")


class _Version(msgspec.Struct):
    format: int


def new_manifest(verb: str, submission: Submission) -> Manifest:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return Manifest(verb=verb, mpidoctor=__version__, started=now, submission=submission)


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
            raise InputError(f"cannot write a record in {path}: Permission denied")
    except OSError as error:
        raise InputError(f"cannot write a record in {path}: {error.strerror}") from None
    return folder


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def save_manifest(folder: Path, manifest: Manifest) -> None:
    write_file(folder / MANIFEST, [msgspec.json.format(msgspec.json.encode(manifest)), b"\n"])


def save_record(folder: Path, record: Record, output: bytes) -> None:
    write_file(folder / NODES, (msgspec.json.encode(node) + b"\n" for node in record.nodes))
    if output:
        write_file(folder / OUTPUT, [output])
    save_manifest(folder, record.manifest)


def load_record(folder: Path) -> Record:
    record = Record(manifest=load_manifest(folder))
    if (folder / NODES).exists():
        record.nodes += read_rows(folder / NODES, NodeReport, record.damage)
    return record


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


def read_rows(path: Path, row_type: type[Row], damage: list[str]) -> Iterator[Row]:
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
