"""Which verb would take the user further."""

from __future__ import annotations

import math
from typing import NamedTuple

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launchers.typed_command import read_typed_command
from mpidoctor.probe.secret_rules import HIDDEN
from mpidoctor.record import shell
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis


class NextStep(NamedTuple):
    why: str
    commands: list[str]


_CHECKED_AMISS = {"nodes-unchecked", "evidence-conflict", "no-launcher", "not-the-cluster"}
_STEPS = {
    "check": ("test the nodes and the program's libraries", "check --out nodes"),
    "run": ("run the job watched, to see where it fails or stands still", "run"),
    "trace": ("see which calls hold the memory, or fail", "run --trace"),
    "full": ("read the rank as it dies, in a way that the job can notice", "run --full-ptrace"),
    "fix": ("try the remedies one by one, and prove a cure", "fix"),
}
_AFTER_ENDING = {
    "program": "look into the program and its input, starting from its first error",
    "outside": "find out why it was ended, and give it more time if that ran out",
}


def next_step(
    diagnosis: Diagnosis, case: Case, paths: list[str], knowledge: Knowledge
) -> NextStep | None:
    """A measurement while the cause is open, then a search for the cure, then a report."""
    if not (diagnosis.main_findings or diagnosis.job_failed):
        return None
    if diagnosis.ended_by and not diagnosis.main_findings:
        return NextStep(_AFTER_ENDING[diagnosis.ended_by], [])
    if any(x.confidence == "confirmed" and "retry_bytes" in x.values for x in diagnosis.findings):
        return NextStep("run it watched with more memory, to learn what it needs", [])
    done = _done(case)
    if {note.id for note in diagnosis.notes} & _CHECKED_AMISS:
        done.discard("check")
    if verb := next((verb for verb in _wanted(diagnosis, knowledge) if verb not in done), None):
        why, words = _STEPS[verb]
        commands = [f"mpidoctor {words}{_timeout_of(case, verb)} -- {_job_words(case, knowledge)}"]
        if verb == "check":
            commands.append(f"mpidoctor explain {_as_arguments(paths) or 'LOG'} nodes")
        return NextStep(why, commands)
    if not paths or any(each.manifest.fix and each.manifest.fix.command for each in case.records):
        return None
    if any(knowledge.causes[each.cause].is_users_own for each in diagnosis.main_findings[:1]):
        return None
    return NextStep(
        "write to an admin or a maintainer", [f"mpidoctor report {_as_arguments(paths)}"]
    )


def _wanted(diagnosis: Diagnosis, knowledge: Knowledge) -> list[str]:
    """The verbs that can tell more, in order."""
    unseen = ["full"] if any(note.id == "not-traced" for note in diagnosis.notes) else []
    if not diagnosis.main_findings:
        may_be_stack = any(note.id == "stack-not-read" for note in diagnosis.notes)
        return ["run", *unseen, "fix" if may_be_stack else "trace"]
    first = diagnosis.main_findings[0]
    cause = knowledge.causes[first.cause]
    verbs: list[str] = [] if first.confidence == "confirmed" else [cause.decided_by]
    if verbs and cause.kind == "limit":
        verbs = unseen + verbs
    if first.only_slows:
        return [verb for verb in verbs if verb != "fix"]  # `fix` needs a failure to cure.
    in_question = diagnosis.main_findings if first.confidence == "possible" else [first]
    remedies = (remedy for each in in_question for remedy in each.remedies)
    if cause.try_own_launcher or any(x.settings and not x.needs_unseen_component for x in remedies):
        verbs.append("fix")
    return verbs


def _timeout_of(case: Case, verb: str) -> str:
    """A job that had to be ended would not end the next time either."""
    endings = (record.manifest.ending for record in case.records)
    seconds = next((each.seconds for each in endings if each and each.timed_out), None)
    return f" --timeout {math.ceil(seconds)}" if seconds and verb != "check" else ""


def _as_arguments(paths: list[str]) -> str:
    return shell.join(f"./{path}" if path.startswith("-") else path for path in paths)


def _job_words(case: Case, knowledge: Knowledge) -> str:
    logged = read_typed_command(case.log.only_launch_line, None, knowledge.launchers)
    command = case.command or (logged.text if logged else "")
    return "LAUNCHER ARGS PROGRAM" if not command or HIDDEN in command else command


def _done(case: Case) -> set[str]:
    """The verbs whose evidence the case holds."""
    done: set[str] = set()
    for record in case.records:
        held = {
            "check": record.reports,
            "run": record.watches,
            "trace": record.trace,
            "fix": record.manifest.fix,
        }
        look = record.manifest.start
        if look and any(each.has_failed for each in look.reach) and not look.variations:
            done.add("fix")  # No setting leads to that node.
        done.update(verb for verb, evidence in held.items() if evidence)
    return done
