"""Combine the signals of a case into a verdict on each cause."""

from __future__ import annotations

import math
from typing import NamedTuple

from mpidoctor.detect.signal import GROWTH, OUTPUT, Grade, Signal, logit
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.diagnosis import Verdict

_LIKELY = 0.8
# A `possible` cause needs the first chance by itself, and the second beside its strongest rival.
_POSSIBLE, _NOT_OUTDONE = 0.04, 0.002
_ORDER: list[Verdict] = ["confirmed", "likely", "possible", "ruled-out", "unsupported"]
_WEIGHLESS = (Grade.NOTE, Grade.CLEARS, Grade.EXCLUDES)


class Candidate(NamedTuple):
    """A cause, or one of the two hypotheses that compete with the causes."""

    cause: str
    prior_log_odds: float
    # All of them, strongest first, and the strongest of each group.
    signals: list[Signal]
    counted: list[Signal]
    verdict: Verdict = "unsupported"
    rival: str | None = None
    chance: float = 0.0

    @property
    def odds(self) -> float:
        """By its own signals alone."""
        return math.exp(self.prior_log_odds + sum(each.log_odds for each in self.counted))

    @property
    def share(self) -> float:
        """Its chance by the output alone."""
        logged = sum(each.log_odds for each in self.counted if each.group == OUTPUT)
        return 1 / (1 + math.exp(-self.prior_log_odds - logged))

    @property
    def gain(self) -> float:
        """What all other evidence adds to that share."""
        return max(0.0, self.odds * (1 - self.share) - self.share)

    @property
    def raising(self) -> list[Signal]:
        return [each for each in self.signals if each.grade.raises]

    @property
    def is_sure(self) -> bool:
        return self.verdict in ("confirmed", "likely")

    @property
    def is_about_failure(self) -> bool:
        """Whether it would be what ended the job. Measured growth stands beside that."""
        is_named = any(each.is_about_failure for each in self.raising)
        return is_named and all(each.group != GROWTH for each in self.raising)

    @property
    def objection(self) -> Signal | None:
        """The signal against it, unless the same group of evidence also speaks for it."""
        favouring = {each.group for each in self.counted if each.log_odds > 0}
        excluding = [each for each in self.signals if each.grade is Grade.EXCLUDES]
        clearing = [x for x in self.signals if x.grade is Grade.CLEARS and x.group not in favouring]
        return next(iter(excluding + clearing), None)


def combine(signals: list[Signal], knowledge: Knowledge) -> list[Candidate]:
    """Every cause that has a signal, best first."""
    by_cause: dict[str, list[Signal]] = {}
    for each in signals:
        if each.cause:
            by_cause.setdefault(each.cause, []).append(each)
    candidates = [_weighed(cause, own, knowledge) for cause, own in by_cause.items()]
    rivals = [x for x in candidates if x.is_about_failure and not _is_ruled_out(x)]
    judged = [_judged(each, rivals) for each in candidates]
    return sorted(
        judged,
        key=lambda x: (not (x.is_sure and x.is_about_failure), _ORDER.index(x.verdict), -x.chance),
    )


def _weighed(cause: str, signals: list[Signal], knowledge: Knowledge) -> Candidate:
    signals = sorted(signals, key=lambda each: -each.log_odds)
    strongest: dict[str, Signal] = {}
    for each in signals:
        if each.grade not in _WEIGHLESS:
            strongest.setdefault(each.group, each)
    return Candidate(cause, logit(knowledge.prior_of(cause)), signals, list(strongest.values()))


def _is_ruled_out(candidate: Candidate) -> bool:
    objection = candidate.objection
    if objection is None or any(each.grade is Grade.PROOF for each in candidate.signals):
        return False
    return objection.grade is Grade.EXCLUDES or _chance(candidate.odds, 1) < _LIKELY


def _judged(candidate: Candidate, rivals: list[Candidate]) -> Candidate:
    """The candidate with its verdict. It must beat its strongest rival, and all the rest."""
    if _is_ruled_out(candidate):
        return candidate._replace(verdict="ruled-out")
    others = [x for x in rivals if candidate.is_about_failure and x is not candidate]
    rival = max(others, key=lambda each: each.odds, default=None)
    # The output has shared its chances out already, so only what rivals gain beyond it takes away.
    rest = 1 + sum(each.gain for each in others) / (1 - candidate.share)
    chance = _chance(candidate.odds, max(rest, rival.odds if rival else 0))
    verdict: Verdict = "unsupported"
    if any(each.grade is Grade.PROOF for each in candidate.signals):
        verdict = "confirmed"
    elif candidate.raising and chance >= _LIKELY:
        verdict = "likely"
    elif candidate.raising and _chance(candidate.odds, 1) >= _POSSIBLE and chance >= _NOT_OUTDONE:
        verdict = "possible"
    return candidate._replace(verdict=verdict, rival=rival.cause if rival else None, chance=chance)


def _chance(odds: float, rival_odds: float) -> float:
    # Rounded, so that a chance of exactly 0.8 in the knowledge comes back from its logarithm.
    return round(odds / (odds + rival_odds), 9)
