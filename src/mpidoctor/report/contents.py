"""What every form of the report tells, as plain text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.directives import stated
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.diagnose.judge import diagnosis_of
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launchers.typed_command import read_typed_command
from mpidoctor.probe.records.listing import Listing
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.record.fix import FixResult
from mpidoctor.report import nodes
from mpidoctor.report.asks import CHECK, Missing, Pasted, missing_listings, pasted_listings
from mpidoctor.report.excerpts import Excerpt, Lines, cited_lines, command_in, excerpts_of
from mpidoctor.report.lead import lead_of
from mpidoctor.report.material import Material
from mpidoctor.report.paths import Network, networks_of
from mpidoctor.report.request import Held, held_by_node

# The rest print the same on every node.
_ABOUT_DEVICES = ("ibv_devinfo", "ibv_devinfo -v", "ucx_info -d", "fi_info")
_MOST_LISTINGS = 20
_ANY_JOB = "LAUNCHER ARGS PROGRAM"


class Contents(NamedTuple):
    case: Case
    knowledge: Knowledge
    diagnosis: Diagnosis
    lead: list[tuple[str, str]]
    command: str
    fix: FixResult | None
    excerpts: list[Excerpt]
    software: list[str]
    settings: list[str]
    blamed: dict[str, int]
    examples: list[nodes.Example]
    comparison: list[nodes.Row]
    listings: list[Listing]
    missing: list[Missing]
    networks: list[Network]
    held: list[Held]


def contents_of(material: Material, knowledge: Knowledge) -> Contents:
    case = material.case
    parsed = ParsedCase(case, knowledge)
    diagnosis = diagnosis_of(parsed)
    logs = {log.name: log.lines() for log in material.logs}
    cited, pasted = cited_lines(diagnosis), pasted_listings(logs)
    output = _without_listings(logs, pasted, {each.source for each in cited})
    excerpts = excerpts_of(output, cited)
    command = case.command or command_in(logs, case.log, cited)
    checked = None if command else case.checked_job
    shown_command = f"mpidoctor check -- {checked.line}" if checked else command
    fix = next((each.manifest.fix for each in case.records if each.manifest.fix), None)
    blamed = nodes.blamed_nodes(case, diagnosis)
    examples = nodes.example_nodes(case, blamed)
    reports = case.reports
    described = next((x for x in (*(e.node for e in examples), *reports) if x.stack), None)
    listings = _chosen_listings(material.listings, [example.node.name for example in examples])
    missing = [
        *_missing_evidence(case, command, bool(output), examples, bool(diagnosis.findings)),
        *missing_listings(listings + [x.listing for x in pasted], reports, parsed.situation),
    ]
    shown = {(excerpt.source, line.number) for excerpt in excerpts for line in excerpt.lines}
    listings += [x.listing for x in pasted if any((x.source, n) not in shown for n in x.numbers)]
    held = held_by_node(parsed, diagnosis.memory)
    line = checked.line if checked else case.command or case.log.only_launch_line
    if typed := read_typed_command(line, None, knowledge.launchers):
        missing = [Missing(what, how.replace(_ANY_JOB, typed.text)) for what, how in missing]
    return Contents(
        case=case,
        knowledge=knowledge,
        diagnosis=diagnosis,
        lead=lead_of(diagnosis, shown_command, fix, case.observations, held),
        command=shown_command,
        fix=fix,
        excerpts=excerpts,
        software=[*_launcher_lines(case), *(nodes.software_lines(described) if described else [])],
        settings=nodes.setting_lines(described or next(iter(reports), None), case.log.settings),
        blamed=blamed,
        examples=examples,
        comparison=nodes.comparison(examples),
        listings=listings,
        missing=missing,
        held=held,
        networks=networks_of(case.records),
    )


def _without_listings(
    logs: dict[str, Lines], pasted: list[Pasted], cited: set[str | None]
) -> dict[str, Lines]:
    """The files that hold more than a tool's output."""
    left = {name: len(lines) for name, lines in logs.items()}
    for each in pasted:
        # ucx_info -d opens with a line that tells nothing.
        left[each.source] -= len(each.numbers) + 1
    return {name: lines for name, lines in logs.items() if left[name] > 0 or name in cited}


def _launcher_lines(case: Case) -> list[str]:
    lines = []
    for submission in (record.manifest.submission for record in case.records):
        if submission.launcher_path:
            title = " ".join(
                filter(None, (submission.launcher_product, submission.launcher_version))
            )
            lines.append(f"Launcher: {title} ({submission.launcher_path})")
        lines += [f"  {name}={value}" for name, value in submission.slurm.items()]
        if allocation := submission.allocation:
            lines += [f"  {stated(allocation, option)}" for option in allocation.options]
    return list(dict.fromkeys(lines))


def _chosen_listings(listings: list[Listing], examples: list[str]) -> list[Listing]:
    """Each tool's once, but those about devices from both example nodes."""
    chosen: dict[tuple[str, str], Listing] = {}
    place = {name: number for number, name in enumerate(examples)}
    for each in sorted(listings, key=lambda each: place.get(each.node, len(place))):
        is_own = each.command in _ABOUT_DEVICES and each.node in place
        if is_own or all(command != each.command for command, _ in chosen):
            chosen.setdefault((each.command, each.node), each)
    return sorted(
        list(chosen.values())[:_MOST_LISTINGS],
        key=lambda each: (each.command in _ABOUT_DEVICES, each.command),
    )


def _missing_evidence(
    case: Case, command: str, has_output: bool, examples: list[nodes.Example], has_finding: bool
) -> Iterator[Missing]:
    verbs = {record.manifest.verb for record in case.records}
    has_fix = any(record.manifest.fix for record in case.records)
    if not has_output and verbs <= {"check", "wrap", "watch"}:
        yield Missing("The job's output", "mpidoctor report LOG RECORD")
    if not verbs - {"check"}:
        what = "What the ranks used" if command else "The exact command, and what the ranks used"
        yield Missing(what, "mpidoctor run -- LAUNCHER ARGS PROGRAM")
    elif not command:
        yield Missing("The exact command", "mpidoctor run -- LAUNCHER ARGS PROGRAM")
    if not examples:
        yield Missing("The compute nodes' system and limits, with the output below", CHECK)
    elif [example.kind for example in examples] == ["bad"]:
        yield Missing("A node on which the job works, if there is one", CHECK)
    if not (has_fix or case.observations) and (has_finding or case.has_output):
        yield Missing("What was tried", "mpidoctor fix -- LAUNCHER ARGS PROGRAM")
