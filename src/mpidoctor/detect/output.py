"""What the job's messages say: a fault before its cascade, and an error before a warning."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from mpidoctor.detect.evidence.messages import OUTSIDE_NOTES, PROGRAM_ERROR, PROGRAM_NOTES, Message
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.refusals import Aftermath
from mpidoctor.detect.signal import (
    OUTPUT,
    OUTSIDE,
    PROGRAM,
    Grade,
    Signal,
    logit,
    note,
    signal,
)
from mpidoctor.knowledge.schema import Knowledge

# The share of its own chances that a message keeps, by its place in the output.
_LEADING, _FOLLOWING, _ASIDE = 1.0, 0.6, 0.35
# A later fault that is clear beats a first one that is vaguer than this.
_VAGUE, _CLEAR = 0.4, 0.7
# What lies behind a cause, as a leak does behind a full node, gets this share of its chance.
_BEHIND = 0.125
# That the failure is the program's own, by an error of its own, and by a bare crash or abort.
_OWN_ERROR, _BARE_CRASH = 0.9, 0.5
# A second witness: it was printed before anything went wrong, or it names the cure.
_WITNESSES = ("warning", "cure")
_WITNESS = 6
# A frame of MPICH's error stack. The last one is the innermost, where the failure began.
_FRAME = re.compile(r"\w\(\d+\)\.*: ")
_LINES_BETWEEN_FRAMES = 12


def detect_failure_messages(parsed: ParsedCase) -> Iterator[Signal]:
    """A signal for each cause that a message names, with the chance that the knowledge gives."""
    shares = _shares(parsed)
    for message, share in shares:
        key = "message-suggests" if message.hit.is_guess else "message-means"
        for cause, chance in message.causes.items():
            yield _naming(parsed, message, cause, share * chance, key)
        lead = message.leading_cause or ""
        for place, cause in enumerate(parsed.knowledge.causes[lead].behind):
            chance = _BEHIND * share * message.causes[lead] / (1 + place / 2)
            yield _naming(parsed, message, cause, chance, "often-behind")
        if share == _LEADING and message.role != "warning":
            for cause, why in message.rules_out.items():
                excluding = signal(Grade.CLEARS, cause, "as-written", text=why)
                yield excluding._replace(group="errno", is_about_failure=True)
    failures = [message for message, _ in shares if message.role not in _WITNESSES]
    for warning in (message for message, _ in shares if message.role in _WITNESSES):
        for cause, chance in warning.causes.items():
            if any(cause in failure.causes for failure in failures):
                key = "warned" if warning.role == "warning" else "message-means"
                support = signal(Grade.SUPPORTS, cause, key, meaning=warning.meaning)
                yield support._replace(
                    group="warnings", log_odds=math.log(1 + _WITNESS * chance**2)
                )


def detect_other_failures(parsed: ParsedCase) -> Iterator[Signal]:
    """Signals for the program's own fault and for an ending from outside, with their notes."""
    has_fault = any(message.role == "fault" for message, _ in _shares(parsed))
    for message in parsed.messages:
        if message.role != "other" or (has_fault and message.note in PROGRAM_NOTES):
            continue
        if message.note in PROGRAM_NOTES and parsed.job_failed:
            chance = _OWN_ERROR if message.note == PROGRAM_ERROR else _BARE_CRASH
            named = _naming(parsed, message, PROGRAM, chance, "message-means")
            yield named._replace(note_id=message.note)
        elif message.note in OUTSIDE_NOTES and any(
            x and x.still_seconds for x in parsed.standstills
        ):
            # It ended a job that stood still. Why that did is another matter.
            yield _note(message.note or "", message, "message-means")._replace(cause=OUTSIDE)
        elif message.note in OUTSIDE_NOTES and parsed.job_failed:
            chance = _BARE_CRASH if has_fault else _OWN_ERROR
            named = _naming(parsed, message, OUTSIDE, chance, "message-means")
            yield named._replace(note_id=message.note)
        else:
            yield _note(message.note or "", message, "message-means")


def detect_remarks(parsed: ParsedCase) -> Iterator[Signal]:
    """Notes on the messages that are no cause: noise, and trouble that the job got over."""
    for message in parsed.messages:
        if message.role == "harmless":
            yield _note(message.note or "", message, "remark")
        elif message.role == "warning":
            remark = _note("unrelated-warning", message, "remark")
            yield remark._replace(cause=message.leading_cause)
        elif _aftermath(parsed, message) is Aftermath.SURVIVED:
            survived = note("refusal-survived", "refusal-survived")
            yield survived._replace(cause=message.leading_cause, lines=(message.line,))


