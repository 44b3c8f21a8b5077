"""A larger stack, tried on a crash that could not be told from an overflow."""

from __future__ import annotations

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.limits.stack import UNDECIDED, detect_stack_overflows
from mpidoctor.diagnose.sentences import cures_in
from mpidoctor.experiment.changes import Change
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis


def stack_trials(diagnosis: Diagnosis, case: Case, knowledge: Knowledge) -> list[Change]:
    if not any(note.id == UNDECIDED for note in diagnosis.notes):
        return []
    return [
        Change(tuple(cure.set.items()), cause=signal.cause, cost=cure.cost)
        for signal in detect_stack_overflows(ParsedCase(case, knowledge))
        for cure in cures_in(signal.phrase, knowledge)
        if cure.set
    ]
