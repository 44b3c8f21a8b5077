"""The call stacks that the page shows."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.detect.evidence.call_paths import stack_lines
from mpidoctor.detect.evidence.call_sites import CallSite, call_sites_of
from mpidoctor.diagnose.sentences import write
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.record import Record
from mpidoctor.report.page.charts import sparkline

_MOST_GROWING, _MOST_LARGEST = 6, 3


class ShownStack(NamedTuple):
    # In the rank where it grows fastest.
    site: CallSite
    source: str
    ranks: int
    frames: list[str]
    curve: str


def stacks_of(records: list[Record], knowledge: Knowledge) -> list[ShownStack]:
    """Each call site once. The largest stand in when none grows."""
    sites = [each for record in records if record.trace for each in call_sites_of(record.trace)]
    growing = [site for site in sites if site.rate]
    places: dict[object, list[CallSite]] = {}
    for site in growing or sites:
        places.setdefault(site.place, []).append(site)
    return [
        ShownStack(
            first,
            write(first.path.source, knowledge),
            1 + len(others),
            stack_lines(first.frames),
            sparkline(first.series, 160, 40) if first.series else "",
        )
        for first, *others in list(places.values())[: _MOST_GROWING if growing else _MOST_LARGEST]
    ]
