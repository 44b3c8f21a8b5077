"""The report as a ticket or a mail to a list."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mpidoctor.record.reports import SIGNATURE
from mpidoctor.render.diagnosis import show_diagnosis
from mpidoctor.render.fix import show_fix
from mpidoctor.render.terminal import Screen, printable
from mpidoctor.report.contents import Contents
from mpidoctor.report.paths import path_lines
from mpidoctor.report.stack_tree import tree_lines
from mpidoctor.version import __version__

# Lists cap a mail at 150 KB, and a mailer's encoding adds to it.
_MOST_BYTES = 120_000
_FRAME_BYTES = 400
_LONGEST_LINE_BYTES = 8000
_WIDEST_COLUMN = 34
_MARKUP = re.compile(r"[<>`*\\&@~$\[\]]|://|www\.|\b_|_\b|#\d")


class Section(NamedTuple):
    title: str
    lines: list[str]


def to_markdown(contents: Contents, is_redacted: bool) -> str:
    lead = "\n".join(f"- {label}: {_inert(text)}" for label, text in contents.lead)
    sections = [
        Section(title, [printable(line.expandtabs()) for line in lines])
        for title, lines in _sections(contents, is_redacted)
        if lines
    ]
    room = _MOST_BYTES - len(lead.encode()) - _FRAME_BYTES * len(sections)
    share = _fair_share([_size(section.lines) for section in sections], room)
    parts = [f"## {title}\n\n{_fenced(_cut(lines, share))}" for title, lines in sections]
    aliases = " Names and addresses are aliases." if is_redacted else ""
    return "\n\n".join([lead, *parts, f"{SIGNATURE} {__version__}.{aliases}"]) + "\n"


def _sections(contents: Contents, is_redacted: bool) -> Iterator[Section]:
    yield Section("Command", [contents.command] if contents.command else [])
    yield Section("The job's output", list(_output_lines(contents)))
    yield Section("Diagnosis", _shown(lambda screen: show_diagnosis(screen, contents.diagnosis)))
    yield Section("Where the ranks stand", tree_lines(contents.diagnosis.rank_groups))
    yield Section("Paths between nodes", list(path_lines(contents.networks, is_redacted)))
    tried = [
        f"{'Works' if each.works else 'Still fails'} with: {each.text}"
        for each in contents.case.observations
    ]
    if fix := contents.fix:
        tried += _shown(lambda screen: show_fix(screen, fix))
    yield Section("What was tried", tried)
    yield Section("Settings", contents.settings)
    yield Section("Versions and build options", contents.software)
    yield Section("System and limits", _node_lines(contents) if contents.examples else [])
    missing = [line for what, how in contents.missing for line in (f"{what}:", f"    {how}")]
    yield Section("Still missing", missing)
    for listing in contents.listings:
        title = f"{listing.command} on {listing.node}" if listing.node else listing.command
        problem = [f"[{listing.problem}]"] if listing.problem else []
        yield Section(_inert(title[:200]), listing.text.rstrip().splitlines() + problem)


def _output_lines(contents: Contents) -> Iterator[str]:
    """In a form that `explain` reads like the log itself."""
    for excerpt in contents.excerpts:
        yield f"==> {excerpt.source} <=="
        width = len(str(excerpt.lines[-1].number))
        for line in excerpt.lines:
            if line.follows_gap:
                yield "  ..."
            yield f"{'>' if line.is_cited else ' '} {line.number:{width}}: {line.text}".rstrip()


def _node_lines(contents: Contents) -> list[str]:
    rows = [("  ", "", [each.title for each in contents.examples])]
    rows += [("* " if row.differs else "  ", row.what, row.values) for row in contents.comparison]
    labels = min(_WIDEST_COLUMN, max(len(what) for _, what, _ in rows))
    first = min(_WIDEST_COLUMN, max(len(values[0]) for _, _, values in rows))
    lines = []
    for mark, what, values in rows:
        cells = [values[0].ljust(first), *("same" if x == values[0] else x for x in values[1:])]
        lines.append(f"{mark}{what:{labels}}  {'  '.join(cells)}".rstrip())
    return lines


def _shown(show: Callable[[Screen], None]) -> list[str]:
    text = io.StringIO()
    screen = Screen(text)
    show(screen)
    screen.show()
    return text.getvalue().splitlines()


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines) + 2 * len(_ticks("\n".join(lines), 3))


def _fair_share(sizes: list[int], room: int) -> int:
    """The most bytes for one section, when the small ones leave their rest to the large."""
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return share
        room -= size
    return _MOST_BYTES


def _cut(lines: list[str], most_bytes: int) -> list[str]:
    if _size(lines) <= most_bytes:
        return lines
    kept: list[str] = []
    longest = min(_LONGEST_LINE_BYTES, most_bytes // 4)
    for line in lines:
        short = re.sub("`{4,}", "```", line).encode()[:longest].decode(errors="ignore")
        most_bytes -= len(short.encode()) + len(" [...]\n")
        if most_bytes < 0:
            return [*kept, f"[{len(lines) - len(kept):,} more lines; --bundle keeps them]"]
        kept.append(short if short == line else f"{short} [...]")
    return kept


def _inert(text: str) -> str:
    """Readable as a plain mail, and never markup: what could be goes into a code span."""
    text = printable(text)
    if not _MARKUP.search(text):
        return text
    ticks = _ticks(text, 1)
    pad = " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = _ticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"
