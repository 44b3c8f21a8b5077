"""The folder through which the host gives its orders, since a launcher carries only output.

`stage` holds the token and the stage, and exists before any node starts: a network file system
shows a file's new content when it is opened again, but remembers for long that a name was absent.
"""

from __future__ import annotations

import os
import time

from ..records.decoding import from_json
from ..records.paths import DONE, STAGES, Order
from ..system import read_bytes

STAGE_FILE = "stage"
_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.01, 0.25


def order_file(stage: str, node: str) -> str:
    return f"{stage}.{os.fsencode(node).hex()[:200]}"


def read_token(folder: str) -> bytes:
    """Empty if this node cannot see the folder."""
    return read_bytes(f"{folder}/{STAGE_FILE}").partition(b" ")[0]


def await_order(folder: str, stage: str, node: str, deadline: float) -> Order | None:
    """None when the test has ended, or goes on without this node."""
    start = time.monotonic()
    while (now := time.monotonic()) < deadline:
        stages = read_bytes(f"{folder}/{STAGE_FILE}").decode(errors="replace").split()
        if not stages or DONE in stages:
            return None
        if any(each in stages for each in STAGES[STAGES.index(stage) :]):
            text = read_bytes(f"{folder}/{order_file(stage, node)}")
            return from_json(text, Order)[0] if text else None
        time.sleep(min(_POLL_SECONDS + (now - start) / 20, _SLOWEST_POLL_SECONDS))
    return None
