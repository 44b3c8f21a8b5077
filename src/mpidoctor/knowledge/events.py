"""An event is something that failed, whatever its wording. The [[call]] table gives its causes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from mpidoctor.knowledge.patterns import compile_pattern
from mpidoctor.knowledge.schema import Call, Knowledge, Outcome

ANY_CALL = "any"
# Running out of descriptors says the same for every call.
SELF_EVIDENT = ("EMFILE", "ENFILE")
# One request of this size is more than nearly any node has.
ABSURD_BYTES = 1 << 40
_ANY = "*"


class Event(NamedTuple):
    """Any part may be unknown."""

    text: str = ""
    # The [[call]] that a function's name or a signature gives.
    call: str | None = None
    # What the words may stand for, the likeliest first.
    operations: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()
    errno: str | None = None
    # The kinds of trouble that the errno or the words tell of, such as a shortage.
    troubles: tuple[str, ...] = ()
    size_bytes: int | None = None


class Entry(NamedTuple):
    """A place in the table."""

    call: str
    index_in_call: int
    outcome: Outcome


class EventTable:
    def __init__(self, knowledge: Knowledge) -> None:
        self._calls, self._troubles = knowledge.calls, knowledge.troubles
        self._cells: dict[tuple[str, str], Call] = {}
        for call in knowledge.calls.values():
            if call.operations or call.objects:
                cells = product(call.operations or [_ANY], call.objects or [_ANY])
                self._cells.update(dict.fromkeys(cells, call))

    def look_up(self, event: Event) -> Entry | None:
        """The first outcome that fits, going from all that is known of the event to its errno."""
        by_errno = tuple(x.id for x in self._troubles.values() if event.errno in x.errnos)
        whole = event._replace(troubles=by_errno + event.troubles)
        calls = [*self._calls_for(event), (self._calls[ANY_CALL], False)]
        # An errno says more than a subject alone: a PMI call that lacks memory is no PMI mismatch.
        for needs_errno in (event.errno is not None, False):
            for call, is_exact in calls:
                is_strict = needs_errno and not is_exact
                for index, outcome in enumerate(call.outcome):
                    is_of_errno = event.errno in outcome.errno or set(by_errno) & set(
                        outcome.trouble
                    )
                    if (is_of_errno or not is_strict) and _fits(outcome, whole):
                        return Entry(call.id, index, outcome)
        return None

    def _calls_for(self, event: Event) -> Iterator[tuple[Call, bool]]:
        """Each call that fits, and whether it says more than an errno does."""
        if event.call:
            yield self._refined(self._calls[event.call], event.text), True
            return
        for subject in event.objects:
            for operation in (*event.operations, _ANY):
                if call := self._cells.get((operation, subject)):
                    yield self._refined(call, event.text), operation != _ANY or call.decides
        for operation in event.operations:
            if call := self._cells.get((operation, _ANY)):
                yield self._refined(call, event.text), False

    def _refined(self, call: Call, text: str) -> Call:
        for other, pattern in call.becomes.items():
            if compile_pattern(pattern).search(text):
                return self._calls[other]
        return call


def _fits(outcome: Outcome, event: Event) -> bool:
    is_named = event.errno in outcome.errno or set(event.troubles) & set(outcome.trouble)
    if (outcome.errno or outcome.trouble) and not is_named:
        return False
    if event.errno in SELF_EVIDENT and event.errno not in outcome.errno:
        return False
    size = event.size_bytes
    if outcome.max_size is not None and (size is None or size > outcome.max_size):
        return False
    if outcome.min_size is not None and (size is None or size < outcome.min_size):
        return False
    return outcome.context is None or bool(compile_pattern(outcome.context).search(event.text))
