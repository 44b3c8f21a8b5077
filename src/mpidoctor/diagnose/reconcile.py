"""A check is made apart from the job, and may have met other nodes or other software."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.diagnose.measured import Measured
from mpidoctor.diagnose.messages import Message, inferred_versions
from mpidoctor.knowledge import values
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Note

_OTHER_SOFTWARE = (
    "The output is from {}, and the check found {}. The advice follows the output; check again "
    "with the job's modules and program."
)
_NO_LAUNCHER = (
    "The check ran without a launcher, so it holds only if the job ran on that machine, from a "
    "shell with the same limits. To be sure: mpidoctor check -- LAUNCHER ARGS PROGRAM"
)


class Surroundings(NamedTuple):
    """What the measurements add to the logs' situation."""

    facts: dict[str, str]
    settings: dict[str, str]
    uses: list[str]
    notes: list[Note]


def reconcile(
    case: Case, measured: Measured, messages: list[Message], logged: Situation
) -> Surroundings:
    facts, settings, uses = dict(measured.facts), measured.settings, measured.uses
    manifests = [record.manifest for record in case.records]
    if not (case.has_output and manifests) or any(each.verb != "check" for each in manifests):
        return Surroundings(facts, settings, uses, [])
    if measured.unchecked(host for message in messages for host in message.hit.hosts):
        facts.pop("gpus", None)
    components, inferred = logged.knowledge.components, inferred_versions(messages)
    versions = {k: v for k, v in logged.facts.items() if k in components and inferred.get(k) != v}
    clashes = [
        name
        for name in facts.keys() & components.keys()
        if (name in versions and values.compare("version", versions[name], facts[name]))
        or (components[name].layer == "mpi" and _is_another_mpi(name, logged))
    ]
    notes = []
    if clashes:
        layers = {components[name].layer for name in clashes}
        in_log = sorted(name for name in logged.uses if components[name].layer in layers)
        in_log = [name for name in in_log if name in versions] or in_log
        sides = (
            ", ".join(f"{components[x].title} {known.get(x, '')}".strip() for x in names)
            for names, known in ((in_log, versions), (sorted(clashes), facts))
        )
        notes.append(Note("evidence-conflict", _OTHER_SOFTWARE.format(*sides)))
        facts = {k: v for k, v in facts.items() if k not in components and k != "launcher"}
        settings, uses = {}, [x for x in uses if components[x].layer in ("adapter", "scheduler")]
    if not (measured.is_login_node or any(each.submission.launcher for each in manifests)):
        notes.append(Note("no-launcher", _NO_LAUNCHER))
    return Surroundings(facts, settings, uses, notes)


def _is_another_mpi(name: str, logged: Situation) -> bool:
    """An output of MVAPICH is one of MPICH too, but a plain MPICH did not print it."""
    components = logged.knowledge.components
    known = logged.facts.keys() & components.keys()
    is_derived = any(name in components[each].implies for each in known)
    return logged.judge(f"uses {name}") is False or (is_derived and name not in logged.facts)
