"""Pair a record with the output that names it, where the names of the two have nothing in common.

That is so for an array's task, which has a number of its own, and outside Slurm.
"""

from __future__ import annotations

import os
import re

from mpidoctor.jobs.listing import Found

_END_BYTES = 16 << 10
_MENTION = re.compile(rb"mpidoctor: [^\n]{0,80}record is in ([^\r\n]+)")


def outputs_naming(records: list[Found], outputs: list[Found]) -> dict[str, Found]:
    """Return the output of each of these records that has one, by the record's path."""
    by_name = {os.path.basename(each.path): each for each in records}
    named: dict[str, list[Found]] = {}
    for output in outputs if records else ():
        for name in _records_named_in(output.path) & by_name.keys():
            named.setdefault(name, []).append(output)
    # Job after job may have been given the same --out.
    return {
        by_name[name].path: min(found, key=lambda x: abs(x.changed_at - by_name[name].changed_at))
        for name, found in named.items()
    }


def _records_named_in(path: str) -> set[str]:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _END_BYTES))
            end = file.read(_END_BYTES)
    except OSError:  # Its reader will tell.
        return set()
    return {os.path.basename(os.fsdecode(each).rstrip("/ ")) for each in _MENTION.findall(end)}
