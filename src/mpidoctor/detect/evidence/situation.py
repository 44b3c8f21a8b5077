"""What the records add to a log's situation. A check may have met other software than the job."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.detect.evidence.devices import rdma_components
from mpidoctor.detect.evidence.directives import allocation_of, syntax_of
from mpidoctor.detect.evidence.fabrics import fabric_components
from mpidoctor.detect.evidence.messages import Message, inferred_versions
from mpidoctor.detect.evidence.route.choose import job_on, routes_of
from mpidoctor.detect.evidence.software import settings_in_effect, stack_components
from mpidoctor.detect.evidence.traits import node_facts
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.knowledge import values
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.settings import MCA, is_noise
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.record import Record


class Recorded(NamedTuple):
    facts: dict[str, str]
    settings: dict[str, str]
    uses: list[str]


def recorded_in(records: list[Record], jobs: list[WatchedJob]) -> Recorded:
    """The facts, settings and components of the records. A job's beat those of a check."""
    found = Recorded({}, {}, [])
    for record in sorted(records, key=lambda each: each.manifest.verb != "check"):
        submission = record.manifest.submission
        if submission.launcher:
            found.facts["launcher"] = submission.launcher
        if submission.launcher == "srun":
            found.uses.append("slurm")
        if submission.launcher == "flux":
            found.uses.append("flux")
        marks = record.reports[0].environment if record.reports else {}
        if allocation := allocation_of(submission, marks):
            found.uses.append(syntax_of(allocation).component)
        described = [node for node in record.reports if node.stack] or record.reports
        for node in described[:1]:
            found.facts.update(node_facts(node))
            for name, value in settings_in_effect(node).items():
                if not (name.startswith(MCA) and is_noise(name)):
                    found.settings[name] = value
            found.uses.extend([*stack_components(node), *_route_components(node)])
            found.uses.extend(fabric_components(node))
            if node.container or submission.container:
                found.uses.append("container")
    for job in jobs:
        if job.size:
            nodes = {watch.name for watch in job.record.watches}
            found.facts.update(ranks=str(job.size), nodes=str(len(nodes)))
    return found


def clashing_versions(
    recorded: Recorded, messages: list[Message], logged: Situation
) -> tuple[dict[str, str], dict[str, str]] | None:
    """The components and versions of the log and of the check, if they are not the same."""
    components, inferred = logged.knowledge.components, inferred_versions(messages)
    versions = {k: v for k, v in logged.facts.items() if k in components and inferred.get(k) != v}
    checked = {
        name: version
        for name, version in sorted(recorded.facts.items())
        if (name in versions and values.compare("version", versions[name], version))
        or (name in components and components[name].layer == "mpi" and _is_other_mpi(name, logged))
    }
    if not checked:
        return None
    layers = {components[name].layer for name in checked}
    in_log = sorted(name for name in logged.uses if components[name].layer in layers)
    in_log = [name for name in in_log if name in versions] or in_log
    return {name: versions.get(name, "") for name in in_log}, checked


def without_software(recorded: Recorded, knowledge: Knowledge) -> Recorded:
    """What still holds of a check that met other software: the hardware and the scheduler."""
    components = knowledge.components
    return Recorded(
        {k: v for k, v in recorded.facts.items() if k not in components and k != "launcher"},
        {},
        [name for name in recorded.uses if components[name].layer in ("adapter", "scheduler")],
    )


def _route_components(node: NodeReport) -> list[str]:
    """The adapter, and a provider that has its network to itself."""
    route = routes_of(job_on(node))[0]
    is_sure = route.is_certain and route.is_of_known_job and route.ports
    provider = [route.provider] if is_sure and route.provider in ("efa", "cxi", "opx") else []
    return [*filter(None, provider), *rdma_components(route.devices(node))]


def _is_other_mpi(name: str, logged: Situation) -> bool:
    """An output of MVAPICH is one of MPICH too, but a plain MPICH did not print it."""
    components = logged.knowledge.components
    known = logged.facts.keys() & components.keys()
    is_derived = any(name in components[each].implies for each in known)
    return logged.judge(f"uses {name}") is False or (is_derived and name not in logged.facts)
