"""A diagnosis for people."""

from __future__ import annotations

from mpidoctor.diagnose.next_step import NextStep
from mpidoctor.record.diagnosis import (
    Diagnosis,
    Difference,
    Evidence,
    Finding,
    Note,
    Remedy,
    RuledOut,
)
from mpidoctor.render.memory import show_memory
from mpidoctor.render.rank_groups import show_rank_groups
from mpidoctor.render.routes import TRANSPORTS, route_lines
from mpidoctor.render.terminal import Screen
from mpidoctor.render.why import show_why

_STYLES = {"confirmed": "bold red", "likely": "bold red", "possible": "bold yellow"}
_MAIN_TRAITS = ("kernel", "memory", "rdma", "memlock", "container")
_FAILED = {
    "program": "The job failed, with an error of the program's own.",
    "outside": "The job failed: it was ended from outside.",
    None: "The job failed, and its cause is not known.",
}
_ROUTES = 3
_DIFFERENCES = 10
_REMEDIES_OF_THE_CAUSE = 3
_REMEDIES_OF_A_CANDIDATE = 1


def show_diagnosis(
    screen: Screen, diagnosis: Diagnosis, everything: bool = False, with_advice: bool = True
) -> None:
    findings = diagnosis.main_findings
    if not findings:
        screen.heading(headline_without_finding(diagnosis))
        if diagnosis.first_error:
            screen.line("Its first error:", "bold", 2)
            _show_evidence(screen, diagnosis.first_error, 2)
    elif findings[0].confidence == "possible" and len(findings) > 1:
        screen.heading(f"{len(findings)} causes fit, and the evidence does not single one out.")
    already_shown: set[object] = set()
    is_settled = bool(findings) and findings[0].confidence != "possible"
    in_full = [
        finding
        for place, finding in enumerate(findings)
        if everything or finding.confidence != "possible" or (place < 3 and not is_settled)
    ]
    for finding in in_full:
        _show_finding(screen, finding, already_shown)
        if with_advice or everything:
            _show_advice(screen, finding, everything)
    if others := [finding.cause for finding in findings[len(in_full) :]]:
        screen.heading(f"Also possible: {', '.join(others)} (details with --all)", "yellow")
    for finding in (each for each in diagnosis.findings if each.is_aside):
        screen.heading("Apart from the failure:")
        _show_finding(screen, finding, set())
        if with_advice or everything:
            _show_advice(screen, finding, everything)
    show_rank_groups(screen, diagnosis.rank_groups, everything)
    if diagnosis.differences is not None:
        _show_differences(screen, diagnosis.differences, everything)
    _show_ruled_out(screen, diagnosis.ruled_out, everything)
    if diagnosis.notes:
        screen.heading("Notes")
        for note in diagnosis.notes:
            _show_note(screen, note, None if findings else diagnosis.first_error)
    show_memory(screen, diagnosis.memory)
    if diagnosis.transport or any(note.id == "peak-use" for note in diagnosis.notes):
        screen.heading(f"Transport: {TRANSPORTS[diagnosis.transport]}", "dim")
    for line in route_lines(diagnosis.routes)[: None if everything else _ROUTES]:
        screen.heading(f"Route: {line}", "dim")
    for group in diagnosis.node_groups[: None if everything else 1]:
        shown = [name for name in group.traits if everything or name in _MAIN_TRAITS]
        traits = ", ".join(f"{name} {group.traits[name]}" for name in shown)
        screen.heading(f"Measured on {group.nodes}: {traits}", "dim")
    if diagnosis.stack:
        versions = ", ".join(f"{name} {version}" for name, version in diagnosis.stack.items())
        screen.heading(f"Versions: {versions}", "dim")
    if diagnosis.why is not None:
        show_why(screen, diagnosis.why)


def headline_without_finding(diagnosis: Diagnosis) -> str:
    notes = {note.id for note in diagnosis.notes}
    if notes - {"nothing-recognised"} == {"input-empty"} and not diagnosis.node_groups:
        return "There was nothing to read."
    if "mpi-trial-failed" in notes and not diagnosis.ended_by:
        return "The MPI trial failed, and its cause is not known."
    if diagnosis.job_failed:
        return _FAILED[diagnosis.ended_by]
    if diagnosis.job_failed is None and "nothing-recognised" in notes:
        return "No failure was recognised in this output."
    if "node-silent" in notes:
        return "Some nodes did not answer, and the cause is not known."
    return "No memory or transport problem found."


