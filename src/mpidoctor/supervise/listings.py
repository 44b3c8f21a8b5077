"""After a job, ask the tools of the libraries that its ranks had loaded."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from mpidoctor.errors import InputError
from mpidoctor.probe.listings import build_questions, device_questions, gather_listings
from mpidoctor.record import store
from mpidoctor.record.record import Record


def add_listings(folder: Path, record: Record) -> None:
    """Run the tools on this machine; those about devices only if it was one of the job's nodes."""
    host = os.uname().nodename
    node = min(record.reports, key=lambda each: (not each.stack, each.host != host), default=None)
    if node is None:
        return
    questions = list(build_questions(node))
    questions += device_questions(node, in_full=True) if node.host == host else []
    found = gather_listings(node.name if node.host == host else host, questions, os.environ)
    with contextlib.suppress(InputError):
        store.save_listings(folder, found)
