"""Which verb would take the user further."""

from __future__ import annotations

import shlex
from typing import NamedTuple

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.record.submission import HIDDEN


class NextStep(NamedTuple):
    why: str
    commands: list[str]


_CHECKED_AMISS = {"nodes-unchecked", "evidence-conflict", "no-launcher", "not-the-cluster"}
_STEPS = {
    "check": ("test the nodes and the program's libraries", "check --out nodes"),
    "run": ("run the job watched, to catch the limit that it hits", "run"),
    "trace": ("see which calls hold the memory, or fail", "run --trace"),
    "fix": ("try the remedies one by one, and prove a cure", "fix"),
}


def next_step(
    diagnosis: Diagnosis, case: Case, paths: list[str], knowledge: Knowledge
) -> NextStep | None:
    """A measurement while the cause is open, then a search for the cure, then a report."""
    if not diagnosis.findings:
        return None
    first, done = diagnosis.findings[0], _done(case)
    if {note.id for note in diagnosis.notes} & _CHECKED_AMISS:
        done.discard("check")
    wanted = [] if first.confidence == "confirmed" else [knowledge.causes[first.cause].decided_by]
    is_open = first.confidence == "possible"
    remedies = [x for each in diagnosis.findings[: None if is_open else 1] for x in each.remedies]
    # `fix` also tries the launcher that belongs to the library.
    can_vary = first.cause == "library-mismatch" or any(
        each.settings and not each.needs_unseen_component for each in remedies
    )
    if verb := next((verb for verb in wanted + ["fix"] * can_vary if verb not in done), None):
        why, words = _STEPS[verb]
        commands = [f"mpidoctor {words} -- {_job_words(case)}"]
        if verb == "check":
            commands.append(f"mpidoctor explain {shlex.join(paths) or 'LOG'} nodes")
        return NextStep(why, commands)
    if not paths or any(each.manifest.fix and each.manifest.fix.command for each in case.records):
        return None
    return NextStep("write to an admin or a maintainer", [f"mpidoctor report {shlex.join(paths)}"])


def _job_words(case: Case) -> str:
    command = case.command
    return "LAUNCHER ARGS PROGRAM" if not command or HIDDEN in command else command


def _done(case: Case) -> set[str]:
    done: set[str] = set()
    for record in case.records:
        done.update(["check"] * bool(record.reports), ["run"] * bool(record.watches))
        done.update(["trace"] * bool(record.trace), ["fix"] * bool(record.manifest.fix))
    return done
