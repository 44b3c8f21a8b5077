"""The one judge: a case and the knowledge give a diagnosis."""

from __future__ import annotations

import msgspec

from mpidoctor.diagnose import advice, notes
from mpidoctor.diagnose.checks.traits import odd_node_notes
from mpidoctor.diagnose.findings import Grounds, write_finding
from mpidoctor.diagnose.measured import Measured
from mpidoctor.diagnose.messages import Message, interpret
from mpidoctor.diagnose.ranking import LIKELY, Candidate, rank
from mpidoctor.diagnose.reconcile import reconcile
from mpidoctor.diagnose.weights import Weights
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import (
    Confidence,
    Diagnosis,
    Evidence,
    Finding,
    Note,
    Remedy,
    RuledOut,
)
from mpidoctor.record.log import Hit
from mpidoctor.record.nodesets import fold_nodes

# How much a measurement that fits multiplies the odds of a cause that the output points to.
_SUSPECT_FACTOR, _FAULT_FACTOR = 6.0, 100.0
_DIFFERENCE_FACTOR = 3.0
_FITS = 0.15


def judge(case: Case, knowledge: Knowledge) -> Diagnosis:
    return Judgement(case, knowledge).diagnosis()


def situation_of(case: Case, knowledge: Knowledge) -> Situation:
    """The stack, facts and settings that a case shows."""
    return Judgement(case, knowledge).situation


def remedies_without_finding(case: Case, knowledge: Knowledge) -> dict[str, list[Remedy]]:
    """By cause, the general switches that fit the job's stack."""
    situation = situation_of(case, knowledge)
    causes = (cause for cause in knowledge.causes.values() if cause.try_unseen)
    return {cause.id: advice.remedies(cause, situation, []) for cause in causes}


