"""Find the records below a folder that is not one itself."""

from __future__ import annotations

import os

from mpidoctor.record import layout, store


def records_below(folder: str) -> list[str]:
    """Return their folders, at any depth but not in hidden ones. A trial is part of its record."""
    found: list[str] = []
    for parent, folders, _ in os.walk(folder):
        own = layout.OWN_NAMES if parent in found else ()
        folders[:] = sorted(x for x in folders if not x.startswith(".") and x not in own)
        found += filter(store.is_record, (os.path.join(parent, name) for name in folders))
    return found


def is_part_of(path: str, records: set[str]) -> bool:
    """Return whether a file is one that a verb wrote into one of these records."""
    while (parent := os.path.dirname(path)) != path:
        if parent in records and os.path.basename(path) in layout.OWN_NAMES:
            return True
        path = parent
    return False
