"""Read the files of a record within its limits, whatever they turn out to hold."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from mpidoctor.record import limits
from mpidoctor.record.damage import Damage


def read_whole(path: Path, most_bytes: int) -> bytes:
    """Return a file's content. Raises OSError, also for one that is too large."""
    with _opened(path) as file:
        if path.stat().st_size > most_bytes:
            raise OSError(errno.EFBIG, f"it is larger than {most_bytes >> 20} MiB")
        return file.read()


def read_head(path: Path, size: int) -> bytes:
    """Return a file's first bytes, or none if it cannot be read."""
    try:
        with _opened(path) as file:
            return file.read(size)
    except OSError:
        return b""


def read_lines(path: Path, damage: Damage) -> Iterator[bytes]:
    """Yield the lines that are not blank, until the file is seen to hold no rows of ours."""
    try:
        with _opened(path) as file:
            blank = 0
            while line := file.readline(limits.MAX_ROW_BYTES + 1):
                if len(line) > limits.MAX_ROW_BYTES:
                    return damage.lose_rest(f"a line over {limits.MAX_ROW_BYTES >> 20} MiB")
                if damage.lines + blank >= limits.MAX_DAMAGED_LINES:
                    return damage.lose_rest(f"{limits.MAX_DAMAGED_LINES:,} lines that are no rows")
                if line.isspace():
                    blank += 1
                else:
                    yield line
    except OSError as error:
        damage.lose_file(error)


def _opened(path: Path) -> IO[bytes]:
    # A pipe would never open, and a device never end.
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "it is not a regular file")
    return path.open("rb")
