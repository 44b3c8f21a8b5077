"""Find the knowledge files, and spare each start the cost of parsing them."""

from __future__ import annotations

import contextlib
import marshal
import os
import zlib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mpidoctor.cachedir import read_cached, write_cached
from mpidoctor.errors import KnowledgeError
from mpidoctor.knowledge.launchers import Launcher, LauncherOptions, Launchers
from mpidoctor.version import __version__

if TYPE_CHECKING:
    from mpidoctor.knowledge.schema import Knowledge

BUNDLED = Path(__file__).parent / "data"
SITE_VARIABLE = "MPIDOCTOR_KNOWLEDGE"


class _Files(NamedTuple):
    by_folder: tuple[tuple[str, ...], ...]
    # The first names the folders in the cache, and the second changes with any of their files.
    name: str
    stamp: str


def load_knowledge() -> Knowledge:
    """The bundled entries, then those of the site's folders."""
    return _load(_find_files())


def knowledge_stamp() -> str:
    """Return a text that changes with the release and with any knowledge file."""
    return _find_files().stamp


def load_launchers() -> Launchers:
    """The one table that is needed before a job can start, in a tenth of the time of all."""
    files = _find_files()
    with contextlib.suppress(EOFError, ValueError, TypeError):
        stamp, rows = marshal.loads(read_cached(f"launchers-{files.name}") or b"")
        if stamp == files.stamp:
            return {
                row[0]: Launcher(*row)._replace(options=LauncherOptions(*options))
                for *row, options in rows
            }
    launchers = _load(files).launchers
    rows = [(*each[:-1], tuple(each.options)) for each in launchers.values()]
    write_cached(f"launchers-{files.name}", marshal.dumps((files.stamp, rows)))
    return launchers


def _find_files() -> _Files:
    site = os.environ.get(SITE_VARIABLE, "").split(os.pathsep)
    folders = [str(BUNDLED), *(os.path.abspath(folder) for folder in site if folder)]
    for folder in folders:
        if not os.access(folder, os.R_OK) or not os.path.isdir(folder):
            raise KnowledgeError(f"{SITE_VARIABLE} names {folder}, which is not a readable folder")
    by_folder = tuple(map(_toml_files, folders))
    try:
        stats = [(path, os.stat(path)) for paths in by_folder for path in paths]
    except OSError as error:
        raise KnowledgeError(f"{error.filename}: {error.strerror}") from None
    stamp = ascii([__version__, [(path, stat.st_size, stat.st_ctime_ns) for path, stat in stats]])
    return _Files(by_folder, f"{zlib.crc32(ascii(folders).encode()):08x}", stamp)


def _toml_files(folder: str) -> tuple[str, ...]:
    paths = (f"{top}/{name}" for top, _, names in os.walk(folder) for name in names)
    return tuple(sorted(path for path in paths if path.endswith(".toml")))


@lru_cache(maxsize=2)
def _load(files: _Files) -> Knowledge:
    import msgspec

    from mpidoctor.knowledge.schema import Knowledge

    cache_name = f"knowledge-{files.name}"
    with contextlib.suppress(msgspec.MsgspecError, UnicodeDecodeError):
        cached = msgspec.msgpack.decode(read_cached(cache_name) or b"", type=tuple[str, Knowledge])
        if cached[0] == files.stamp:
            return cached[1]
    from mpidoctor.knowledge.files import parse_files

    knowledge = parse_files([list(map(Path, paths)) for paths in files.by_folder])
    write_cached(cache_name, msgspec.msgpack.encode((files.stamp, knowledge)))
    return knowledge
