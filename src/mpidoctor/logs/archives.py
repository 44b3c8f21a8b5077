"""The logs in a tar or zip archive. Nothing is written to disk."""

from __future__ import annotations

import io
import posixpath
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.logs.content import Content, Readable, Salvaged, broken
from mpidoctor.logs.inputs import MAX_FILES, JobOutput, LogInput
from mpidoctor.record import layout
from mpidoctor.record.bundle import INDEX, is_tar
from mpidoctor.record.nested import is_part_of
from mpidoctor.record.reports import ALIASES_ENDING, ends_as_report

MAX_UNPACKED_BYTES = 64 << 30
MAX_HEADER_BYTES = 1 << 20
MAX_PIPED_ZIP_BYTES = 64 << 20
# Small members wait, to be read in the order of their names as the files of a folder are.
_SMALL_BYTES, _ALL_WAITING_BYTES = 4 << 20, 32 << 20
_PADDING_BYTES = 128 << 10
_MEASUREMENTS = (layout.MANIFEST, layout.NODES, layout.LISTINGS, layout.TRACE, INDEX)
_OUTPUTS = (layout.OUTPUT, f"{layout.TRIALS}/{layout.ORIGINAL}-1/{layout.OUTPUT}")


class _Member(NamedTuple):
    path: str
    size_bytes: int
    open: Callable[[], Readable]


class Archive:
    """After `logs`, `skipped` says which members could not be unpacked, and why."""

    def __init__(self, whole: LogInput, stream: IO[bytes]) -> None:
        self._whole, self._stream = whole, stream
        self.skipped: list[str] = []
        self.has_records = False

    def logs(self) -> Iterator[tuple[str, Readable, type[LogInput]]]:
        """Yield each log's name, content and form. Read one before asking for the next."""
        waiting: dict[str, bytes] = {}
        records: set[str] = set()
        room = _ALL_WAITING_BYTES
        for path, size_bytes, open_member in self._members():
            if posixpath.basename(path) in (layout.MANIFEST, INDEX):
                self.has_records = True
                records.add(posixpath.dirname(path))
            if not _may_be_log(path):
                continue
            try:
                if size_bytes <= min(_SMALL_BYTES, room):
                    waiting[path] = open_member().read(size_bytes + 1)
                    room -= size_bytes
                else:
                    yield self._name_of(path), open_member(), LogInput
            except InputError as error:
                self.skipped.append(str(error))
        outermost = [folder for folder in records if not is_part_of(folder, records)]
        outputs = {posixpath.join(folder, name) for folder in outermost for name in _OUTPUTS}
        for path in sorted(waiting, key=lambda path: (path.split("/")[:-1], path)):
            content = waiting.pop(path)
            is_report = path.endswith((".md", ".html")) and ends_as_report(content)
            if path in outputs:
                yield self._name_of(path), io.BytesIO(content), JobOutput
            elif not is_report and not is_part_of(path, records):
                yield self._name_of(path), io.BytesIO(content), LogInput

    def _name_of(self, path: str) -> str:
        return f"{self._whole.name}/{path}"

    def _members(self) -> Iterator[_Member]:
        members = self._of_tar() if is_tar(self._whole.content.head) else self._of_zip()
        for member in members:
            yield member._replace(path=posixpath.normpath(member.path).lstrip("/"))

    def _refuse_oversized(self, count: int, size_bytes: int) -> None:
        if count > MAX_FILES:
            reason = f"it has over {MAX_FILES:,} members"
        elif size_bytes > MAX_UNPACKED_BYTES:
            reason = f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB"
        else:
            return
        raise InputError(f"{self._whole.name}: too large: {reason}; unpack it and name the logs")

    def _of_tar(self) -> Iterator[_Member]:
        feed: Any = _TarFeed(self._whole.name, self._whole.content)
        damage, count, state = self._whole.damage, 0, ""
        try:
            with tarfile.open(fileobj=feed, mode="r|") as archive:
                for count, entry in enumerate(archive, 1):
                    self._refuse_oversized(count, entry.offset_data + entry.size)
                    feed.next_header = archive.offset
                    name = self._name_of(entry.name)
                    if entry.issparse():
                        self.skipped.append(f"{name}: a sparse file")
                    elif entry.isfile():
                        stream = archive.extractfile(entry)
                        opened = partial(Salvaged, name, stream, [], tarfile.TarError)
                        yield _Member(entry.name, entry.size, opened)
                # tarfile takes a header that it cannot read for the end.
                if feed.read(_PADDING_BYTES).strip(b"\0"):
                    state = "damaged"
        except (tarfile.TarError, ValueError, RecursionError) as error:
            if not count:
                raise InputError(f"{self._whole.name}: the archive is damaged: {error}") from None
            state = "damaged"
        if feed.size_bytes < feed.next_header + tarfile.BLOCKSIZE:
            state = "cut off"
        if state and not damage:
            damage.append(broken(state))

    def _of_zip(self) -> Iterator[_Member]:
        try:
            archive = zipfile.ZipFile(self._seekable())
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
            raise InputError(
                f"{self._whole.name}: the zip archive is damaged or cut off: {error}"
            ) from None
        entries = archive.infolist()
        self._refuse_oversized(len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            path = entry.filename.replace("\\", "/")
            if not path.endswith("/") and not stat.S_ISLNK(entry.external_attr >> 16):
                yield _Member(path, entry.file_size, partial(self._unzipped, archive, entry))

    def _unzipped(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Readable:
        name = self._name_of(entry.filename)
        if entry.flag_bits & 1:
            raise InputError(f"{name}: it needs a password; unpack it first")
        # zipfile unpacks a piece of these whole, however large that gets.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name}: it is neither stored nor deflated; unpack it first")
        try:
            return Salvaged(name, archive.open(entry), self._whole.damage, zipfile.BadZipFile)
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
            raise InputError(f"{name}: {error}") from None

    def _seekable(self) -> IO[bytes]:
        """A zip archive lists its members at its end."""
        if self._stream.seekable():
            place = self._stream.tell()
            if zipfile.is_zipfile(self._stream):
                return self._stream
            self._stream.seek(place)
        content = self._whole.content.read(MAX_PIPED_ZIP_BYTES + 1)
        if len(content) > MAX_PIPED_ZIP_BYTES:
            raise InputError(
                f"{self._whole.name}: a zip archive of over {MAX_PIPED_ZIP_BYTES >> 20} MiB must "
                "be a whole file, not cut off or in a pipe"
            )
        return io.BytesIO(content)


class _TarFeed:
    """Bounds the headers, which tarfile holds in memory, and lets it read up to a cut."""

    def __init__(self, name: str, content: Content) -> None:
        self._name, self._content = name, content
        self._padding = io.BytesIO(bytes(_PADDING_BYTES))
        self.size_bytes = self.next_header = 0

    def read(self, size: int) -> bytes:
        if self.size_bytes > self.next_header + MAX_HEADER_BYTES:
            limit = MAX_HEADER_BYTES >> 20
            raise InputError(f"{self._name}: too large: it has a header of over {limit} MiB")
        data = self._content.read(size)
        self.size_bytes += len(data)
        return data or self._padding.read(size)


def _may_be_log(path: str) -> bool:
    *folders, name = parts = path.split("/")
    is_hidden = any(part.startswith(".") and part != ".." for part in parts)
    is_watch = folders[-1:] == [layout.WATCHES] and name.endswith(".jsonl")
    return not (is_hidden or is_watch or name in _MEASUREMENTS or name.endswith(ALIASES_ENDING))
