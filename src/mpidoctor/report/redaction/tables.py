"""Users and accounts in the columns of squeue, sacct, qstat, bjobs, ps and their kin."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.report.redaction.places import ACCOUNT, USER

_KINDS = dict.fromkeys(("user", "username", "uid", "owner", "ruser", "login"), USER)
_KINDS.update(dict.fromkeys(("account", "group", "project"), ACCOUNT))
_TITLE = re.compile(rf"(?<![^\s|])(?:{'|'.join(_KINDS)})(?![^\s|])", re.IGNORECASE)
# qstat's titles have small letters, and a sentence has no gaps.
_HEADER = re.compile(r"(?:[^a-z=:]*|(?=.*(?:\S  +\S|\|))[^=:.,]*|(?: *[A-Z]\w*\b)+ *)")
_CELL = re.compile(r"[^\s|]+")
_NAME = re.compile(r"([A-Za-z][\w.-]{1,40})[+*]?")
_LONGEST_HEADER, _FEWEST_COLUMNS = 2000, 3


def names_in_tables(text: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and the name of each cell below a title such as USER or Account."""
    header, titles = "", list[re.Match[str]]()
    for line in text.split("\n"):
        if not re.search(r"\d", line):
            if line.strip("-=+| "):
                header, titles = line, list(_TITLE.finditer(line)) if _is_header(line) else []
            continue
        for title in titles:
            if name := _NAME.fullmatch(_cell_below(title, header, line)):
                yield _KINDS[title[0].lower()], name[1]
        if titles and len(_CELL.findall(line)) * 2 < len(_CELL.findall(header)):
            titles = []


def _is_header(line: str) -> bool:
    if len(line) > _LONGEST_HEADER or not _TITLE.search(line):
        return False
    return len(_CELL.findall(line)) >= _FEWEST_COLUMNS and _HEADER.fullmatch(line) is not None


def _cell_below(title: re.Match[str], header: str, row: str) -> str:
    if "|" in header:
        is_row = row.count("|") == header.count("|")
        return row.split("|")[header.count("|", 0, title.start())].strip() if is_row else ""
    cells = list(_CELL.finditer(row))
    # A sentence below the table may have a word in the same column.
    if not re.search(r"  |^ *\d", row):
        return ""
    for cell in cells:
        if cell.start() == title.start() or cell.end() == title.end():
            return cell[0]
    # A mailer may have squeezed the gaps.
    is_row = len(cells) == len(header.split()) and cells[0][0][0].isdecimal()
    return cells[len(header[: title.start()].split())][0] if is_row else ""
