"""Find the outputs and records below some paths, without reading them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.jobs import names
from mpidoctor.jobs.names import OutputName
from mpidoctor.jobs.summary import Unreadable
from mpidoctor.record import layout, store
from mpidoctor.record.bundle import INDEX, is_bundle

_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".zip")
_SIGNS_OF_A_RECORD = {layout.MANIFEST, layout.NODES, layout.WATCHES}


class Found(NamedTuple):
    """An output, or else a record or a bundle, which has no `name`."""

    path: str
    name: OutputName | None
    stamp: str
    changed_at: float
    owner: int


class Listing:
    def __init__(self, paths: Iterable[str]) -> None:
        self.found: list[Found] = []
        self.unreadable: list[Unreadable] = []
        self.passed_over = 0
        self._seen: set[str] = set()
        self._links: list[tuple[str, OutputName]] = []
        files = []
        for path in paths:
            if os.path.isdir(path):
                self._add_tree(path)
            else:
                files.append(path)
        self._add_named(files)
        # Last, so that latest.out does not stand for the output that it points to.
        for path, name in self._links:
            self._add_file(path, name, os.path.realpath(path))

    def _add_named(self, files: list[str]) -> None:
        series = names.rank_series([os.path.basename(path) for path in files])
        for given in files:
            if not os.path.lexists(given):
                raise InputError(f"{given}: No such file or directory")
            folder, file = os.path.split(given)
            path = os.path.join(os.path.realpath(folder), file)
            if file.endswith(_ARCHIVES) and not is_bundle(path):
                raise InputError(f"{given} is an archive; unpack it, and name its folder")
            # A shell's * also gives scripts and data, so a name of no output is not taken on trust.
            name = names.read_name(file, series) or OutputName(file, is_doubtful=True)
            if name.is_doubtful and is_script(path):
                self.passed_over += 1
            elif os.path.islink(path):
                self._links.append((path, name))
            else:
                self._add_file(path, None if file.endswith(_ARCHIVES) else name, path)

    def _add_tree(self, top: str) -> None:
        if not os.access(top, os.R_OK | os.X_OK):
            self.unreadable.append(Unreadable(os.path.realpath(top), "Permission denied"))
            return
        waiting = [os.path.realpath(top)]
        while waiting:
            folder = waiting.pop()
            if folder in self._seen:
                continue
            self._seen.add(folder)
            try:
                with os.scandir(folder) as listed:
                    entries = {each.name: each for each in listed if each.name[0] != "."}
                waiting += self._add_folder(folder, entries)
            except OSError as error:
                self.unreadable.append(Unreadable(folder, error.strerror or str(error)))

    def _add_folder(self, folder: str, entries: dict[str, os.DirEntry[str]]) -> list[str]:
        """Add its files, and return the folders in it."""
        if INDEX in entries:
            self.found.append(Found(folder, None, *state_of(folder)))
            return []
        if not _SIGNS_OF_A_RECORD.isdisjoint(entries) and store.is_record(folder):
            self.found.append(Found(folder, None, *state_of(folder)))
            entries = {name: each for name, each in entries.items() if name not in layout.OWN_NAMES}
        series, folders = names.rank_series(list(entries)), []
        for file, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            elif file.endswith(_ARCHIVES) and is_bundle(entry.path):
                self._add_file(entry.path, None, entry.path)
            elif (name := names.read_name(file, series)) is None:
                self.passed_over += 1
            elif entry.is_symlink():
                self._links.append((entry.path, name))
            else:
                self._add_file(entry.path, name, entry.path)
        return folders

    def _add_file(self, path: str, name: OutputName | None, real_path: str) -> None:
        if real_path in self._seen:
            return
        self._seen.add(real_path)
        try:
            status = os.stat(path)
        except OSError as error:
            self.unreadable.append(Unreadable(path, error.strerror or str(error)))
            return
        if stat.S_ISREG(status.st_mode):
            self.found.append(Found(path, name, _stamp(status), status.st_mtime, status.st_uid))
        else:
            self.passed_over += 1


def is_script(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"#!"


def state_of(path: str) -> tuple[str, float, int]:
    """Return the stamp, the time of the last change and the owner of a file or a record."""
    own = os.stat(path)
    inside = (os.path.join(top, name) for top, _, files in os.walk(path) for name in files)
    # Judging a record may write its trace anew.
    files = [os.lstat(each) for each in sorted(inside) if not each.endswith(layout.TRACE)] or [own]
    return " ".join(map(_stamp, files)), max(each.st_mtime for each in files), own.st_uid


def _stamp(status: os.stat_result) -> str:
    # The last changes also where a copy has kept the size and the time.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
