"""The answer on a terminal: the cause, its evidence and one thing to do, in about 24 lines."""

from __future__ import annotations

import re
from collections import Counter

from msgspec.structs import replace

from mpidoctor.diagnose.next_step import NextStep
from mpidoctor.record import shell
from mpidoctor.record.diagnosis import Diagnosis, Evidence, Finding, Note
from mpidoctor.render.diagnosis import (
    is_watched,
    show_diagnosis,
    show_differences,
    show_opening,
    show_ruled_out,
    show_setting,
)
from mpidoctor.render.items import (
    show_evidence,
    show_headline,
    show_next_step,
    show_note,
    show_remedy,
)
from mpidoctor.render.memory import show_memory
from mpidoctor.render.rank_groups import show_places
from mpidoctor.render.routes import TRANSPORTS
from mpidoctor.render.terminal import Screen
from mpidoctor.render.why import show_why

# A note is shown unless it is listed here. These change nothing about what to do.
_ROUTINE = {"peak-use", "gpu-peak", "gpu-had-room", "harmless-warning", "version-inferred"}
_ROUTINE |= {"container", "path-unused", "pinned-unexplained", "not-traced"}
# These matter only while nothing points to a cause.
_UNTIL_FOUND = {"first-failure", "job-state", "unrelated-warning", "refusal-survived"}
_UNTIL_FOUND |= {"paths", "mpi-trial", "login-works", "trace-summary", "watcher-ended-early"}
# And these until the cause is singled out.
_UNTIL_SURE = {"time-limit", "job-cancelled", "stands-still", "near-limit", "rank-imbalance"}
_UNTIL_SURE |= {"application-crash", "application-abort", "launch-error", "failed-call"}
_UNTIL_SURE |= {"unreadable", "no-stacks", "not-watched", "program-not-inspected", "login-untried"}
_UNTIL_SURE |= {"paths-untested", "rdma-untested", "verbs-untested", "watcher-trouble"}
_MOST_FINDINGS, _MOST_NOTES_OF_A_KIND, _MOST_RULED_OUT = 3, 2, 1
_MOST_MEASUREMENTS, _MOST_LINES = 3, 2


def show_answer(
    screen: Screen, diagnosis: Diagnosis, everything: bool, with_advice: bool = True
) -> None:
    if everything:
        show_diagnosis(screen, diagnosis, everything=True)
        return
    show_opening(screen, diagnosis)
    _show_findings(screen, diagnosis, with_advice)
    if diagnosis.differences is not None:
        show_differences(screen, diagnosis.differences, everything=False)
    if not (diagnosis.main_findings or diagnosis.ended_by) and diagnosis.job_failed:
        suspected = [each for each in diagnosis.ruled_out if each.was_suspected]
        show_ruled_out(screen, suspected[:_MOST_RULED_OUT], everything=False)
    if notes := _pressing_notes(diagnosis):
        screen.heading("Notes")
    for note in notes:
        show_note(screen, replace(note, evidence=_evidence_of_note(note, diagnosis)), None)
    if diagnosis.memory and diagnosis.memory.suggested_bytes_per_node:
        show_memory(screen, diagnosis.memory)
    if not diagnosis.main_findings and diagnosis.ended_by != "program":
        if diagnosis.transport:
            screen.heading(f"Transport: {TRANSPORTS[diagnosis.transport]}", "dim")
        elif not (diagnosis.job_failed or is_watched(diagnosis)):
            show_setting(screen, diagnosis, everything=False)
    if diagnosis.why is not None:
        show_why(screen, diagnosis.why)


def show_ending(
    screen: Screen, diagnosis: Diagnosis, step: NextStep | None, everything: bool, record: str = ""
) -> None:
    """The next step, and the way to the rest. A verb that ran a job points to its `record`."""
    show_next_step(screen, step)
    if not everything and (rest := _left_out(diagnosis)):
        path = f"./{record}" if record.startswith("-") else record
        way = f"mpidoctor explain --all {shell.join([path])}" if record else "add --all"
        screen.line()
        screen.line(f"More ({', '.join(rest)}): {way}", "dim")


