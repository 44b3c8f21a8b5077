"""The one judge: a case and the knowledge give a diagnosis."""

from __future__ import annotations

from mpidoctor.diagnose import advice, notes
from mpidoctor.diagnose.messages import interpret, lines_of
from mpidoctor.diagnose.nodes import fold_nodes
from mpidoctor.diagnose.ranking import LIKELY, Candidate, rank
from mpidoctor.diagnose.weights import Weights
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Confidence, Diagnosis, Finding, RuledOut

_LINES_OF_A_FINDING = 4


def judge(case: Case, knowledge: Knowledge) -> Diagnosis:
    messages, situation = interpret(case, knowledge)
    weights = Weights()
    weights.apply_rules(situation, messages)
    for observation in case.observations:
        weights.apply_observation(observation, situation)
    candidates = rank(messages, weights, knowledge)
    findings = [
        _finding(candidate, _confidence(candidate, candidates), case, situation, weights)
        for candidate in candidates
    ]
    all_notes = notes.message_notes(messages, candidates)
    if not findings:
        all_notes += notes.unexplained_note(messages, case.log)
    all_notes += [*notes.pitfall_notes(situation), *weights.notes, *case.log.notes]
    return Diagnosis(
        findings=findings,
        ruled_out=[RuledOut(cause, why) for cause, why in weights.ruled_out.items()],
        notes=all_notes,
        stack={
            name: value
            for name, value in sorted(situation.facts.items())
            if knowledge.facts[name].kind == "version"
        },
    )


def _confidence(candidate: Candidate, ranked: list[Candidate]) -> Confidence:
    """Output singles out one cause at most."""
    return "likely" if candidate is ranked[0] and candidate.score >= LIKELY else "possible"


def _finding(
    candidate: Candidate, confidence: Confidence, case: Case, situation: Situation, weights: Weights
) -> Finding:
    cause = situation.knowledge.causes[candidate.cause]
    hits = [message.hit for message in candidate.messages]
    evidence = [*lines_of(candidate.messages)[:_LINES_OF_A_FINDING], *weights.evidence[cause.id]]
    summary = candidate.messages[0].meaning if hits else weights.suggested[cause.id][1]
    if candidate.is_deeper:
        summary = "The output does not show this, but it is often what lies behind such a failure."
    return Finding(
        cause=cause.id,
        confidence=confidence,
        summary=summary,
        nodes=fold_nodes(host for hit in hits for host in hit.hosts),
        evidence=list(dict.fromkeys(evidence)),
        remedies=advice.remedies(cause, situation, case.observations),
        next_checks=cause.checks,
        title=cause.title,
        count=hits[0].count if hits else 1,
    )