def _shares(parsed: ParsedCase) -> list[tuple[Message, float]]:
    """The messages that name causes, each with the share of its chances that it keeps."""
    aftermaths = [(x, _aftermath(parsed, x)) for x in parsed.messages if x.causes]
    doubtful = [(x, _ASIDE) for x, aftermath in aftermaths if aftermath is Aftermath.UNSURE]
    named = [x for x, aftermath in aftermaths if aftermath is Aftermath.FATAL]
    others = [message for message in parsed.messages if message.role == "other"]
    faults = [message for message in named if message.role == "fault"]
    faults = _with_early_refusals(faults, named)
    guessed = [x for x in faults if x.hit.is_guess and not _is_explained(parsed, x, others)]
    faults = [x for x in faults if not x.hit.is_guess or x in guessed]
    # Separate files have no order in time, so each has a first fault.
    by_source: dict[str, list[Message]] = {}
    for fault in faults:
        by_source.setdefault(fault.hit.source, []).append(fault)
    first = {name: _first_fault(own, parsed.knowledge) for name, own in by_source.items()}
    failures = [(fault, _share_after(first[fault.hit.source], fault)) for fault in faults]
    if len(guessed) == len(faults):
        failures += [
            (message, _FOLLOWING if others or guessed else _LEADING)
            for message in named
            if message.role in ("symptom", "hint") and not _is_explained(parsed, message, others)
        ]
    ended_by = {other.note for other in others}
    if parsed.job_failed is False:
        warning_share = 0.0
    elif any(x.role != "hint" for x, _ in failures) or ended_by == {"application-crash"}:
        warning_share = _ASIDE
    else:
        warning_share = 0.0 if ended_by else _LEADING
    witnesses = [x for x in named if x.role in _WITNESSES]
    # Programs give advice, and warn in words of their own, when nothing is wrong too.
    doubted = [x for x in witnesses if x.role == "cure" or x.hit.is_mild]
    warnings = [(x, warning_share) for x in witnesses if warning_share and x not in doubted]
    warnings += [
        (x, _ASIDE) for x in doubted if parsed.job_failed and (x.role == "cure" or warning_share)
    ]
    return failures + doubtful + warnings


def _aftermath(parsed: ParsedCase, message: Message) -> Aftermath:
    """Return whether a refusal ended the job. Only a watched job shows that it got over one."""
    refusals = (each for end in parsed.job_ends for each in end.refusals)
    found = {each.aftermath for each in refusals if each.message is message}
    is_of_another_job = parsed.job_failed and not any(job.has_failed for job in parsed.jobs)
    if is_of_another_job or not any(job.has_failed is not None for job in parsed.jobs):
        return Aftermath.FATAL
    return next((each for each in Aftermath if each in found), Aftermath.FATAL)


def _with_early_refusals(faults: list[Message], named: list[Message]) -> list[Message]:
    """Return the faults, led by any bare ENOMEM that came before a vague first one."""
    if not faults or max(faults[0].causes.values()) > _CLEAR:
        return faults
    first = faults[0].hit
    early = [x for x in named if x.role == "symptom" and x.hit.errno == "ENOMEM"]
    return [x for x in early if x.hit.source == first.source and x.hit.place < first.place] + faults


def _first_fault(faults: list[Message], knowledge: Knowledge) -> Message:
    """The one that began it. What is specific goes before what merely came earlier."""

    def is_limit(fault: Message) -> bool:
        return knowledge.causes[fault.leading_cause or ""].kind == "limit"

    first = next((x for x in faults if not x.hit.is_guess), faults[0])
    for later in faults:
        is_below = 0 < later.hit.line - first.hit.line <= _LINES_BETWEEN_FRAMES
        if is_below and _FRAME.search(first.hit.text) and _FRAME.search(later.hit.text):
            first = first if later.hit.is_guess else later
    if knowledge.causes[first.leading_cause or ""].kind == "software":
        # A library that lacks a thread or a descriptor blames its installation, or the launcher.
        refusals = (x for x in faults if is_limit(x))
        return next((x for x in refusals if x.hit.place < first.hit.place or x.hit.errno), first)
    return first


def _share_after(first: Message, later: Message) -> float:
    # With the same leading cause it may be the first fault, told more exactly.
    if later.hit.place == first.hit.place or later.leading_cause in first.causes:
        return _LEADING
    if later.hit.is_guess and not first.hit.is_guess:
        return _ASIDE
    return min(_FOLLOWING, max(*first.causes.values(), _VAGUE))


def _is_explained(parsed: ParsedCase, symptom: Message, others: list[Message]) -> bool:
    """Whether another failure came before it. An ending from outside explains any kill."""
    is_from_outside = any(other.note in OUTSIDE_NOTES for other in others)
    is_from_outside |= any(job.ending and job.ending.timed_out for job in parsed.jobs)
    is_from_outside |= bool(parsed.case.account and parsed.case.account.outside_ending)
    if is_from_outside and symptom.leading_cause == "out-of-memory":
        return True
    hit = symptom.hit
    return any(other.hit.source != hit.source or other.hit.place <= hit.place for other in others)


def _naming(parsed: ParsedCase, message: Message, cause: str, chance: float, key: str) -> Signal:
    """A signal that alone brings its cause to this chance."""
    return signal(Grade.FITS, cause, key, meaning=message.meaning)._replace(
        log_odds=logit(chance) - logit(parsed.knowledge.prior_of(cause)),
        group=OUTPUT,
        is_about_failure=True,
        nodes=frozenset(message.hit.hosts),
        ranks=frozenset(() if message.hit.rank is None else (message.hit.rank,)),
        lines=(message.line,),
    )


def _note(note_id: str, message: Message, key: str) -> Signal:
    told = note(note_id, key, meaning=message.meaning)
    return told._replace(nodes=frozenset(message.hit.hosts), lines=(message.line,))
