"""Order the causes: a fault before its cascade, and an error before a warning."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.diagnose.messages import Message
from mpidoctor.diagnose.weights import OTHER, Weights
from mpidoctor.knowledge.schema import Knowledge

LIKELY = 0.8
_WORTH_SHOWING = 0.04
_MAX_FINDINGS = 5
# How much of its own probability a message keeps in these positions.
_LATER_FAULT = 0.6
# A first fault that is vaguer than this gives way to a later one that is clear.
_VAGUE = 0.4
_BEFORE_ANOTHER_FAILURE = 0.7
_WARNING_BESIDE_FAILURE = 0.35
_DEEPER_CAUSE = 0.25
# Lines of one failure are not independent, so agreement adds little. A warning is a second witness.
_AGREEMENT = 0.15
_WARNING_SUPPORT = 8.0
# These end a job from outside, so they explain its kills wherever they stand in the output.
_OUTSIDE_ENDINGS = ("time-limit", "job-cancelled", "node-failure")


class Candidate(NamedTuple):
    cause: str
    score: float
    # Strongest first. Empty for a cause that only facts suggest.
    messages: list[Message]
    is_deeper: bool = False


def rank(messages: list[Message], weights: Weights, knowledge: Knowledge) -> list[Candidate]:
    """The candidates, best first. Adds what the messages exclude to `weights.ruled_out`."""
    failures = _failures(messages)
    _rule_out(failures, weights)
    warnings = [message for message in messages if message.role == "warning"]
    support: dict[str, float] = {}
    for warning in warnings:
        for cause, chance in warning.causes.items():
            support[cause] = max(support.get(cause, 1.0), 1 + _WARNING_SUPPORT * chance**2)
    votes: dict[str, list[tuple[float, Message]]] = {}
    warning_share = _warning_share(messages, any(m.role != "hint" for m, _ in failures))
    for message, share in [*failures, *((warning, warning_share) for warning in warnings)]:
        chances = weights.reweigh(message.causes, {} if message.role == "warning" else support)
        for cause, chance in chances.items():
            votes.setdefault(cause, []).append((share * chance, message))
    candidates = {cause: _candidate(cause, cast) for cause, cast in votes.items()}
    if failures or not any(message.role == "other" for message in messages):
        for cause, (chance, _) in weights.suggested.items():
            known = candidates.get(cause, Candidate(cause, 0, []))
            if cause not in weights.ruled_out and chance > known.score:
                candidates[cause] = known._replace(score=chance)
    ranked = sorted(candidates.values(), key=lambda candidate: -candidate.score)
    ranked = [candidate for candidate in ranked if candidate.score >= _WORTH_SHOWING]
    if ranked:
        ranked = _with_deeper_causes(ranked, knowledge, weights)
    return ranked[:_MAX_FINDINGS]


def _with_deeper_causes(
    ranked: list[Candidate], knowledge: Knowledge, weights: Weights
) -> list[Candidate]:
    """Add what may lie behind the leading cause, as a leak does behind a full node."""
    leader = ranked[0]
    candidates = {candidate.cause: candidate for candidate in ranked}
    for place, cause in enumerate(knowledge.causes[leader.cause].behind, 2):
        share = min(_DEEPER_CAUSE * weights.factors[cause] / weights.factors[OTHER] / place, 0.7)
        if cause not in candidates and cause not in weights.ruled_out:
            candidates[cause] = Candidate(cause, leader.score * share, leader.messages[:1], True)
    return sorted(candidates.values(), key=lambda candidate: -candidate.score)


def _failures(messages: list[Message]) -> list[tuple[Message, float]]:
    """The messages that tell of the job's failure, each with the share of weight that it keeps."""
    faults = [message for message in messages if message.role == "fault" and message.causes]
    if faults:
        return [(fault, _share_after(faults[0], fault)) for fault in faults]
    others = [message for message in messages if message.role == "other"]
    return [
        (message, _BEFORE_ANOTHER_FAILURE if others else 1.0)
        for message in messages
        if message.role in ("symptom", "hint")
        and message.causes
        and not any(_explains(other, message) for other in others)
    ]


def _share_after(first: Message, later: Message) -> float:
    # Separate files have no order in time.
    if later.hit.source != first.hit.source or later.hit.place == first.hit.place:
        return 1.0
    if later.leading_cause in first.causes:
        return 1.0  # It may be the first fault, told more exactly.
    return min(_LATER_FAULT, max(*first.causes.values(), _VAGUE))


def _explains(other: Message, symptom: Message) -> bool:
    if other.note in _OUTSIDE_ENDINGS and symptom.leading_cause == "out-of-memory":
        return True
    if not other.hit.source:
        return False  # Known from a record and not from the output, so it came last.
    return other.hit.source != symptom.hit.source or other.hit.place <= symptom.hit.place


def _warning_share(messages: list[Message], has_failure: bool) -> float:
    notes = {message.note for message in messages if message.role == "other" and message.hit.source}
    if has_failure or notes == {"application-crash"}:
        return _WARNING_BESIDE_FAILURE
    return 0.0 if notes else 1.0


def _rule_out(failures: list[tuple[Message, float]], weights: Weights) -> None:
    """A message excludes a cause of its own failure, unless another message names that cause."""
    named = {
        cause
        for message, _ in failures
        for cause, chance in message.causes.items()
        if chance >= LIKELY
    }
    for message, share in failures:
        if share == 1.0:
            for cause, why in message.rules_out.items():
                if cause not in named:
                    weights.ruled_out.setdefault(cause, why)


def _candidate(cause: str, votes: list[tuple[float, Message]]) -> Candidate:
    votes = sorted(votes, key=lambda vote: -vote[0])
    best = votes[0][0]
    by_line = {m.hit.place: chance for chance, m in reversed(votes)}
    score = best + _AGREEMENT * sum(sorted(by_line.values(), reverse=True)[1:3])
    ceiling = 1.0 if best >= LIKELY else LIKELY - 0.001
    return Candidate(cause, min(score, ceiling), [message for _, message in votes])