def _show_differences(screen: Screen, differences: list[Difference], everything: bool) -> None:
    screen.heading(
        "What differs from the good run" if differences else "Nothing that is known differs."
    )
    for each in differences[: None if everything else _DIFFERENCES]:
        text = f"{each.what}: {each.good or 'not set'} -> {each.bad or 'not set'}"
        screen.paragraph(text, indent=2, label="- ")
    if not everything and differences[_DIFFERENCES:]:
        screen.line(f"{len(differences) - _DIFFERENCES} more with --all", "dim", 4)


def _show_ruled_out(screen: Screen, ruled_out: list[RuledOut], everything: bool) -> None:
    causes_by_reason: dict[str, list[str]] = {}
    routine = []
    for entry in ruled_out:
        if everything or entry.was_suspected:
            causes_by_reason.setdefault(entry.why, []).append(entry.cause)
        else:
            routine.append(entry.cause)
    if causes_by_reason:
        screen.heading("Ruled out")
    for why, causes in causes_by_reason.items():
        screen.paragraph(f"{', '.join(causes)}: {why}", indent=2, label="- ")
    if routine:
        screen.heading(
            f"{'Also ruled' if causes_by_reason else 'Ruled'} out: {', '.join(routine)}", "dim"
        )


def _show_finding(screen: Screen, finding: Finding, already_shown: set[object]) -> None:
    headline = f"{finding.confidence}: {finding.title} [{finding.cause}]"
    screen.heading(headline, _STYLES[finding.confidence])
    if finding.summary not in already_shown:
        screen.paragraph(finding.summary, indent=2)
    if finding.nodes and finding.nodes not in already_shown:
        screen.paragraph(finding.nodes, indent=2, label="Nodes: ")
    if finding.ranks and not finding.ranks.isdecimal():
        screen.paragraph(finding.ranks, indent=2, label="Ranks: ")
    for evidence in finding.evidence:
        if evidence not in already_shown and evidence.text != finding.summary:
            _show_evidence(screen, evidence, 2)
    already_shown.update([finding.summary, finding.nodes, *finding.evidence])


def _show_advice(screen: Screen, finding: Finding, everything: bool) -> None:
    is_candidate = finding.confidence == "possible"
    if finding.confidence != "confirmed":
        for check in finding.next_checks[: None if everything else 1]:
            screen.paragraph(
                check, indent=2, label="To decide: " if is_candidate else "To confirm: "
            )
    most = _REMEDIES_OF_A_CANDIDATE if is_candidate else _REMEDIES_OF_THE_CAUSE
    remedies = finding.remedies if everything else _first_remedies(finding.remedies, most)
    if remedies:
        screen.line("If so:" if is_candidate else "What to do:", "bold", 2)
    for remedy in remedies:
        show_remedy(screen, remedy)
    if len(remedies) < len(finding.remedies):
        screen.line(f"{len(finding.remedies) - len(remedies)} more with --all", "dim", 4)


def _first_remedies(remedies: list[Remedy], most: int) -> list[Remedy]:
    """The first few, and the next too if it is the first for an admin."""
    first_for_admin = next((i for i, each in enumerate(remedies) if each.who == "admin"), None)
    return remedies[: most + 1] if first_for_admin == most else remedies[:most]


def show_remedy(screen: Screen, remedy: Remedy) -> None:
    scope = f"With {remedy.applies_to}: " if remedy.applies_to else ""
    who = "(admin) " if remedy.who == "admin" else ""
    screen.paragraph(f"{who}{scope}{remedy.text} Cost: {remedy.cost}", indent=2, label="- ")
    for line in (remedy.command or "").splitlines():
        screen.line(line, "green", 6)


def _show_note(screen: Screen, note: Note, already_shown: Evidence | None) -> None:
    where = f" Nodes: {note.nodes}" if note.nodes else ""
    _show_item(screen, note.text, f"{where} [{note.id}]", 2, "- ")
    for evidence in note.evidence:
        if evidence != already_shown:
            _show_evidence(screen, evidence, 4)


def _show_item(screen: Screen, text: str, ending: str, indent: int, label: str) -> None:
    """A command of ours at the end of the text stays on one line, to be copied."""
    text, is_command, words = text.partition(": mpidoctor ")
    screen.paragraph(text + ":" * bool(is_command) + ending, indent=indent, label=label)
    if is_command:
        screen.line(f"mpidoctor {words}", "green", indent + 4)


def _show_evidence(screen: Screen, evidence: Evidence, indent: int) -> None:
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
