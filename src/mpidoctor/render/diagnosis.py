"""A whole diagnosis for people, as --all and a report show it."""

from __future__ import annotations

from mpidoctor.knowledge.values import counted
from mpidoctor.record.diagnosis import Diagnosis, Difference, Finding, Remedy, RuledOut
from mpidoctor.render.items import show_evidence, show_headline, show_note, show_remedy
from mpidoctor.render.memory import show_memory
from mpidoctor.render.rank_groups import show_rank_groups
from mpidoctor.render.routes import TRANSPORTS, route_lines
from mpidoctor.render.terminal import Screen
from mpidoctor.render.why import show_why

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


def show_diagnosis(screen: Screen, diagnosis: Diagnosis, everything: bool = False) -> None:
    """Every section. Without `everything`, long lists are cut short, as a mail wants them."""
    findings = diagnosis.main_findings
    show_opening(screen, diagnosis)
    already_shown: set[object] = set()
    is_settled = bool(findings) and findings[0].confidence != "possible"
    in_full = [
        finding
        for place, finding in enumerate(findings)
        if everything or finding.confidence != "possible" or (place < 3 and not is_settled)
    ]
    for finding in in_full:
        _show_finding(screen, finding, already_shown)
        _show_advice(screen, finding, everything)
    if others := [finding.cause for finding in findings[len(in_full) :]]:
        screen.heading(f"Also possible: {', '.join(others)} (details with --all)", "yellow")
    for finding in (each for each in diagnosis.findings if each.is_aside):
        screen.heading("Apart from the failure:")
        _show_finding(screen, finding, set())
        _show_advice(screen, finding, everything)
    show_rank_groups(screen, diagnosis.rank_groups, everything)
    if diagnosis.differences is not None:
        show_differences(screen, diagnosis.differences, everything)
    show_ruled_out(screen, diagnosis.ruled_out, everything)
    if diagnosis.notes:
        screen.heading("Notes")
        for note in diagnosis.notes:
            show_note(screen, note, None if findings else diagnosis.first_error)
    show_memory(screen, diagnosis.memory)
    show_setting(screen, diagnosis, everything)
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
    if diagnosis.job_failed is False:
        return "No problem found: the job ended well."
    if "stands-still" in notes:
        return "The job stands still, and the cause is not known."
    if is_watched(diagnosis):
        return "No problem found while the job was watched."
    if checked := sum(group.count for group in diagnosis.node_groups):
        return f"No problem found on the {counted(checked, 'node')} checked."
    return "No failure was recognised."


def is_watched(diagnosis: Diagnosis) -> bool:
    return bool(diagnosis.transport) or any(note.id == "peak-use" for note in diagnosis.notes)


def show_opening(screen: Screen, diagnosis: Diagnosis) -> None:
    """What stands above the findings, or in their place."""
    findings = diagnosis.main_findings
    if not findings:
        screen.heading(headline_without_finding(diagnosis))
        if diagnosis.first_error:
            screen.line("Its first error:", "bold", 2)
            show_evidence(screen, diagnosis.first_error, 2)
    elif findings[0].confidence == "possible" and len(findings) > 1:
        screen.heading(f"{len(findings)} causes fit, and the evidence does not single one out.")


def show_setting(screen: Screen, diagnosis: Diagnosis, everything: bool) -> None:
    """What carried the job, and the nodes that were measured."""
    if is_watched(diagnosis):
        screen.heading(f"Transport: {TRANSPORTS[diagnosis.transport]}", "dim")
    for line in route_lines(diagnosis.routes)[: None if everything else _ROUTES]:
        screen.heading(f"Route: {line}", "dim")
    for group in diagnosis.node_groups[: None if everything else 1]:
        shown = [name for name in group.traits if everything or name in _MAIN_TRAITS]
        traits = ", ".join(f"{name} {group.traits[name]}" for name in shown)
        screen.heading(f"Measured on {group.nodes}: {traits}", "dim")


def show_differences(screen: Screen, differences: list[Difference], everything: bool) -> None:
    screen.heading(
        "What differs from the good run" if differences else "Nothing that is known differs."
    )
    for each in differences[: None if everything else _DIFFERENCES]:
        text = f"{each.what}: {each.good or 'not set'} -> {each.bad or 'not set'}"
        screen.paragraph(text, indent=2, label="- ")
    if not everything and differences[_DIFFERENCES:]:
        screen.line(f"{len(differences) - _DIFFERENCES} more with --all", "dim", 4)


def show_ruled_out(screen: Screen, ruled_out: list[RuledOut], everything: bool) -> None:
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
    show_headline(screen, finding)
    if finding.summary not in already_shown:
        screen.paragraph(finding.summary, indent=2)
    if finding.nodes and finding.nodes not in already_shown:
        screen.paragraph(finding.nodes, indent=2, label="Nodes: ")
    if finding.ranks and not finding.ranks.isdecimal():
        screen.paragraph(finding.ranks, indent=2, label="Ranks: ")
    for evidence in finding.evidence:
        if evidence not in already_shown and evidence.text != finding.summary:
            show_evidence(screen, evidence, 2)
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
