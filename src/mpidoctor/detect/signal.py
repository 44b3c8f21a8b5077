"""The signal: how one piece of evidence bears on one cause."""

from __future__ import annotations

import math
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple, Union

from mpidoctor.record.diagnosis import Evidence

# Two hypotheses that compete with the causes, and never become findings.
PROGRAM, OUTSIDE = "program", "outside"
# Of signals that are not independent, only the strongest counts. A rule or an experiment of the
# user's is a group of its own.
OUTPUT, MEASUREMENT, GROWTH = "output", "measurement", "growth"
WAITS = "waits"
# A message that gives a cause this chance points to it.
POINTS_TO = 0.15

Value = Union[None, int, float, str, "Phrase", tuple["Value", ...]]


class Grade(Enum):
    """What a signal can do. LOG_ODDS has what each weighs."""

    # The cause was seen. Only this grade confirms.
    PROOF = "proof"
    # Enough for `likely`, unless a rival is as strong.
    STRONG = "strong"
    # Enough for `possible`.
    FITS = "fits"
    # It strengthens a cause that something else has raised, and alone is a note.
    SUPPORTS = "supports"
    NOTE = "note"
    # It speaks against a cause, but gives way to evidence that is sure of it.
    CLEARS = "clears"
    EXCLUDES = "excludes"

    @property
    def raises(self) -> bool:
        """Whether it makes its cause a candidate."""
        return self in (Grade.PROOF, Grade.STRONG, Grade.FITS)


LOG_ODDS = {
    Grade.PROOF: 14.0,
    Grade.STRONG: 7.0,
    Grade.FITS: 2.5,
    Grade.SUPPORTS: 1.8,
    Grade.NOTE: 0.0,
    Grade.CLEARS: 0.0,
    Grade.EXCLUDES: 0.0,
}


class Phrase(NamedTuple):
    """The key of a [[sentence]], and the values that fill it."""

    key: str
    values: Mapping[str, Value]


class Signal(NamedTuple):
    grade: Grade
    # None for a note that is about no cause.
    cause: str | None
    phrase: Phrase
    log_odds: float
    group: str = MEASUREMENT
    # It is about what ended the job, so its cause has rivals. A node's faults can stand together.
    is_about_failure: bool = False
    nodes: frozenset[str] = frozenset()
    ranks: frozenset[int] = frozenset()
    details: tuple[Phrase, ...] = ()
    lines: tuple[Evidence, ...] = ()
    # The id of its note, where that is not the cause's.
    note_id: str | None = None
    # What other failures bring about too, so it is told only when none of those is sure.
    is_symptom: bool = False
    # What it saw costs time and ends no job, though its cause can in other ways.
    only_slows: bool = False

    def on(self, *nodes: str) -> Signal:
        return self._replace(nodes=frozenset(nodes))

    def as_support(self) -> Signal:
        """Return it weakened to `supports`, for what is true but may not be so for this job."""
        return self._replace(grade=Grade.SUPPORTS, log_odds=LOG_ODDS[Grade.SUPPORTS])


def phrase(key: str, /, **values: Value) -> Phrase:
    return Phrase(key, values)


def signal(grade: Grade, cause: str, key: str, /, **values: Value) -> Signal:
    """A signal with the weight of its grade."""
    return Signal(grade, cause, Phrase(key, values), LOG_ODDS[grade])


def note(note_id: str, key: str, /, **values: Value) -> Signal:
    """A signal that is worth telling, and weighs nothing."""
    return Signal(Grade.NOTE, None, Phrase(key, values), 0.0, note_id=note_id)


def logit(chance: float) -> float:
    bounded = min(max(chance, 1e-6), 0.99)
    return math.log(bounded / (1 - bounded))
