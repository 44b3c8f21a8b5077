"""All that a report is made from, and the bundle that carries it elsewhere."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from mpidoctor.gather import Gatherer
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.bundle import Bundle
from mpidoctor.record.case import Case
from mpidoctor.record.listing import Listing
from mpidoctor.report.kept_logs import KeptLog, LogKeeper


class Material(Struct, frozen=True):
    # From the whole logs, so its counts and nodes hold even where those are cut.
    case: Case
    logs: list[KeptLog]
    listings: list[Listing]


def collect(
    paths: list[str], job: str | None, knowledge: Knowledge, say: Callable[[str], None]
) -> Material:
    keeper = LogKeeper(say)
    gatherer = Gatherer(knowledge, keeper)
    gatherer.add(paths, job)
    return Material(gatherer.case, keeper.logs(), gatherer.listings())


def bundle_of(material: Material) -> Bundle:
    case = material.case
    return Bundle(
        records=case.records,
        has_output=case.has_output,
        facts=case.facts,
        observations=case.observations,
        account=case.account,
        listings=material.listings,
        logs={log.name: log.text() for log in material.logs if log.spans},
    )


def case_of(bundle: Bundle, knowledge: Knowledge) -> Case:
    """What `explain` will make of a bundle."""
    gatherer = Gatherer(knowledge)
    gatherer.add_bundle(bundle)
    return gatherer.case
