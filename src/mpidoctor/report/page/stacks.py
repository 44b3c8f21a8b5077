"""The call stacks that the page shows."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.diagnose.traced.holders import Holder, holders_of
from mpidoctor.diagnose.traced.owners import stack_lines
from mpidoctor.record.record import Record
from mpidoctor.report.page.charts import sparkline

_MOST_GROWING, _MOST_LARGEST = 6, 3


class ShownStack(NamedTuple):
    # In the rank where it grows fastest.
    holder: Holder
    ranks: int
    frames: list[str]
    curve: str


def stacks_of(records: list[Record]) -> list[ShownStack]:
    """Each call site once. The largest stand in when none grows."""
    holders = [each for record in records if record.trace for each in holders_of(record.trace)]
    growing = [holder for holder in holders if holder.rate]
    sites: dict[object, list[Holder]] = {}
    for holder in growing or holders:
        sites.setdefault(holder.place, []).append(holder)
    return [
        ShownStack(
            first,
            1 + len(others),
            stack_lines(first.frames),
            sparkline(first.series, 160, 40) if first.series else "",
        )
        for first, *others in list(sites.values())[: _MOST_GROWING if growing else _MOST_LARGEST]
    ]
