"""The one judge: a case and the knowledge give a diagnosis."""

from __future__ import annotations

from typing import Literal, get_args

from mpidoctor.detect.detectors import GROWTH_DETECTORS, WAIT_DETECTORS, detect
from mpidoctor.detect.differences import most_telling_first
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.null_pointer import NULL_POINTER
from mpidoctor.detect.signal import MEASUREMENT, OUTPUT, OUTSIDE, PROGRAM, Signal
from mpidoctor.diagnose.advice import Adviser
from mpidoctor.diagnose.combine import Candidate, combine
from mpidoctor.diagnose.findings import is_aside, only_slows, write_finding
from mpidoctor.diagnose.memory import memory_summary
from mpidoctor.diagnose.notes import write_notes
from mpidoctor.diagnose.rank_groups import rank_groups
from mpidoctor.diagnose.routes import route_groups
from mpidoctor.diagnose.sentences import quoted_lines, write
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.case import Case
from mpidoctor.record.decoding import collector_paused
from mpidoctor.record.diagnosis import (
    Confidence,
    Diagnosis,
    Evidence,
    Finding,
    Remedy,
    RuledOut,
    Weighing,
    Weight,
)
from mpidoctor.record.record import Record

_MOST_FINDINGS = 5
_CONFIDENCES: dict[str, Confidence] = {each: each for each in get_args(Confidence)}


@collector_paused()
def judge(
    case: Case, knowledge: Knowledge, good_run: Case | None = None, with_why: bool = False
) -> Diagnosis:
    """The diagnosis of one job, or of the nodes of a check. `good_run` is one that worked."""
    return diagnosis_of(ParsedCase(case, knowledge, good_run), with_why)


@collector_paused()
def judge_for_admin(case: Case, knowledge: Knowledge) -> Diagnosis:
    """The same diagnosis without the user's general remedies, which take most of the time."""
    return diagnosis_of(ParsedCase(case, knowledge), for_admin=True)


def diagnosis_of(parsed: ParsedCase, with_why: bool = False, for_admin: bool = False) -> Diagnosis:
    knowledge = parsed.knowledge
    signals = detect(parsed)
    candidates = combine(signals, knowledge)
    found = [x for x in candidates if x.verdict in _CONFIDENCES and x.cause in knowledge.causes]
    if any(each.is_sure and each.is_about_failure for each in found):
        found = [x for x in found if not all(signal.is_symptom for signal in x.raising)]
    if all(_lies_behind_nothing(each, candidates, knowledge) for each in found):
        found = []
    found.sort(key=lambda each: only_slows(each, knowledge))
    found = [x for place, x in enumerate(found) if x.is_sure or place < _MOST_FINDINGS]
    causes = [each.cause for each in found]
    facts = sorted(parsed.situation.facts.items())
    return Diagnosis(
        findings=_findings(found, parsed, for_admin),
        ruled_out=_ruled_out(candidates, parsed),
        notes=write_notes(signals, [x for x in found if not is_aside(x, parsed)], parsed),
        stack={name: value for name, value in facts if knowledge.facts[name].kind == "version"},
        node_groups=parsed.node_groups,
        differences=most_telling_first(parsed, causes) if parsed.good_run else None,
        job_failed=parsed.job_failed,
        ended_by=_ended_by(candidates) or _by_null_pointer(signals, found, parsed),
        first_error=_first_error(candidates, parsed) if parsed.job_failed else None,
        transport=next((each.transport for each in parsed.carriages), None),
        routes=route_groups(parsed),
        memory=memory_summary(parsed),
        rank_groups=rank_groups(parsed),
        why=[_weighing(each, knowledge) for each in candidates] if with_why else None,
    )


def growth_in(record: Record, knowledge: Knowledge) -> list[Finding]:
    """The findings of growth alone, for a job that may still be running."""
    parsed = ParsedCase(Case(records=[record]), knowledge)
    candidates = combine(detect(parsed, GROWTH_DETECTORS), knowledge)
    return _findings([each for each in candidates if each.is_sure], parsed)


@collector_paused()
def waits_in(case: Case, knowledge: Knowledge) -> list[Finding]:
    """The findings of a standstill alone, for a job that may still be running."""
    if not any(watch.inspection for record in case.records for watch in record.watches):
        return []
    parsed = ParsedCase(case, knowledge)
    candidates = combine(detect(parsed, WAIT_DETECTORS), knowledge)
    return _findings([each for each in candidates if each.verdict in _CONFIDENCES], parsed)


