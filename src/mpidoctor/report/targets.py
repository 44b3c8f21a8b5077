"""The files that a report is written to. None of them may cost the user another file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from mpidoctor.errors import InputError
from mpidoctor.record import store
from mpidoctor.record.reports import ALIASES_ENDING, is_report

STANDARD_OUTPUT = "-"
ENDINGS = {"html": (".html", ".htm"), "markdown": (".md",), "bundle": (".tar.gz", ".tgz")}


def refuse_clashes(targets: dict[str, str], inputs: Iterable[str]) -> None:
    """`targets` holds a file for each form that is wanted."""
    taken = set()
    for path in inputs:
        if path.endswith(ALIASES_ENDING):
            raise InputError(f"{path} holds the names that a report is to hide; leave it out")
        taken.add(os.path.realpath(path))
    for form, target in targets.items():
        if os.path.realpath(target) in taken:
            raise InputError(f"{target} is named twice, and would be overwritten")
        taken.add(os.path.realpath(target))
        if target != STANDARD_OUTPUT:
            _refuse_unfit(form, target)


def _refuse_unfit(form: str, target: str) -> None:
    path = Path(os.path.realpath(target))
    if target.endswith((".zip", ALIASES_ENDING)):
        raise InputError(f"{target}: end the name for --{form} in {ENDINGS[form][0]}")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {Path(target).parent}")
    if path.exists() and not path.is_file():
        raise InputError(f"{target} is not a regular file; for standard output give -")
    # `report --html job.log record` must not take the log for the page.
    is_meant = target.endswith(ENDINGS[form]) or is_report(target)
    if path.exists() and path.stat().st_size and not is_meant:
        raise InputError(f"{target} exists and is not a report; name a new file to write")


def write_target(target: str, content: bytes) -> None:
    if target == STANDARD_OUTPUT:
        sys.stdout.buffer.write(content)
    else:
        store.write_file(Path(os.path.realpath(target)), [content])
