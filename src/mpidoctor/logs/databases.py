"""Compile expressions with hyperscan, and keep the result in the user's cache."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

from mpidoctor.cachedir import read_cached, write_cached


def compiled(
    rows: Callable[[], list[tuple[int, bytes]]], flags: list[str], name: str | None, source: bytes
) -> Any:
    """Return a database that ignores case, or None where hyperscan is absent or does not run.

    `rows` makes the numbered expressions from `source`. Without a `name`, nothing is kept.
    """
    try:
        import hyperscan
    except ImportError:
        return None
    # Compiling takes as long as searching 100 MiB.
    # Hyperscan itself refuses what is damaged, or is of another release or processor.
    stamp = b"%08x\n" % zlib.crc32(source)
    if name and (cached := read_cached(name) or b"").startswith(stamp):
        with contextlib.suppress(hyperscan.error, TypeError):
            database = hyperscan.loadb(cached[len(stamp) :], hyperscan.HS_MODE_BLOCK)
            database.scratch = hyperscan.Scratch(database)
            return database
    numbered = rows()
    try:
        database = hyperscan.Database()
        database.compile(
            expressions=[text for _, text in numbered],
            ids=[number for number, _ in numbered],
            flags=sum(getattr(hyperscan, f"HS_FLAG_{flag}") for flag in ("CASELESS", *flags)),
        )
    except hyperscan.error:  # It needs SSSE3, and lacks some of Python's syntax.
        return None
    if name:
        write_cached(name, stamp + hyperscan.dumpb(database))
    return database
