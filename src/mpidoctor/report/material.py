"""All that a report is made from, and the bundle that carries it elsewhere."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from mpidoctor.gather import Gatherer
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.probe.records.listing import Listing
from mpidoctor.record.bundle import Bundle
from mpidoctor.record.case import Case
from mpidoctor.report.kept_logs import KeptLog, LogKeeper


class Material(Struct, frozen=True):
    # From the whole logs, so its counts and nodes hold even where those are cut.
    case: Case
    logs: list[KeptLog]
    listings: list[Listing]
    has_aliases: bool = False


def collect(
    paths: list[str], job: str | None, knowledge: Knowledge, say: Callable[[str], None]
) -> Material:
    keeper = LogKeeper(say)
    gatherer = Gatherer(knowledge, keeper)
    gatherer.add(paths, job)
    return Material(gatherer.case, keeper.logs(), gatherer.listings(), gatherer.has_aliases)


def bundle_of(material: Material) -> Bundle:
    case = material.case
    logs: dict[str, str] = {}
    for log in filter(lambda log: log.spans, material.logs):
        # Two names may have got one alias.
        logs[f"{len(logs)}-{log.name}" if log.name in logs else log.name] = log.text()
    return Bundle(
        records=case.records,
        has_output=case.has_output,
        facts=case.facts,
        observations=case.observations,
        account=case.account,
        listings=material.listings,
        has_aliases=material.has_aliases,
        logs=logs,
    )


def case_of(bundle: Bundle, knowledge: Knowledge) -> Case:
    """What `explain` will make of a bundle."""
    gatherer = Gatherer(knowledge)
    gatherer.add_bundle(bundle)
    return gatherer.case
