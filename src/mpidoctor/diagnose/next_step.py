"""Which verb would take the user further."""

from __future__ import annotations

import shlex
from typing import NamedTuple

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis


class NextStep(NamedTuple):
    why: str
    command: str


_STEPS = {
    "check": NextStep("test the nodes and the program's libraries", "mpidoctor check --"),
    "run": NextStep("run the job watched, to catch the limit that it hits", "mpidoctor run --"),
    "trace": NextStep("see which calls hold the memory, or fail", "mpidoctor run --trace --"),
    "fix": NextStep("try the remedies one by one, and prove a cure", "mpidoctor fix --"),
}


def next_step(
    diagnosis: Diagnosis, case: Case, paths: list[str], knowledge: Knowledge
) -> NextStep | None:
    """A measurement while the cause is open, then a search for the cure, then a report."""
    if not diagnosis.findings:
        return None
    first, done = diagnosis.findings[0], _done(case)
    wanted = [] if first.confidence == "confirmed" else [knowledge.causes[first.cause].decided_by]
    is_open = first.confidence == "possible"
    remedies = [x for each in diagnosis.findings[: None if is_open else 1] for x in each.remedies]
    wanted += ["fix"] if any(x.settings and not x.needs_unseen_component for x in remedies) else []
    if verb := next((verb for verb in wanted if verb not in done), None):
        return NextStep(_STEPS[verb].why, f"{_STEPS[verb].command} LAUNCHER ARGS PROGRAM")
    if not paths or any(each.manifest.fix and each.manifest.fix.command for each in case.records):
        return None
    return NextStep(
        "write to an admin or a maintainer", shlex.join(["mpidoctor", "report", *paths])
    )


def _done(case: Case) -> set[str]:
    done: set[str] = set()
    for record in case.records:
        done.update(["check"] * bool(record.reports), ["run"] * bool(record.watches))
        done.update(["trace"] * bool(record.trace), ["fix"] * bool(record.manifest.fix))
    return done
