"""The merged stacks of a diagnosis."""

from __future__ import annotations

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.rank_places import Place
from mpidoctor.detect.evidence.standstill import Group
from mpidoctor.record.diagnosis import RankGroup
from mpidoctor.record.nodesets import fold_nodes, fold_ranks


def rank_groups(parsed: ParsedCase) -> list[RankGroup]:
    return [_written(group) for still in parsed.standstills if still for group in still.groups]


def _written(group: Group) -> RankGroup:
    place = group.place
    return RankGroup(
        ranks=fold_ranks(rank for each in group.members for rank in each.ranks) or "",
        count=len(group.members),
        nodes=fold_nodes(each.node for each in group.members) or "",
        call=place.call,
        frames=list(place.frames),
        site=_without_preposition(place),
        state=place.state,
        file=place.file,
    )


def _without_preposition(place: Place) -> str | None:
    return place.site.partition(" ")[2] if place.site else None
