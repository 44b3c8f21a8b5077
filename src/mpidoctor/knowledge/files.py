"""Parse and validate knowledge files."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import msgspec

from mpidoctor.errors import KnowledgeError
from mpidoctor.knowledge.schema import TABLES, Entry, Knowledge
from mpidoctor.knowledge.validate import problems

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Code relies on these, so a site's version of a cause keeps the ones that it does not state.
_KEPT_OF_A_CAUSE = (
    "kind",
    "prior",
    "depends_on",
    "counts_connections",
    "splits_world",
    "is_side_effect",
    "try_own_launcher",
    "settles_seconds",
)


def parse_files(folders: list[list[Path]]) -> Knowledge:
    """Merge the files of each folder. A later folder's entry replaces an earlier one's."""
    knowledge = Knowledge()
    origins: dict[tuple[str, str], Path] = {}
    for paths in folders:
        for path in paths:
            for table, entry in _entries(path, knowledge):
                earlier = origins.get((table, entry.id))
                if earlier in paths:
                    raise KnowledgeError(f"{path}: {table} {entry.id!r} is also in {earlier}")
                origins[table, entry.id] = path
                getattr(knowledge, f"{table}s")[entry.id] = entry
    found = [
        f"{path}: {table} {name!r}: {problem}"
        for (table, name), path in origins.items()
        for problem in problems(getattr(knowledge, f"{table}s")[name], knowledge)
    ]
    if found:
        raise KnowledgeError("\n".join(found))
    return knowledge


def _entries(path: Path, earlier: Knowledge) -> list[tuple[str, Entry]]:
    try:
        document: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise KnowledgeError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise KnowledgeError(f"{path}: not valid TOML: {error}") from None
    uses = document.pop("uses", [])
    entries = []
    for table, rows in document.items():
        if table not in TABLES or not isinstance(rows, list):
            expected = ", ".join(f"[[{name}]]" for name in TABLES)
            raise KnowledgeError(f"{path}: {table!r} is none of {expected}")
        for number, row in enumerate(rows, 1):
            is_table = isinstance(row, dict)
            if is_table and table == "signature":
                row.setdefault("uses", uses)
            if is_table and table == "cause" and (known := earlier.causes.get(str(row.get("id")))):
                row = {**{name: getattr(known, name) for name in _KEPT_OF_A_CAUSE}, **row}
            try:
                entries.append((table, msgspec.convert(row, TABLES[table])))
            except msgspec.ValidationError as error:
                name = row.get("id", number) if is_table else number
                raise KnowledgeError(f"{path}: {table} {name!r}: {error}") from None
    return entries