def _in_front(diagnosis: Diagnosis) -> list[Finding]:
    """Those that are sure, or else the best candidate."""
    findings = diagnosis.main_findings
    sure = [each for each in findings if each.confidence != "possible"]
    return [each for each in findings if each in (findings[0], *sure)][:_MOST_FINDINGS]


def _show_findings(screen: Screen, diagnosis: Diagnosis, with_advice: bool) -> None:
    in_front = _in_front(diagnosis)
    if not in_front:
        show_places(screen, diagnosis.rank_groups)
    for finding in in_front:
        _show_cause(screen, finding, is_first=finding is in_front[0])
        if finding is in_front[0]:
            show_places(screen, diagnosis.rank_groups)
        if with_advice:
            _show_advice(screen, finding)
    others = [each for each in diagnosis.main_findings if each not in in_front]
    for confidence in dict.fromkeys(each.confidence for each in others):
        causes = ", ".join(each.cause for each in others if each.confidence == confidence)
        screen.heading(f"Also {confidence}: {causes}", "yellow")
    for finding in (each for each in diagnosis.findings if each.is_aside):
        screen.heading(f"Apart from the failure: {finding.title} [{finding.cause}]", "yellow")


def _show_cause(screen: Screen, finding: Finding, is_first: bool) -> None:
    show_headline(screen, finding)
    screen.paragraph(finding.summary, indent=2)
    if finding.nodes and finding.nodes not in re.split(r"[,.:]? |\.$", finding.summary):
        screen.paragraph(finding.nodes, indent=2, label="Nodes: ")
    if finding.ranks and not finding.ranks.isdecimal() and finding.ranks not in finding.summary:
        screen.paragraph(finding.ranks, indent=2, label="Ranks: ")
    evidence = [each for each in finding.evidence if each.text != finding.summary]
    measured = [each for each in evidence if each.line is None][:_MOST_MEASUREMENTS]
    lines = [each for each in evidence if each.line is not None]
    chosen = measured + lines[: 1 if measured or finding.confidence != "likely" else _MOST_LINES]
    for each in [each for each in evidence if each in chosen][: None if is_first else 1]:
        show_evidence(screen, each, 2)


def _show_advice(screen: Screen, finding: Finding) -> None:
    is_candidate = finding.confidence == "possible"
    for check in finding.next_checks[:1] if is_candidate else []:
        screen.paragraph(check, indent=2, label="To decide: ")
    for remedy in finding.remedies[:1]:
        screen.line("If so:" if is_candidate else "What to do:", "bold", 2)
        show_remedy(screen, remedy)


def _pressing_notes(diagnosis: Diagnosis) -> list[Note]:
    findings, hidden = diagnosis.main_findings, set(_ROUTINE)
    if findings:
        hidden |= _UNTIL_FOUND
    if findings and findings[0].confidence != "possible":
        hidden |= _UNTIL_SURE
    seen: Counter[str] = Counter()
    notes = []
    for note in diagnosis.notes:
        seen[note.id] += 1
        if note.id not in hidden and seen[note.id] <= _MOST_NOTES_OF_A_KIND:
            notes.append(note)
    return notes


def _evidence_of_note(note: Note, diagnosis: Diagnosis) -> list[Evidence]:
    """What was measured or would cure it, and one line of output that is not shown above."""
    measured = [each for each in note.evidence if each.line is None]
    lines = [each for each in note.evidence if each.line is not None]
    is_shown = not diagnosis.main_findings and diagnosis.first_error in lines
    return measured[:_MOST_MEASUREMENTS] + ([] if is_shown else lines[:1])


def _left_out(diagnosis: Diagnosis) -> list[str]:
    """The first few kinds of thing that only --all shows."""
    remedies = sum(len(each.remedies) for each in diagnosis.findings)
    kinds = {
        "remedies": remedies > len(_in_front(diagnosis)),
        "checks": bool(diagnosis.findings),
        "notes": len(diagnosis.notes) > len(_pressing_notes(diagnosis)),
        "ruled out": bool(diagnosis.ruled_out),
        "measurements": bool(diagnosis.node_groups or diagnosis.memory),
        "versions": bool(diagnosis.stack),
        "output": any(len(note.evidence) > 1 for note in diagnosis.notes),
    }
    return [kind for kind, is_there in kinds.items() if is_there][:3]
