"""Arguments that several verbs share."""

from __future__ import annotations

import argparse
import itertools
import os
import time
from pathlib import Path

from mpidoctor.cli.tell import tell
from mpidoctor.errors import DiskError
from mpidoctor.probe.watch.modes import FULL, HELPER, SAMPLE
from mpidoctor.record import layout


def seconds(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_watch_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(mode=HELPER)
    group = parser.add_mutually_exclusive_group()
    for option, mode, text in (
        ("--no-ptrace", SAMPLE, "only sample, so that a debugger can attach"),
        ("--full-ptrace", FULL, "read any process as it dies; the job can notice that"),
    ):
        group.add_argument(option, dest="mode", action="store_const", const=mode, help=text)


def add_trace_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trace",
        action="store_true",
        help="name the lines that leak or deadlock; needs a C compiler",
    )


def record_folder(out: str | None, may_fail: bool = False) -> Path:
    """The folder that --out names, or a new one here. `may_fail` lets a job run on a full disk."""
    if out is None:
        stem = f"mpidoctor-{os.environ.get('SLURM_JOB_ID') or time.strftime('%Y%m%d-%H%M%S')}"
        names = (f"{stem}-{number}" if number > 1 else stem for number in itertools.count(1))
        out = next(name for name in names if not os.path.lexists(name))
    try:
        return layout.make_folder(out)
    except DiskError as error:
        if not may_fail:
            raise
        import tempfile

        try:
            fallback = tempfile.mkdtemp(prefix="mpidoctor-")
        except OSError:
            fallback = out
        tell(f"{error}; trying {fallback}")
        return Path(fallback)
