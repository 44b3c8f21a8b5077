"""Make the probe reachable from compute nodes."""

from __future__ import annotations

import io
import marshal
import os
import shlex
import sys
import zlib
from pathlib import Path

from mpidoctor.cachedir import cache_folder, write_cached

_PROBE = Path(__file__).parent.parent / "probe"
# A flag of the .pyc format: the archive's name already changes with its source.
_UNCHECKED_HASH = 1


def probe_archive() -> Path:
    """Return the probe as one compiled file, so that a thousand nodes do not search a folder."""
    paths = sorted(
        f"{top}/{x}" for top, _, names in os.walk(_PROBE) for x in names if x.endswith(".py")
    )
    stamps = [(path, (stat := os.stat(path)).st_size, stat.st_ctime_ns) for path in paths]
    digest = zlib.crc32(ascii([sys.version, stamps]).encode())
    archive = cache_folder() / f"probe-{digest:08x}.pyz"
    if not archive.exists():
        sources = {Path(path).relative_to(_PROBE): Path(path).read_bytes() for path in paths}
        write_cached(archive.name, _zip(sources))
    return archive


def _zip(sources: dict[Path, bytes]) -> bytes:
    import importlib.util
    import zipfile

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, source in sources.items():
            name = path.name if path.name == "__main__.py" else f"probe/{path}"
            header = importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH.to_bytes(4, "little") + bytes(8)
            archive.writestr(name, source)
            archive.writestr(f"{name}c", header + marshal.dumps(compile(source, name, "exec")))
    return content.getvalue()


def find_probe_code() -> str:
    """Return shell code that sets y to a Python and p to the probe, from what the node has."""
    places = shlex.join([str(probe_archive()), str(_PROBE)])
    return (
        f'for p in {places}; do [ -r "$p" ] && break; done; '
        f'y={shlex.quote(sys.executable)}; [ -x "$y" ] || y=python3'
    )
