"""Records and logs as one archive. It is read in memory, so no member is ever written to disk."""

import codecs
import contextlib
import gzip
import io
import os
import posixpath
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Optional

import msgspec

from mpidoctor.errors import InputError
from mpidoctor.probe.records.listing import Listing
from mpidoctor.record.bundled_records import decode_record
from mpidoctor.record.case import Observation
from mpidoctor.record.encoding import encode
from mpidoctor.record.job import JobAccount
from mpidoctor.record.limits import refuse_deep_nesting
from mpidoctor.record.record import Record

FORMAT = 1
MAX_BYTES = 512 << 20
# `report` keeps less than half of this.
MAX_LOG_BYTES = 64 << 20
_MAX_MEMBERS = 100_000
_END = bytes(1024)
INDEX, _LOGS = "mpidoctor-bundle.json", "logs"
_OUR_START = INDEX.encode() + b"\0"


class Bundle(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    records: list[Record] = []
    # Whether logs were given beside the records' own output.
    has_output: bool = False
    facts: dict[str, str] = {}
    observations: list[Observation] = []
    account: Optional[JobAccount] = None
    listings: list[Listing] = []
    has_aliases: bool = False
    # By name. In the archive each is a file of its own, for people to read.
    logs: dict[str, str] = {}


def _refuse_oversized(all_bytes: int, log_bytes: int = 0) -> None:
    if all_bytes > MAX_BYTES:
        raise _OversizedError(f"it unpacks to over {MAX_BYTES >> 20} MiB")
    if log_bytes > MAX_LOG_BYTES:
        raise _OversizedError(f"its logs unpack to over {MAX_LOG_BYTES >> 20} MiB")


class _OversizedError(Exception):
    pass


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def is_bundle(path: str) -> bool:
    """Whether it is a bundle, also one that was unpacked, packed again or left without gzip."""
    if not os.path.isfile(path):
        return os.path.isfile(os.path.join(path, INDEX))
    head = _head(path, 512)
    return head.startswith(_OUR_START) or (is_tar(head) and _holds_index(path))


def _holds_index(path: str) -> bool:
    """Look no further into the archive than a bundle's logs could reach."""
    import tarfile

    errors = (OSError, EOFError, ValueError, RecursionError, zlib.error, tarfile.TarError)
    with contextlib.suppress(_OversizedError, *errors), _opened(path) as stream:
        capped: Any = _Capped(stream, MAX_LOG_BYTES)
        with tarfile.open(fileobj=capped, mode="r|") as archive:
            return any(posixpath.basename(member.name) == INDEX for member in archive)
    return False


def is_our_archive(path: str) -> bool:
    return _head(path, len(_OUR_START)) == _OUR_START


def _head(path: str, size: int) -> bytes:
    """Unpacked, and empty for a file that cannot be read."""
    try:
        with _opened(path) as stream:
            return bytes(stream.read(size))
    except (OSError, EOFError, zlib.error):
        return b""


def pack(bundle: Bundle) -> bytes:
    import tarfile

    members = {INDEX: encode(msgspec.structs.replace(bundle, logs={}))}
    members.update({f"{_LOGS}/{name}": text.encode() for name, text in bundle.logs.items()})
    # With room for the headers, which count when it is read.
    if sum(len(data) + 2048 for data in members.values()) > MAX_BYTES:
        raise InputError(f"the bundle would hold more than {MAX_BYTES >> 20} MiB; give it less")
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=6) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), int(time.time())
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def read_bundle(path: str) -> Bundle:
    import tarfile

    try:
        members = dict(_files(Path(path)) if os.path.isdir(path) else _members(path))
        index = next((name for name in members if posixpath.basename(name) == INDEX), None)
        if index is None:
            raise InputError(f"{path}: not a bundle: it has no {INDEX}")
        refuse_deep_nesting(members[index])
        fields = msgspec.json.decode(
            members[index].removeprefix(codecs.BOM_UTF8), type=dict[str, msgspec.Raw]
        )
        if msgspec.json.decode(fields.get("format", b"null"), type=int) > FORMAT:
            raise InputError(f"{path}: this bundle needs a newer mpidoctor")
        records = msgspec.json.decode(fields.pop("records", b"[]"), type=list[msgspec.Raw])
        bundle = msgspec.json.decode(msgspec.json.encode(fields), type=Bundle)
        bundle.records = [decode_record(record) for record in records]
    except _OversizedError as error:
        raise InputError(f"{path}: too large: {error}") from None
    except (OSError, EOFError, ValueError, RecursionError, zlib.error, tarfile.TarError) as error:
        raise InputError(f"{path}: the bundle is damaged: {error}") from None
    except msgspec.MsgspecError as error:
        raise InputError(f"{path}: the bundle's {INDEX} is damaged: {error}") from None
    folder = posixpath.join(posixpath.dirname(index), _LOGS, "")
    for name, data in members.items():
        if name.startswith(folder):
            bundle.logs[name.removeprefix(folder)] = data.decode(errors="replace")
    return bundle


def _is_wanted(name: str) -> bool:
    *folders, file = name.split("/")
    # macOS adds a hidden file beside each that it packs.
    return file == INDEX or (folders[-1:] == [_LOGS] and not file.startswith("._"))


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    with open(path, "rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file


class _Capped:
    """Headers count too: an archive can hide gigabytes in one."""

    def __init__(self, stream: IO[bytes], most_bytes: int) -> None:
        self._stream, self._most_bytes, self.end = stream, most_bytes, b""

    def read(self, size: int) -> bytes:
        if self._stream.tell() > self._most_bytes:
            raise _OversizedError(f"it unpacks to over {self._most_bytes >> 20} MiB")
        data = self._stream.read(size)
        self.end = (self.end + data[-len(_END) :])[-len(_END) :]
        return data


def _members(path: str) -> Iterator[tuple[str, bytes]]:
    import tarfile

    with _opened(path) as stream:
        capped: Any = _Capped(stream, MAX_BYTES)
        with tarfile.open(fileobj=capped, mode="r|") as archive:
            log_bytes = 0
            for count, member in enumerate(archive):
                if count > _MAX_MEMBERS:
                    raise _OversizedError(f"it has over {_MAX_MEMBERS:,} members")
                if member.issparse():
                    raise _OversizedError("it holds a sparse file")
                is_wanted = member.isfile() and _is_wanted(member.name)
                if is_wanted and posixpath.basename(member.name) != INDEX:
                    log_bytes += member.size
                # By its header, before any of it is unpacked.
                _refuse_oversized(member.offset_data + member.size, log_bytes)
                if is_wanted and (file := archive.extractfile(member)):
                    yield posixpath.normpath(member.name), file.read()
        # tarfile takes a cut between two members for the end.
        while capped.read(1 << 20):
            pass
        if capped.end != _END:
            raise EOFError("it is cut off")


def _files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Not through links, by which another person's bundle could read our user's files."""
    logs = [] if (folder / _LOGS).is_symlink() else sorted(folder.glob(f"{_LOGS}/*"))
    paths = [path for path in (folder / INDEX, *logs) if path.is_file() and not path.is_symlink()]
    sizes = {path: path.stat().st_size for path in paths}
    _refuse_oversized(sum(sizes.values()), sum(sizes.get(path, 0) for path in logs))
    for path in paths:
        yield path.relative_to(folder).as_posix(), path.read_bytes()
