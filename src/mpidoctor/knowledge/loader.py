"""Find the knowledge files, and spare each start the cost of parsing them."""

from __future__ import annotations

import contextlib
import os
import zlib
from functools import lru_cache
from pathlib import Path

import msgspec

from mpidoctor.cachedir import read_cached, write_cached
from mpidoctor.errors import KnowledgeError
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.version import __version__

BUNDLED = Path(__file__).parent / "data"
SITE_VARIABLE = "MPIDOCTOR_KNOWLEDGE"


def load_knowledge() -> Knowledge:
    """The bundled entries, then those of the site's folders."""
    site = os.environ.get(SITE_VARIABLE, "").split(os.pathsep)
    folders = [BUNDLED, *(Path(folder).absolute() for folder in site if folder)]
    for folder in folders:
        if not os.access(folder, os.R_OK) or not folder.is_dir():
            raise KnowledgeError(f"{SITE_VARIABLE} names {folder}, which is not a readable folder")
    files = tuple(tuple(sorted(folder.rglob("*.toml"))) for folder in folders)
    try:
        stats = [(str(path), path.stat()) for paths in files for path in paths]
    except OSError as error:
        raise KnowledgeError(f"{error.filename}: {error.strerror}") from None
    stamp = ascii([__version__, [(path, stat.st_size, stat.st_ctime_ns) for path, stat in stats]])
    return _load(files, f"knowledge-{zlib.crc32(ascii(folders).encode()):08x}", stamp)


@lru_cache(maxsize=2)
def _load(files: tuple[tuple[Path, ...], ...], cache_name: str, stamp: str) -> Knowledge:
    with contextlib.suppress(msgspec.MsgspecError, UnicodeDecodeError):
        cached = msgspec.msgpack.decode(read_cached(cache_name) or b"", type=tuple[str, Knowledge])
        if cached[0] == stamp:
            return cached[1]
    from mpidoctor.knowledge.files import parse_files

    knowledge = parse_files([list(paths) for paths in files])
    write_cached(cache_name, msgspec.msgpack.encode((stamp, knowledge)))
    return knowledge
