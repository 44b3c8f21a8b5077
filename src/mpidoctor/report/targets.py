"""The files that a report is written to. None of them may cost the user another file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from mpidoctor.errors import InputError
from mpidoctor.record import store
from mpidoctor.record.bundle import is_bundle

STANDARD_OUTPUT = "-"
_ENDINGS = (".html", ".htm", ".md", ".markdown", ".gz", ".tgz")
_SIGNATURE = b"Made by mpidoctor "


def refuse_clashes(targets: list[str], inputs: Iterable[str]) -> None:
    taken = {os.path.realpath(path) for path in inputs}
    for target in targets:
        path = Path(os.path.realpath(target))
        if str(path) in taken:
            raise InputError(f"{target} is named twice, and would be overwritten")
        taken.add(str(path))
        if target == STANDARD_OUTPUT:
            continue
        if target.endswith(".zip"):
            raise InputError(
                f"{target}: a bundle is a gzipped tar archive; end its name in .tar.gz"
            )
        if not path.parent.is_dir():
            raise InputError(f"cannot write {target}: there is no folder {Path(target).parent}")
        if path.exists() and not path.is_file():
            raise InputError(f"{target} is not a regular file; for standard output give -")
        if path.exists() and not _may_replace(path):
            raise InputError(f"{target} exists and is not a report; name a new file to write")


def _may_replace(path: Path) -> bool:
    """`report --html job.log record` must not take the log for the page."""
    size = path.stat().st_size
    if path.name.endswith(_ENDINGS) and not path.name.endswith((".log.gz", ".out.gz")):
        return True
    with path.open("rb") as file:
        file.seek(max(0, size - 200))
        return not size or _SIGNATURE in file.read() or is_bundle(str(path))


def write_target(target: str, content: bytes) -> None:
    if target == STANDARD_OUTPUT:
        sys.stdout.buffer.write(content)
    else:
        store.write_file(Path(os.path.realpath(target)), [content])
