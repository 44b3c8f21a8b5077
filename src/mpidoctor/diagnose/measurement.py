"""What a measurement says about a cause."""

from __future__ import annotations

from typing import Literal, NamedTuple

from mpidoctor.probe.records.node import Limit
from mpidoctor.record.diagnosis import Remedy

Result = Literal["fault", "risk", "candidate", "tight", "suspect", "clear", "note"]


class Measurement(NamedTuple):
    """One statement about one node. Nodes with equal statements fold into a node set.

    fault: measured, and it breaks jobs; a confirmed finding.
    risk: it breaks jobs as far as can be told without running one; a likely finding.
    candidate: something is ill, and this is one of the causes that fit; a possible finding.
    tight: so little room that it is a fault if the output points to it, and else a suspect.
    suspect: not ill by itself; a note, and a reason to believe a log that points to the cause.
    clear: the cause is excluded on this node.
    note: worth knowing. `subject` is then the note's id, and otherwise the cause's.
    """

    result: Result
    subject: str
    # Full sentences with the numbers, without the node's name.
    text: str
    # Cures that only the measurement can name; they come before the cause's general ones.
    remedies: tuple[Remedy, ...] = ()
    # The resource limit at fault, so that its origin can be told.
    limit: str | None = None
    # Its value, where a rank's differs from the node's.
    limit_value: Limit | None = None
    # Taken as the job failed, so that a fault leaves no room for the output's other candidates.
    explains_failure: bool = False
    # For growth: how long until the first limit is met.
    seconds_left: float | None = None
    # Further lines of evidence.
    details: tuple[str, ...] = ()
