"""The causes as a reference: on a terminal, as JSON and as the manual's page."""

from __future__ import annotations

from mpidoctor.diagnose.advice import as_advice
from mpidoctor.knowledge.changes import changes_for
from mpidoctor.knowledge.conditions import Situation, describe
from mpidoctor.knowledge.schema import Cause, Knowledge
from mpidoctor.record.diagnosis import Remedy
from mpidoctor.render.items import show_remedy
from mpidoctor.render.terminal import Screen

_INTRODUCTION = """\
`mpidoctor causes` lists these, and `mpidoctor causes ID` describes one; both take `--json`. This
page is generated from the [knowledge files](knowledge.md) by `make docs`."""


def _all_remedies(cause: Cause, knowledge: Knowledge) -> list[Remedy]:
    any_job = Situation(knowledge, {}, {})
    return [
        as_advice(each, changes_for(each.set, any_job), describe(each.when, knowledge), None)
        for each in cause.remedy
    ]


def show_index(screen: Screen, entries: dict[str, str]) -> None:
    width = max(map(len, entries)) + 2
    for name, text in entries.items():
        screen.paragraph(text, label=name.ljust(width))


def show_cause(screen: Screen, cause: Cause, knowledge: Knowledge) -> None:
    screen.heading(f"{cause.title} [{cause.id}]")
    screen.paragraph(cause.what, indent=2)
    screen.heading("How to tell")
    screen.paragraph(cause.signs, indent=2)
    screen.heading("What decides it")
    for check in cause.checks:
        screen.paragraph(check, indent=2, label="- ")
    screen.heading("Remedies")
    for remedy in _all_remedies(cause, knowledge):
        show_remedy(screen, remedy)
    screen.heading(f"Source: {cause.source}", "dim")


def cause_document(cause: Cause, knowledge: Knowledge) -> dict[str, object]:
    fields = ("id", "title", "what", "signs", "checks", "source")
    document: dict[str, object] = {name: getattr(cause, name) for name in fields}
    return {**document, "remedies": _all_remedies(cause, knowledge)}


def causes_page(knowledge: Knowledge) -> str:
    lines = ["# Causes", "", _INTRODUCTION, ""]
    lines += ["| Id | Meaning |", "|---|---|"]
    lines += [f"| [`{c.id}`](#{c.id}) | {c.title} |" for c in knowledge.causes.values()]
    for cause in knowledge.causes.values():
        lines += ["", f"## {cause.id}", "", f"**{cause.title}.** {_cell(cause.what)}", ""]
        lines += [f"How to tell: {_cell(cause.signs)}", "", "What decides it:", ""]
        lines += [f"- {' '.join(check.split())}" for check in cause.checks]
        lines += ["", "| Remedy | Who | Applies to | Cost |", "|---|---|---|---|"]
        for remedy in _all_remedies(cause, knowledge):
            commands = "".join(f" `{line}`" for line in (remedy.command or "").splitlines())
            cells = [remedy.text + commands, remedy.who, remedy.applies_to or "all", remedy.cost]
            lines.append(f"| {' | '.join(map(_cell, cells))} |")
        lines += ["", f"Source: {_cell(cause.source)}"]
    return "\n".join(lines) + "\n"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")
