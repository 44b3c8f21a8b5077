"""The report as a ticket or a mail to a list."""

from __future__ import annotations

import io
import re

from mpidoctor.render.diagnosis import show_diagnosis
from mpidoctor.render.fix import show_fix
from mpidoctor.render.terminal import Screen, printable
from mpidoctor.report.contents import Contents, node_lines, setting_lines, software_lines

# Lists cap a mail at 150 KB, and there are at most nine sections.
_SECTION_BYTES = 14_000


def to_markdown(contents: Contents) -> str:
    nodes = contents.example_nodes()
    error = [
        f"{excerpt.source}:{number}{'>' if is_marked else ' '} {text}"
        for excerpt in contents.excerpts()
        for number, text, is_marked in excerpt.lines
    ]
    sections = [
        ("The error", error),
        ("Command", [contents.command] if contents.command else []),
        ("Diagnosis", _shown(contents, of_fix=False)),
        ("What was tried", _shown(contents, of_fix=True) if contents.fix else []),
        ("Versions and build options", [x for _, node in nodes[:1] for x in software_lines(node)]),
        ("Settings", [line for _, node in nodes[:1] for line in setting_lines(node)]),
        *((f"System and limits of {kind}", [node.name, *node_lines(node)]) for kind, node in nodes),
        ("Still missing", [f"{what}: {command}" for what, command in contents.missing()]),
    ]
    lead = "\n".join(f"- {_inert(line)}" for line in contents.lead())
    return (
        "\n\n".join(
            [lead, *(f"## {title}\n\n{_fenced(lines)}" for title, lines in sections if lines)]
        )
        + "\n"
    )


def _shown(contents: Contents, of_fix: bool) -> list[str]:
    text = io.StringIO()
    screen = Screen(text)
    if of_fix and contents.fix:
        show_fix(screen, contents.fix)
    else:
        show_diagnosis(screen, contents.diagnosis)
    screen.show()
    return text.getvalue().splitlines()


def _inert(text: str) -> str:
    """Readable as a plain mail, and never markup: what could be goes into a code span."""
    label, colon, rest = printable(text).partition(": ")
    if not re.search(r"[<`*\\&@|~]|\]\(|://|\b_|_\b", text):
        return label + colon + rest
    label, rest = (
        (f"{label}: ", rest)
        if label.replace(" ", "").isalpha() and colon
        else ("", label + colon + rest)
    )
    ticks = _ticks(rest, 1)
    return f"{label}{ticks} {rest} {ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(lines: list[str]) -> str:
    whole = "\n".join(printable(line.expandtabs()) for line in lines)
    text = whole.encode()[:_SECTION_BYTES].decode(errors="ignore")
    text += "" if text == whole else "\n[cut here; the bundle has the rest]"
    fence = _ticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"
