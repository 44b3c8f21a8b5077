"""What is worth saying about a log but is not a cause."""

from __future__ import annotations

from mpidoctor.diagnose.measured import Statement
from mpidoctor.diagnose.messages import INFERRED, Message, inferred_versions, lines_of
from mpidoctor.diagnose.ranking import Candidate
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.record.diagnosis import Evidence, Note
from mpidoctor.record.log import LogEvidence
from mpidoctor.record.nodesets import fold_nodes

_CONSEQUENCES = ("application-crash", "application-abort", "application-error")
_LINES_OF_A_NOTE = 3
_INFERRED = "is inferred from the line number in its message. If you know better, give --fact."
_NEXT_STEP = (
    "The first error is often far above the last one, or in the job's other output file: give "
    "both, whole. If that finds nothing, watch the job with: mpidoctor run -- LAUNCHER ARGS PROGRAM"
)


def message_notes(messages: list[Message], candidates: list[Candidate]) -> list[Note]:
    in_findings = {id(message) for candidate in candidates for message in candidate.messages}
    has_fault = any(m.role == "fault" for candidate in candidates for m in candidate.messages)
    groups: dict[tuple[str, str], list[Message]] = {}
    for message in messages:
        if message.role == "other" and not (has_fault and message.note in _CONSEQUENCES):
            groups.setdefault((message.note or "", ""), []).append(message)
        elif message.role == "harmless":
            groups.setdefault((message.note or "", message.meaning), []).append(message)
        elif message.role == "warning" and id(message) not in in_findings:
            groups.setdefault(("unrelated-warning", message.meaning), []).append(message)
    return [_note(note_id, group[0].meaning, group) for (note_id, _), group in groups.items()]


def _note(note_id: str, text: str, messages: list[Message]) -> Note:
    nodes = fold_nodes(host for message in messages for host in message.hit.hosts)
    return Note(note_id, text, nodes, lines_of(messages)[:_LINES_OF_A_NOTE])


def measured_note(subject: str, statement: Statement) -> Note:
    measurement = statement.measurement
    cures = [
        f"{cure.text} ({cure.who}) {cure.command or ''}".strip() for cure in measurement.remedies
    ]
    evidence = [Evidence(text) for text in (*measurement.details, *cures)]
    return Note(subject, measurement.text, fold_nodes(statement.nodes), evidence)


def inference_notes(
    messages: list[Message], logged: Situation, known: dict[str, str]
) -> list[Note]:
    """For a version that nothing but such a line tells."""
    stated = {name for each in messages if each.note != INFERRED for name in each.hit.facts}
    return [
        Note(INFERRED, f"{logged.knowledge.components[name].title} {value} {_INFERRED}")
        for name, value in inferred_versions(messages).items()
        if name in logged.knowledge.components and name not in {*stated, *known}
    ]


def pitfall_notes(situation: Situation) -> list[Note]:
    pitfalls = situation.knowledge.pitfalls.values()
    return [Note("setting-ignored", each.text) for each in pitfalls if situation.holds(each.when)]


def unexplained_note(messages: list[Message], log: LogEvidence, was_watched: bool) -> list[Note]:
    """For a log with no finding, unless another kind of failure explains it."""
    if any(message.role == "other" for message in messages):
        return []
    next_step = "No rank was seen at one of the watched limits." if was_watched else _NEXT_STEP
    failures = [message for message in messages if message.role in ("symptom", "fault")]
    if failures:
        text = f"The job failed, but the output does not show why. {failures[0].meaning}"
        return [_note("cause-not-shown", f"{text} {next_step}", failures)]
    explained = {(m.hit.source, m.hit.line) for m in messages if m.role != "clue"}
    lines = [line for line in log.suspicious if (line.source, line.line) not in explained]
    text = f"No known memory or transport failure was recognised. {next_step}"
    return [Note("nothing-recognised", text, evidence=lines)]
