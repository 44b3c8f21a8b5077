"""Parse and validate knowledge files."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import msgspec

from mpidoctor.errors import KnowledgeError
from mpidoctor.knowledge.launchers import Launcher, LauncherOptions
from mpidoctor.knowledge.schema import TABLES, Entry, Knowledge, RemedyGroup
from mpidoctor.knowledge.validate import problems
from mpidoctor.record.files import read_whole
from mpidoctor.record.limits import MAX_NESTING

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
    "never_ends_job",
    "is_users_own",
    "is_side_effect",
    "try_own_launcher",
    "settles_seconds",
)
_MAX_BYTES = 4 << 20
# The parser's memory grows with the square of a dotted key's length.
_DEEP_KEY = rf"""(?:\.[ \t]*(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*){{{MAX_NESTING}}}"""


def parse_files(folders: list[list[Path]]) -> Knowledge:
    """Merge the files of each folder. A later folder's entry replaces an earlier one's."""
    knowledge = Knowledge()
    origins: dict[tuple[str, str], Path] = {}
    documents = {path: _read_toml(path) for paths in folders for path in paths}
    # Groups come first, so that a site's version of one reaches the bundled causes too.
    groups: dict[str, RemedyGroup] = {}
    for path, document in documents.items():
        rows = {"remedy_group": document.get("remedy_group", [])}
        for _, entry in _entries(path, rows, knowledge, {}):
            if isinstance(entry, RemedyGroup):
                groups[entry.id] = entry
    for paths in folders:
        for path in paths:
            for table, entry in _entries(path, documents[path], knowledge, groups):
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


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        text = read_whole(path, _MAX_BYTES).decode("utf-8-sig")
        if not re.search(_DEEP_KEY, text) and not _is_too_deep(document := tomllib.loads(text)):
            return document
    except OSError as error:
        raise KnowledgeError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise KnowledgeError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        pass
    raise KnowledgeError(f"{path}: it is nested more than {MAX_NESTING} levels deep")


def _is_too_deep(value: object, level: int = 1) -> bool:
    if not isinstance(value, (dict, list)):
        return False
    items = value.values() if isinstance(value, dict) else value
    return level > MAX_NESTING or any(_is_too_deep(item, level + 1) for item in items)


def _entries(
    path: Path, document: dict[str, Any], earlier: Knowledge, groups: dict[str, RemedyGroup]
) -> list[tuple[str, Entry | Launcher]]:
    document = dict(document)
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
                if is_table and table == "cause" and isinstance(row.get("remedy"), list):
                    remedies = [x for each in row["remedy"] for x in _expanded(each, groups)]
                    row = {**row, "remedy": remedies}
                entries.append((table, _convert(row, TABLES[table])))
            except msgspec.ValidationError as error:
                name = row.get("id", number) if is_table else number
                raise KnowledgeError(f"{path}: {table} {name!r}: {error}") from None
    return entries


def _expanded(row: object, groups: dict[str, RemedyGroup]) -> list[object]:
    """The remedy itself, or those of the group that it names, each with its other fields."""
    if not isinstance(row, dict) or "group" not in row:
        return [row]
    own = dict(row)
    if (name := str(own.pop("group"))) not in groups:
        raise msgspec.ValidationError(f"unknown remedy_group {name!r}")
    return [{**msgspec.to_builtins(each), **own} for each in groups[name].remedy]


def _convert(row: object, kind: Any) -> Any:
    if kind not in (Launcher, LauncherOptions):
        return msgspec.convert(row, kind)
    # msgspec reads a named tuple only from an array.
    table, types = msgspec.convert(row, dict), kind.__annotations__
    if unknown := table.keys() - types:
        raise msgspec.ValidationError(f"Object contains unknown field `{min(unknown)}`")
    if missing := types.keys() - table - kind._field_defaults.keys():
        raise msgspec.ValidationError(f"Object missing required field `{min(missing)}`")
    fields = {}
    for name, value in table.items():
        try:
            fields[name] = _convert(value, types[name])
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"`{name}`: {error}") from None
    return kind(**fields)
