"""Put a cause that the judge has settled on into words, with its evidence and remedies."""

from __future__ import annotations

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.limits.connections import ARITHMETIC
from mpidoctor.detect.signal import GROWTH, MEASUREMENT, OUTPUT, WAITS, Signal
from mpidoctor.diagnose.advice import Adviser
from mpidoctor.diagnose.combine import Candidate
from mpidoctor.diagnose.sentences import (
    Statement,
    cures_in,
    numbers_in,
    quoted_lines,
    statements,
    write,
)
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.case import Observation
from mpidoctor.record.diagnosis import Confidence, Evidence, Finding
from mpidoctor.record.nodesets import fold_nodes, fold_ranks

_MOST_LINES = 4


def write_finding(
    candidate: Candidate, confidence: Confidence, parsed: ParsedCase, adviser: Adviser
) -> Finding:
    knowledge, observations = parsed.knowledge, parsed.case.observations
    cause = knowledge.causes[candidate.cause]
    in_favour = [each for each in candidate.signals if each.grade.raises or each.log_odds > 0]
    measured = [each for each in in_favour if each.group in (MEASUREMENT, GROWTH, WAITS)]
    deciding = [each for each in measured if each.grade.raises]
    logged = [each for each in in_favour if each.group == OUTPUT]
    logged = [each for each in logged if each.phrase.key != "often-behind"] or logged[:1]
    stated = [x for x in candidate.counted if x.group.startswith(("rule ", "tried ", "good run"))]
    leading, lines = deciding or logged, quoted_lines(logged)
    told = statements(deciding or measured, knowledge)
    evidence = [line for each in told for line in _measured(each, len(told) > 1, knowledge)]
    evidence += lines[:_MOST_LINES]
    for each in (each for each in stated if each.log_odds > 0):
        evidence += [Evidence(write(each.phrase, knowledge)), *each.lines]
    is_counted = any(x.key == ARITHMETIC for each in deciding for x in each.details)
    if cause.counts_connections and not is_counted and leading[0].phrase.key != "often-behind":
        from mpidoctor.diagnose.arithmetic import connection_arithmetic

        evidence += connection_arithmetic(parsed.situation)
    cures = [x for each in told for x in cures_in(each.signals[0].phrase, knowledge)]
    return Finding(
        cause=cause.id,
        confidence=confidence,
        summary=told[0].text if deciding else write(leading[0].phrase, knowledge),
        nodes=fold_nodes(node for each in leading for node in each.nodes),
        evidence=list(dict.fromkeys(evidence)),
        remedies=adviser.remedies(cause, cures, [line.text for line in lines]),
        next_checks=_untried_first(cause.checks, observations),
        title=cause.title,
        count=lines[0].count if lines else 1,
        seconds_left=min(filter(None, map(_seconds_left, deciding)), default=None),
        ranks=fold_ranks(rank for each in leading for rank in each.ranks),
        values=numbers_in(leading[0].phrase),
        is_aside=is_aside(candidate, parsed),
        only_slows=only_slows(candidate, knowledge),
    )


def is_aside(candidate: Candidate, parsed: ParsedCase) -> bool:
    """Whether it is found in a failed job, and cannot be why that failed."""
    return bool(parsed.job_failed) and only_slows(candidate, parsed.knowledge)


def only_slows(candidate: Candidate, knowledge: Knowledge) -> bool:
    is_harmless = all(each.only_slows for each in candidate.raising)
    return is_harmless or knowledge.causes[candidate.cause].never_ends_job


def _measured(statement: Statement, names_nodes: bool, knowledge: Knowledge) -> list[Evidence]:
    first = statement.signals[0]
    is_placed = bool(first.phrase.values.keys() & {"who", "node"}) and len(statement.nodes) == 1
    nodes = fold_nodes(statement.nodes) if names_nodes and not is_placed else None
    details = [Evidence(write(each, knowledge)) for each in first.details]
    return [Evidence(f"{nodes}: {statement.text}" if nodes else statement.text), *details]


def _seconds_left(signal: Signal) -> float | None:
    return numbers_in(signal.phrase).get("left_seconds")


def _untried_first(checks: list[str], observations: list[Observation]) -> list[str]:
    tried = [f"{name}={value}" for each in observations for name, value in each.settings.items()]
    return sorted(checks, key=lambda check: any(setting in check for setting in tried))
