"""What each hit in a log means, and what the log as a whole says about the job."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Knowledge, Outcome, Role, Signature, most_probable
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Evidence
from mpidoctor.record.log import Hit

# A condition may ask for a signature that has conditions of its own.
_ROUNDS = 3
# What words alone suggest keeps this share of its chances, and so is never `likely`.
_GUESSED = 0.75
INFERRED = "version-inferred"
# The notes of failures that are the program's own, and of those that end a job from outside.
PROGRAM_ERROR = "application-error"
PROGRAM_NOTES = (PROGRAM_ERROR, "application-crash", "application-abort")
OUTSIDE_NOTES = ("time-limit", "job-cancelled", "node-failure")


class Message(NamedTuple):
    hit: Hit
    role: Role
    meaning: str
    causes: dict[str, float]
    rules_out: dict[str, str]
    note: str | None

    @property
    def leading_cause(self) -> str | None:
        return most_probable(self.causes)

    @property
    def tells_of_failure(self) -> bool:
        return self.role in ("fault", "symptom", "other")

    @property
    def line(self) -> Evidence:
        return Evidence(self.hit.text, self.hit.source, self.hit.line, self.hit.count)


def inferred_versions(messages: Iterable[Message]) -> dict[str, str]:
    """The versions that no line states, but that its wording or line number gives away."""
    return {k: v for each in messages if each.note == INFERRED for k, v in each.hit.facts.items()}


def interpret(case: Case, knowledge: Knowledge, uses: list[str]) -> tuple[list[Message], Situation]:
    """The messages that count, in order, and the situation that they describe."""
    hits = [
        (hit, knowledge.signatures.get(hit.signature or ""))
        for hit in case.log.hits
        # A saved record can name a site's signature that is not installed here.
        if hit.signature is None or hit.signature in knowledge.signatures
    ]
    active = [(hit, entry) for hit, entry in hits if not (entry and entry.when)]
    situation = _situation(case, knowledge, active, uses)
    for _ in range(_ROUNDS):
        holding = [(hit, entry) for hit, entry in hits if not entry or situation.holds(entry.when)]
        if holding == active:
            break
        active = holding
        situation = _situation(case, knowledge, active, uses)
    overridden = {name for _, entry in active if entry for name in entry.overrides}
    messages = [
        _message(hit, entry, knowledge) for hit, entry in active if hit.signature not in overridden
    ]
    return messages, situation


def _situation(
    case: Case, knowledge: Knowledge, hits: list[tuple[Hit, Signature | None]], uses: list[str]
) -> Situation:
    signatures = [(hit, entry) for hit, entry in hits if entry]
    facts = dict(case.log.facts)
    in_errors: dict[str, str] = {}
    elsewhere: dict[str, str] = {}
    for hit, entry in signatures:
        stated = elsewhere if entry.role == "clue" else in_errors
        for name, value in hit.facts.items():
            if name not in stated or value.startswith(f"{stated[name]}."):
                stated[name] = value
    for name, value in [*elsewhere.items(), *in_errors.items(), *case.facts.items()]:
        if not facts.get(name, "").startswith(f"{value}."):
            facts[name] = value
    return Situation(
        knowledge,
        {name: value for name, value in facts.items() if name in knowledge.facts},
        case.log.settings,
        uses + [name for _, entry in signatures for name in entry.uses or []],
        [entry.id for _, entry in signatures],
    )


def _message(hit: Hit, signature: Signature | None, knowledge: Knowledge) -> Message:
    call = knowledge.calls.get(hit.call or "")
    outcome = None
    if call and hit.outcome is not None and hit.outcome < len(call.outcome):
        outcome = call.outcome[hit.outcome]
    if signature and (outcome is None or (signature.causes and outcome.is_loose)):
        message = Message(
            hit,
            signature.role,
            signature.meaning,
            signature.causes,
            signature.rules_out,
            signature.note,
        )
    elif signature and outcome:
        is_ours = outcome.role not in ("other", "harmless", "clue") and bool(outcome.causes)
        message = Message(
            hit,
            signature.role if is_ours else outcome.role,
            f"{signature.meaning} {outcome.meaning}",
            outcome.causes,
            {**outcome.rules_out, **signature.rules_out},
            outcome.note or signature.note,
        )
    elif outcome:
        message = _by_its_words(hit, outcome)
    else:
        message = Message(hit, "clue", "", {}, {}, None)
    if hit.debug_level and message.role in ("fault", "symptom", "hint", "warning"):
        # Libraries log their failed probes at these levels and carry on.
        role: Role = "warning" if signature and message.role == "fault" else "clue"
        halved = {cause: chance / 2 for cause, chance in message.causes.items()}
        return message._replace(role=role, causes=halved, rules_out={})
    lead = knowledge.causes.get(message.leading_cause or "")
    if message.role == "fault" and lead and lead.follows_others:
        return message._replace(role="symptom")
    return message


def _by_its_words(hit: Hit, outcome: Outcome) -> Message:
    causes, role = outcome.causes, outcome.role
    if hit.is_mild and (hit.is_guess or role != "fault"):
        return Message(hit, "clue", "", {}, {}, None)
    if hit.is_guess:
        causes = {cause: _GUESSED * chance for cause, chance in causes.items()}
        return Message(hit, role, outcome.meaning, causes, {}, outcome.note)
    role = "warning" if hit.is_mild else role
    return Message(hit, role, outcome.meaning, causes, outcome.rules_out, outcome.note)
