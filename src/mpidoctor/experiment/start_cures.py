"""What `fix` tries when looking has shown why the job does not start."""

from __future__ import annotations

from mpidoctor.detect.start import files, reach, refusals
from mpidoctor.experiment.candidates import from_remedies
from mpidoctor.experiment.changes import Change
from mpidoctor.record.diagnosis import Finding
from mpidoctor.record.record import Record

# To leave an option out, or to run as root, is for the user to decide.
_EDITS = ("more-slots", "oversubscribe", "unbound", "prefix", "direct")


def start_cures(finding: Finding, record: Record) -> list[Change] | None:
    """Return the only changes that can help, which may be none; None for any other failure."""
    look, cause = record.manifest.start, finding.cause
    if not look or finding.confidence != "confirmed":
        return None
    is_unreached = cause in reach.CAUSES and any(each.has_failed for each in look.reach)
    if not is_unreached and cause not in (*files.CAUSES, *refusals.CAUSES):
        return None
    edits = {each.command: each.edit for each in look.variations if each.id in _EDITS}
    changes = []
    for remedy in finding.remedies:
        if remedy.command in edits:
            changes.append(Change(edit=edits[remedy.command], cause=cause, cost=remedy.cost))
        elif not is_unreached:
            changes += from_remedies(cause, [remedy], record)
    return changes
