"""The ten lines that open a report, and can stand alone as a reply."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.knowledge.values import counted
from mpidoctor.record.case import Observation
from mpidoctor.record.diagnosis import Diagnosis, Finding
from mpidoctor.record.fix import FixResult
from mpidoctor.record.nodesets import expand_nodes
from mpidoctor.render.diagnosis import headline_without_finding
from mpidoctor.render.routes import route_lines
from mpidoctor.report.excerpts import cited_lines
from mpidoctor.report.request import Held

_LONGEST_TEXT, _LONGEST_NODE_SET = 500, 120
_NOTES = 4


def lead_of(
    diagnosis: Diagnosis,
    command: str,
    fix: FixResult | None,
    observations: list[Observation],
    held: list[Held],
) -> list[tuple[str, str]]:
    """Each line as a label and a text."""
    errors = cited_lines(diagnosis)
    first = next(iter(diagnosis.main_findings), None)
    lines = [*_verdict(diagnosis), ("Error", errors[0].text if errors else "")]
    lines += [("Nodes", nodes_in_short(first.nodes))] if first and first.nodes else []
    lines += _next_step(first, fix)
    lines += [("Memory", f"{each.words} on {each.node}") for each in held[:1]]
    lines += [
        ("Tried", "; ".join(_tried(fix, observations))),
        ("Ruled out", ", ".join(each.cause for each in diagnosis.ruled_out)),
        ("Versions", ", ".join(f"{name} {value}" for name, value in diagnosis.stack.items())),
        ("Command", command),
        ("Route", "; ".join(route_lines(diagnosis.routes)[:2])),
    ]
    return [(label, _in_one_line(label, text)) for label, text in lines if text][:10]


def nodes_in_short(nodes: str) -> str:
    if len(nodes) <= _LONGEST_NODE_SET:
        return nodes
    return f"{nodes[:_LONGEST_NODE_SET]}... ({counted(len(expand_nodes(nodes)), 'node')})"


def _in_one_line(label: str, text: str) -> str:
    # The spaces inside a command's quotes are part of it.
    has_command = label.startswith(("Command", "Cured by", "Remedy"))
    line = " ".join(text.strip().splitlines() if has_command else text.split())
    return f"{line[:_LONGEST_TEXT]} [...]" if line[_LONGEST_TEXT:] else line


def _verdict(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    if not diagnosis.main_findings:
        notes = [("Note", note.text) for note in diagnosis.notes[:_NOTES]]
        return [("Result", headline_without_finding(diagnosis)), *notes]
    first, *others = diagnosis.main_findings
    if first.confidence == "possible":
        causes = "; ".join(f"{each.title} ({each.cause})" for each in diagnosis.main_findings)
        return [("Cause not settled, possible", causes), ("What is known", first.summary)]
    return [
        (f"Cause, {first.confidence}", f"{first.title} ({first.cause})"),
        ("Why", first.summary),
        ("Also", ", ".join(f"{each.cause} ({each.confidence})" for each in others)),
    ]


def _next_step(first: Finding | None, fix: FixResult | None) -> list[tuple[str, str]]:
    if fix and fix.command:
        slower = " (this leaves the fast network)" if fix.leaves_fast_network else ""
        return [("Cured by", ", ".join(fix.changes) + slower)]
    if first is None:
        return []
    if first.confidence == "possible":
        return [("To decide", first.next_checks[0])]
    # After a search that failed, a setting is no longer the answer.
    remedies = (fix and fix.lasting_cures) or first.remedies
    lines = []
    for remedy in remedies[:1]:
        scope = f"With {remedy.applies_to}: " if remedy.applies_to else ""
        command = "; ".join((remedy.command or "").splitlines())
        label = "Remedy, for an admin" if remedy.who == "admin" else "Remedy"
        lines.append((label, f"{scope}{remedy.text} {command and f'({command})'}"))
    return lines


def _tried(fix: FixResult | None, observations: list[Observation]) -> Iterator[str]:
    for each in observations:
        yield f"{'works' if each.works else 'still fails'} with {each.text}"
    if fix and fix.outcome == "not-reproduced":
        yield "the job did not fail again"
    elif failed := [trial for trial in (fix.trials if fix else []) if trial.failure]:
        yield "still fails with " + "; with ".join(" and ".join(each.changes) for each in failed)
