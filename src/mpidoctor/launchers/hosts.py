"""The nodes that a launcher's options name."""

from __future__ import annotations

import os
import re

from mpidoctor.launchers.options import Option
from mpidoctor.record.nodesets import expand_nodes

# A name or a node set, with an optional user and slot count. Not "+n1" or "!^node3".
PLAIN_HOST = re.compile(r"(?:[\w.-]+@)?(\w[\w.\[\],-]*)(?::(?:\d+|\*)(?::.*)?)?")
LIST_ITEM = re.compile(r"(?:\[[^\]]*\]|[^,\s])+")


def named_hosts(
    options: list[Option], list_options: list[str], file_options: list[str]
) -> list[str]:
    """Return the hosts, or none unless every name is plain. A list narrows a file, so it wins."""
    lists = [o.values[0] for o in options if o.name in list_options and o.values]
    files = [o.values[0] for o in options if o.name in file_options and o.values]
    hosts: list[str] = []
    for value in lists or files:
        # srun takes a list with a slash for a file.
        items = _file_items(value) if not lists or "/" in value else LIST_ITEM.findall(value)
        expanded = [_expand(item) for item in items]
        if not expanded or not all(expanded):
            return []
        hosts += [host for names in expanded for host in names]
    return list(dict.fromkeys(hosts))


def _file_items(path: str) -> list[str]:
    # Reading a pipe, as in <(...), would leave nothing for the launcher.
    if not os.path.isfile(path):
        return []
    try:
        with open(path, encoding="utf-8") as file:
            lines = [line.partition("#")[0].split() for line in file]
    except (OSError, UnicodeDecodeError):
        return []
    return [item for words in lines if words for item in LIST_ITEM.findall(words[0])]


def _expand(item: str) -> list[str]:
    match = PLAIN_HOST.fullmatch(item)
    return expand_nodes(match[1]) if match else []