class Judgement:
    def __init__(self, case: Case, knowledge: Knowledge) -> None:
        self._case, self._knowledge = case, knowledge
        in_logs, logged = interpret(case, knowledge, [])
        has_complaints = any(message.role in ("fault", "symptom", "other") for message in in_logs)
        self._measured = measured = Measured(case, knowledge, has_complaints)
        around = reconcile(case, measured, in_logs, logged)
        log = msgspec.structs.replace(case.log, settings={**case.log.settings, **around.settings})
        stated = Case(log=log, facts={**around.facts, **case.facts})
        self._messages, self.situation = interpret(stated, knowledge, around.uses)
        self._notes = around.notes + notes.inference_notes(in_logs, logged, stated.facts)
        self._endings = []
        if measured.outside_ending:
            last = Hit(None, "", "", 0)
            self._endings.append(Message(last, "other", "", {}, {}, measured.outside_ending))
        self._faults = measured.statements("fault", "risk")
        self._suspects = measured.statements("candidate", "tight", "suspect")
        self._open = measured.statements("candidate")
        self._weights = Weights()
        self._weights.apply_rules(self.situation, self._messages)
        for observation in case.observations:
            self._weights.apply_observation(observation, self.situation)

    def favour(self, cause: str, why: str) -> None:
        self._weights.factors[cause] *= _DIFFERENCE_FACTOR
        self._weights.evidence[cause].append(Evidence(why))

    def diagnosis(self) -> Diagnosis:
        from_output = self._rank()
        in_question = {
            c for message in self._messages for c in (*message.causes, *message.rules_out)
        }
        if self._case.records:
            # What facts alone exclude, such as GPU faults on a node without one, is only noise.
            for cause in self._weights.ruled_out.keys() - in_question:
                del self._weights.ruled_out[cause]
        self._confirm_tight(from_output)
        self._weigh_measurements(from_output)
        candidates = self._rank() if self._case.records or self._case.account else from_output
        findings = self._findings(candidates)
        found = {finding.cause for finding in findings}
        return Diagnosis(
            findings=findings,
            ruled_out=[
                RuledOut(cause, why, cause in in_question)
                for cause, why in self._weights.ruled_out.items()
                if cause not in found
            ],
            notes=self._all_notes(candidates, found),
            stack={
                name: value
                for name, value in sorted(self.situation.facts.items())
                if self._knowledge.facts[name].kind == "version"
            },
            node_groups=self._measured.groups,
        )

    def _rank(self) -> list[Candidate]:
        is_failure = any(m.role in ("fault", "symptom", "hint", "warning") for m in self._messages)
        if self._case.records and not is_failure and not self._case.observations:
            return []  # Versions alone suggest a cause only when something went wrong.
        return rank(self._messages + self._endings, self._weights, self._knowledge)

    def _confirm_tight(self, from_output: list[Candidate]) -> None:
        """Little room and a message that fits make a fault, if only one cause has both."""
        tight = self._measured.statements("tight")
        fitting = [
            each.cause
            for each in from_output
            if each.cause in tight and each.score >= _FITS and not each.is_deeper
        ]
        if from_output and from_output[0].score >= LIKELY:
            fitting = [cause for cause in fitting if cause == from_output[0].cause]
        if len(fitting) == 1 and not self._decisive():
            self._faults[fitting[0]] = [
                each._replace(measurement=each.measurement._replace(result="fault"))
                for each in tight[fitting[0]]
            ]

    def _decisive(self) -> list[str]:
        return [
            cause
            for cause, statements in self._faults.items()
            if any(
                s.measurement.explains_failure and s.measurement.result == "fault"
                for s in statements
            )
        ]

    def _weigh_measurements(self, from_output: list[Candidate]) -> None:
        for statements, factor in (
            (self._suspects, _SUSPECT_FACTOR),
            (self._faults, _FAULT_FACTOR),
        ):
            for cause in statements:
                self._weights.factors[cause] *= factor
        if not self._measured.nodes:
            return
        hosts = {host for each in from_output for m in each.messages for host in m.hit.hosts}
        if unchecked := self._measured.unchecked(hosts):
            text = "The output names nodes that were not measured, so nothing is ruled out by that."
            self._notes.append(Note("nodes-unchecked", text, fold_nodes(unchecked)))
            return
        if from_output and (self._measured.is_login_node or not self._measured.is_complete):
            return
        sure = [each.cause for each in from_output[:1] if each.score >= LIKELY]
        for cause, why in self._measured.cleared().items():
            if cause in sure:
                text = f"The output points to {cause}, but the measurements do not: {why}"
                self._notes.append(Note("evidence-conflict", text))
            else:
                self._weights.ruled_out[cause] = why

    def _findings(self, candidates: list[Candidate]) -> list[Finding]:
        """What the output and the measurements agree on comes first."""
        by_cause = {candidate.cause: candidate for candidate in candidates}
        agreed = self._decisive() + [
            cause
            for cause, each in by_cause.items()
            if cause in self._faults and not each.is_deeper
        ]
        sure = [each.cause for each in candidates[:1] if each.score >= LIKELY and not agreed]
        measured = sorted(
            self._faults, key=lambda cause: self._confidence(cause, []) != "confirmed"
        )
        is_settled = any(self._confidence(cause, []) == "confirmed" for cause in agreed)
        open_causes = [*([] if is_settled else by_cause), *self._open]
        return [
            self._finding(
                by_cause.get(cause) or Candidate(cause, 0, []), self._confidence(cause, sure)
            )
            for cause in dict.fromkeys([*agreed, *sure, *measured, *open_causes])
        ]

    def _confidence(self, cause: str, sure: list[str]) -> Confidence:
        results = {each.measurement.result for each in self._faults.get(cause, [])}
        if "fault" in results:
            return "confirmed"
        return "likely" if results or cause in sure else "possible"

    def _finding(self, candidate: Candidate, confidence: Confidence) -> Finding:
        cause = candidate.cause
        faults = self._faults.get(cause) or self._open.get(cause, [])
        grounds = Grounds(candidate, faults, self._suspects.get(cause, []), self._weights)
        return write_finding(grounds, confidence, self.situation, self._case.observations)

    def _all_notes(self, candidates: list[Candidate], found: set[str]) -> list[Note]:
        reported = [candidate for candidate in candidates if candidate.cause in found]
        all_notes = notes.message_notes(self._messages, reported)
        is_watched = self._measured.has_failed_job
        if not found and (self._case.has_output or is_watched) and not self._endings:
            all_notes += notes.unexplained_note(self._messages, self._case.log, is_watched)
        for subject, statements in self._measured.statements("note", "tight", "suspect").items():
            # Once the failure is explained, a limit that merely exists is beside the point.
            is_moot = subject in self._knowledge.causes and is_watched and bool(self._decisive())
            if subject not in found and not is_moot:
                all_notes += [notes.measured_note(subject, each) for each in statements]
        all_notes += [*odd_node_notes(self._measured.groups), *self._notes]
        all_notes += [*notes.pitfall_notes(self.situation), *self._weights.notes]
        return all_notes + self._case.log.notes
