"""Choose which steps of a job are judged, when one folder holds several."""

from __future__ import annotations

from msgspec.structs import replace

from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.record.diagnosis import Note
from mpidoctor.record.record import Record
from mpidoctor.record.steps import seconds_of, steps_of

_MOST_STEPS = 5


def telling_steps(record: Record) -> list[Record]:
    """Return the steps that failed; else those whose end was not seen; else the longest."""
    steps = steps_of(record)
    if len(steps) == 1:
        return steps
    by_outcome: dict[bool | None, list[Record]] = {True: [], None: [], False: []}
    for number, step in enumerate(steps, 1):
        step.step = (number, len(steps))
        by_outcome[WatchedJob(step, []).has_failed].append(step)
    # The first failure may be the reason for the others, and growth needs time to show.
    by_outcome[None].reverse()
    by_outcome[False].sort(key=lambda step: -max(map(seconds_of, step.watches)))
    first, *others = next(filter(None, by_outcome.values()))[:_MOST_STEPS]
    return [first, *(replace(each, earlier_watches=0, damage=[]) for each in others)]


def notes_on_steps(records: list[Record]) -> list[Note]:
    """Return a note for each folder whose steps were told apart."""
    by_count: dict[int, list[int]] = {}
    for number, count in filter(None, (record.step for record in records)):
        by_count.setdefault(count, []).append(number)
    return [Note("several-steps", _text(sorted(judged), n)) for n, judged in by_count.items()]


def _text(judged: list[int], count: int) -> str:
    opening = f"The folder holds {count} steps of one job"
    if len(judged) == count:
        return f"{opening}, which were judged apart."
    numbers = ", ".join(map(str, judged))
    which = f"step {numbers} was" if len(judged) == 1 else f"steps {numbers} were"
    return f"{opening}. Counted by their starts, {which} judged; those that fail come first."
