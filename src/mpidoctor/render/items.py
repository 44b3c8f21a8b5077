"""The pieces of a diagnosis that its short and its long form share."""

from __future__ import annotations

from mpidoctor.diagnose.next_step import NextStep
from mpidoctor.record.diagnosis import Evidence, Finding, Note, Remedy
from mpidoctor.render.terminal import Screen

_STYLES = {"confirmed": "bold red", "likely": "bold red", "possible": "bold yellow"}


def show_headline(screen: Screen, finding: Finding) -> None:
    headline = f"{finding.confidence}: {finding.title} [{finding.cause}]"
    screen.heading(headline, _STYLES[finding.confidence])


def show_remedy(screen: Screen, remedy: Remedy) -> None:
    scope = f"With {remedy.applies_to}: " if remedy.applies_to else ""
    who = "(admin) " if remedy.who == "admin" else ""
    screen.paragraph(f"{who}{scope}{remedy.text} Cost: {remedy.cost}", indent=2, label="- ")
    for line in (remedy.command or "").splitlines():
        screen.line(line, "green", 6)


def show_note(screen: Screen, note: Note, already_shown: Evidence | None) -> None:
    where = f" Nodes: {note.nodes}" if note.nodes else ""
    _show_item(screen, note.text, f"{where} [{note.id}]", 2, "- ")
    for evidence in note.evidence:
        if evidence != already_shown:
            show_evidence(screen, evidence, 4)


def _show_item(screen: Screen, text: str, ending: str, indent: int, label: str) -> None:
    """A command of ours at the end of the text stays on one line, to be copied."""
    text, is_command, words = text.partition(": mpidoctor ")
    colon = ":" if is_command else ""
    screen.paragraph(text + colon + ending, indent=indent, label=label)
    if is_command:
        screen.line(f"mpidoctor {words}", "green", indent + 4)


def show_evidence(screen: Screen, evidence: Evidence, indent: int) -> None:
    if evidence.line is None:
        _show_item(screen, evidence.text, "", indent, "* ")
        return
    repeats = f" ({evidence.count:,} times)" if evidence.count > 1 else ""
    screen.line(f"{evidence.source}:{evidence.line}{repeats}", "dim", indent)
    screen.line(evidence.text, "cyan", indent + 2)


def show_next_step(screen: Screen, step: NextStep | None) -> None:
    if step:
        screen.heading(f"Next, {step.why}{':' if step.commands else '.'}")
        for command in step.commands:
            screen.line(command, "green", 4)
