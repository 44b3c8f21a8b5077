"""The folder of a record, and the names in it. A job waits for this module, so it stays light."""

from __future__ import annotations

import os
from pathlib import Path

from mpidoctor.errors import DiskError, InputError
from mpidoctor.probe.watch.notices import FOLDER as NOTICES

MANIFEST = "mpidoctor.json"
NODES = "nodes.jsonl"
OUTPUT = "output.log"
LISTINGS = "listings.jsonl"
PATHS = "paths.jsonl"
WATCHES = "watch"
TABLES = "trace"
TRACE = "trace.json"
TRIALS = "trials"
ORIGINAL = "original"
OWN_NAMES = (MANIFEST, NODES, OUTPUT, LISTINGS, PATHS, WATCHES, TABLES, TRACE, TRIALS, NOTICES)


def make_folder(path: str) -> Path:
    """An empty folder for a new record. Nothing that exists is overwritten."""
    folder = Path(path)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{path} is not empty; give --out a new folder")
        if not os.access(folder, os.W_OK):
            raise DiskError(f"cannot write a record in {path}: Permission denied")
    except OSError as error:
        raise DiskError(f"cannot write a record in {path}: {error.strerror}") from None
    return folder
