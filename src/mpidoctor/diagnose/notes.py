"""The signals that are worth telling but are no cause, as notes that agree with the findings."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.null_pointer import NULL_POINTER
from mpidoctor.detect.signal import (
    GROWTH,
    MEASUREMENT,
    OUTSIDE,
    PROGRAM,
    Grade,
    Signal,
    note,
    phrase,
)
from mpidoctor.diagnose.combine import Candidate
from mpidoctor.diagnose.sentences import Statement, cures_in, quoted_lines, statements, write
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.diagnosis import Evidence, Note
from mpidoctor.record.nodesets import fold_nodes

_MOST_LINES = 3


def write_notes(signals: list[Signal], found: list[Candidate], parsed: ParsedCase) -> list[Note]:
    """The notes, in the order of their signals. `found` are the candidates that are findings."""
    causes = {each.cause for each in found}
    is_explained = any(each.is_sure and each.is_about_failure for each in found)
    told = [*_unexplained(signals, parsed)] if not found else [*_conflicts(found)]
    told += [x for x in signals if x.cause not in causes and _is_note(x, is_explained)]
    by_id: dict[str, list[Signal]] = {}
    for each in told:
        by_id.setdefault(each.note_id or each.cause or "", []).append(each)
    return [
        _note(note_id, statement, parsed.knowledge)
        for note_id, alike in by_id.items()
        for statement in _statements(alike, parsed.knowledge)
    ] + parsed.case.log.notes


def _is_note(signal: Signal, is_explained: bool) -> bool:
    if signal.cause == PROGRAM:
        return not is_explained  # The crash or the abort followed from the finding.
    if signal.grade is Grade.SUPPORTS:
        # Once the failure is explained, a limit that merely exists is beside the point.
        return signal.group == GROWTH or (signal.group == MEASUREMENT and not is_explained)
    return signal.grade is Grade.NOTE or signal.cause == OUTSIDE


def _conflicts(found: list[Candidate]) -> Iterator[Signal]:
    for each in found:
        if each.verdict == "likely" and each.objection and each.objection.group == MEASUREMENT:
            measured = each.objection.phrase
            yield note(
                "evidence-conflict", "measured-otherwise", cause=each.cause, measured=measured
            )


def _unexplained(signals: list[Signal], parsed: ParsedCase) -> Iterator[Signal]:
    """A note on output, or on a watched failure, that nothing at all explains."""
    is_watched = any(job.has_failed for job in parsed.jobs)
    is_explained = any(message.role == "other" for message in parsed.messages) or any(
        each.cause in (PROGRAM, OUTSIDE) for each in signals
    )
    if is_explained or not (parsed.case.has_output or is_watched):
        return
    advice = phrase("no-limit-was-hit" if is_watched else "give-more-output")
    if failures := [message for message in parsed.messages if message.tells_of_failure]:
        found = note(
            "cause-not-shown", "cause-not-shown", meaning=failures[0].meaning, advice=advice
        )
        hosts = (host for message in failures for host in message.hit.hosts)
        yield found._replace(lines=tuple(message.line for message in failures)).on(*hosts)
    else:
        lines = tuple(Evidence(x.text, x.source, x.line) for x in parsed.unknown_complaints)
        yield note("nothing-recognised", "nothing-recognised", advice=advice)._replace(lines=lines)


def _statements(signals: list[Signal], knowledge: Knowledge) -> list[Statement]:
    """The messages of one kind of failure make one statement, in the words of the first."""
    messages = [each for each in signals if each.phrase.key == "message-means"]
    if not messages:
        return statements(signals, knowledge)
    rest = [each for each in signals if each.phrase.key != "message-means"]
    messages += [each for each in rest if each.cause == PROGRAM]
    leading = next((each for each in rest if each.phrase.key == NULL_POINTER), messages[0])
    first = Statement(write(leading.phrase, knowledge), messages)
    return [first, *statements((each for each in rest if each.cause != PROGRAM), knowledge)]


def _note(note_id: str, statement: Statement, knowledge: Knowledge) -> Note:
    first = statement.signals[0]
    texts = [write(each, knowledge) for each in first.details]
    for cure in cures_in(first.phrase, knowledge):
        command = "; ".join((cure.command or "").splitlines())
        texts.append(f"{cure.text} ({cure.who}) {command}".strip())
    ignored = first.phrase.values.get("ignored_settings")
    return Note(
        note_id,
        statement.text,
        fold_nodes(statement.nodes),
        [*map(Evidence, texts), *quoted_lines(statement.signals)[:_MOST_LINES]],
        list(map(str, ignored)) if isinstance(ignored, tuple) else [],
    )
