"""The user's cache folder. Everything in it can be made again."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "mpidoctor")


def read_cached(name: str) -> bytes | None:
    try:
        with open(cache_folder() / name, "rb") as file:
            # Another user's file could put any advice into our mouth.
            return file.read() if os.fstat(file.fileno()).st_uid == os.geteuid() else None
    except OSError:
        return None


def write_cached(name: str, content: bytes) -> None:
    """Best effort: home folders are often full, or read-only on compute nodes."""
    folder = cache_folder()
    if not folder.is_absolute():
        return
    partial = folder / f"{name}.{os.urandom(6).hex()}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(folder / name)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