def remedies_without_finding(case: Case, knowledge: Knowledge) -> dict[str, list[Remedy]]:
    """By cause, the general switches that fit the job's stack."""
    adviser = Adviser(ParsedCase(case, knowledge))
    causes = (cause for cause in knowledge.causes.values() if cause.try_unseen)
    return {cause.id: adviser.remedies(cause) for cause in causes}


def _findings(found: list[Candidate], parsed: ParsedCase, for_admin: bool = False) -> list[Finding]:
    adviser = Adviser(parsed, for_admin)
    return [write_finding(each, _CONFIDENCES[each.verdict], parsed, adviser) for each in found]


def _lies_behind_nothing(
    candidate: Candidate, candidates: list[Candidate], knowledge: Knowledge
) -> bool:
    """Whether it is only a guess at what filled something that was measured not to be full."""
    is_guess = not candidate.is_sure and all(each.group == OUTPUT for each in candidate.raising)
    lines = {line for each in candidate.raising for line in each.lines}
    explained = {
        line
        for other in candidates
        if other.verdict == "ruled-out" and other.objection and other.objection.group == MEASUREMENT
        if candidate.cause in knowledge.causes[other.cause].behind
        for each in other.raising
        for line in each.lines
    }
    is_growth = knowledge.causes[candidate.cause].kind == "growth"
    return is_growth and is_guess and bool(lines) and lines <= explained


def _by_null_pointer(
    signals: list[Signal], found: list[Candidate], parsed: ParsedCase
) -> Literal["program"] | None:
    is_open = any(not is_aside(each, parsed) for each in found)
    is_shown = any(each.phrase.key == NULL_POINTER for each in signals)
    return "program" if is_shown and not is_open else None


def _ruled_out(candidates: list[Candidate], parsed: ParsedCase) -> list[RuledOut]:
    in_question = {x for each in parsed.messages for x in (*each.causes, *each.rules_out)}
    found = []
    for each in candidates:
        if each.verdict != "ruled-out" or each.objection is None:
            continue
        is_by_facts = all(signal.group.startswith("rule ") for signal in each.signals)
        # Beside measurements, what facts alone exclude, such as GPU faults without a GPU, is noise.
        if each.cause in in_question or not (is_by_facts and parsed.case.records):
            why = write(each.objection.phrase, parsed.knowledge)
            found.append(RuledOut(each.cause, why, each.cause in in_question))
    return sorted(found, key=lambda each: each.cause)


def _ended_by(candidates: list[Candidate]) -> Literal["program", "outside"] | None:
    first = next((x for x in candidates if x.is_sure and x.is_about_failure), None)
    if first is None:
        return "outside" if any(each.cause == OUTSIDE for each in candidates) else None
    if first.cause == PROGRAM:
        return "program"
    return "outside" if first.cause == OUTSIDE else None


def _first_error(candidates: list[Candidate], parsed: ParsedCase) -> Evidence | None:
    """The line that the verdict rests on; or else the first that tells of a failure."""
    sure = [
        x for each in candidates if each.is_sure and each.is_about_failure for x in each.raising
    ]
    lines = [message.line for message in parsed.messages if message.tells_of_failure]
    complaints = parsed.unknown_complaints
    grave = [Evidence(x.text, x.source, x.line) for x in complaints if x.is_grave or x.subject]
    if not (lines or grave):
        grave = [Evidence(x.text, x.source, x.line) for x in complaints]
    in_order = sorted(lines + grave, key=lambda line: (line.source or "", line.line or 0))
    in_order = [line for line in in_order if not _follows_our_stop(line, parsed)]
    return next(iter(quoted_lines(sure) + in_order), None)


def _follows_our_stop(line: Evidence, parsed: ParsedCase) -> bool:
    """What a launcher says of a kill by --timeout is not the job's error."""
    return any(
        job.ending.stopped_at <= (job.time_of(line.source or "", line.line or 0) or 0)
        for job in parsed.jobs
        if job.ending and job.ending.stopped_at
    )


def _weighing(candidate: Candidate, knowledge: Knowledge) -> Weighing:
    def weight(signal: Signal) -> Weight:
        counts = any(signal is each for each in candidate.counted) or signal is candidate.objection
        text = write(signal.phrase, knowledge)
        grade, log_odds = signal.grade.value, round(signal.log_odds, 2)
        return Weight(signal.phrase.key, signal.group, grade, log_odds, counts, text)

    return Weighing(
        candidate.cause,
        candidate.verdict,
        round(candidate.prior_log_odds, 2),
        list(dict.fromkeys(map(weight, candidate.signals))),
        candidate.rival,
        round(candidate.chance, 4),
    )
