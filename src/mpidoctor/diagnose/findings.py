"""Put a cause that the judge has settled on into words, with its evidence and remedies."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.diagnose import advice
from mpidoctor.diagnose.measured import Statement
from mpidoctor.diagnose.messages import lines_of
from mpidoctor.diagnose.ranking import Candidate
from mpidoctor.diagnose.weights import Weights
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.record.case import Observation
from mpidoctor.record.diagnosis import (
    Confidence,
    Evidence,
    Finding,
)
from mpidoctor.record.nodesets import fold_nodes

_LINES_OF_A_FINDING = 4
_ABOUT_CONNECTIONS = ("queue-pair-memory", "adapter-limit")
_DEEPER = "The output does not show this, but it is often what lies behind such a failure."


class Grounds(NamedTuple):
    candidate: Candidate
    # Measurements that make a finding by themselves, and those that only support one.
    faults: list[Statement]
    suspects: list[Statement]
    weights: Weights


def write_finding(
    grounds: Grounds, confidence: Confidence, situation: Situation, observations: list[Observation]
) -> Finding:
    candidate, statements = grounds.candidate, grounds.faults or grounds.suspects
    cause = situation.knowledge.causes[candidate.cause]
    hits = [message.hit for message in candidate.messages]
    if grounds.faults:
        nodes = [node for statement in grounds.faults for node in statement.nodes]
    else:
        nodes = [host for hit in hits for host in hit.hosts]
    evidence = [
        *(line for each in statements for line in _measured_evidence(each, len(statements) > 1)),
        *lines_of(candidate.messages)[:_LINES_OF_A_FINDING],
        *grounds.weights.evidence[cause.id],
    ]
    if cause.id in _ABOUT_CONNECTIONS and not candidate.is_deeper:
        from mpidoctor.diagnose.arithmetic import connection_arithmetic

        evidence += connection_arithmetic(situation)
    cures = {cure.text: cure for each in statements for cure in each.measurement.remedies}
    return Finding(
        cause=cause.id,
        confidence=confidence,
        summary=_summary(grounds),
        nodes=fold_nodes(nodes),
        evidence=list(dict.fromkeys(evidence)),
        remedies=[*cures.values(), *advice.remedies(cause, situation, observations)],
        next_checks=_checks_left(cause.checks, observations),
        title=cause.title,
        seconds_left=min(
            filter(None, (each.measurement.seconds_left for each in statements)), default=None
        ),
        count=hits[0].count if hits else 1,
    )


def _checks_left(checks: list[str], observations: list[Observation]) -> list[str]:
    """One that the user has made goes last."""
    tried = [f"{name}={value}" for each in observations for name, value in each.settings.items()]
    return sorted(checks, key=lambda check: any(setting in check for setting in tried))


def _summary(grounds: Grounds) -> str:
    candidate = grounds.candidate
    if grounds.faults:
        return grounds.faults[0].measurement.text
    if candidate.is_deeper:
        return _DEEPER
    if candidate.messages:
        return candidate.messages[0].meaning
    return grounds.weights.suggested[candidate.cause][1]


def _measured_evidence(statement: Statement, name_nodes: bool) -> list[Evidence]:
    where = f"{fold_nodes(statement.nodes)}: " if name_nodes and statement.nodes else ""
    where = "" if f" on {where[:-2]} " in statement.measurement.text else where
    return [
        Evidence(where + statement.measurement.text),
        *map(Evidence, statement.measurement.details),
    ]
