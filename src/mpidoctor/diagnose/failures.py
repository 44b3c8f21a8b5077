"""What fails a check that nobody watches, such as a nightly one."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.changes import changes_by_node, missing_nodes
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.record.failures import Failure
from mpidoctor.record.nodesets import fold_nodes, short_name
from mpidoctor.record.record import Record


def failures_of(
    diagnosis: Diagnosis, record: Record, is_strict: bool, good: Record | None, knowledge: Knowledge
) -> list[Failure]:
    """Every reason for which the check does not pass."""
    found = [
        Failure("finding", f"{each.title} [{each.cause}]", each.nodes)
        for each in diagnosis.findings
    ]
    trial = record.manifest.mpi_trial
    if trial and trial.exit_status != 0:
        found.append(Failure("mpi-trial", "The MPI trial failed.", None))
    found += [
        Failure("silent-node", x.text, x.nodes) for x in diagnosis.notes if x.id == "node-silent"
    ]
    if good:
        found += _since(good, record, knowledge)
    if is_strict:
        found += [
            Failure("odd-node", x.text, x.nodes) for x in diagnosis.notes if x.id == "odd-node"
        ]
    return found


def _since(good: Record, record: Record, knowledge: Knowledge) -> Iterator[Failure]:
    silent = set(map(short_name, record.manifest.silent_nodes))
    if missing := [x for x in missing_nodes(good, record) if short_name(x) not in silent]:
        yield Failure(
            "missing-node", "In the good check, and not in this one.", fold_nodes(missing)
        )
    for change, nodes in changes_by_node(good, record, knowledge).items():
        what, before, after = change.what, change.good, change.bad
        text = f"{what} was {before or 'not set'}, and is {after or 'not found'}."
        yield Failure("changed", text, fold_nodes(nodes), what, before, after)
