"""Groups of ranks as phrases."""

from __future__ import annotations

from mpidoctor.detect.evidence.standstill import Group
from mpidoctor.detect.signal import Phrase, Signal, phrase
from mpidoctor.record.nodesets import fold_nodes, fold_ranks

_MOST_GROUPS, _LONGEST_LIST = 3, 40


def who(group: Group) -> Phrase:
    """As in: rank 17 on node03; ranks 0,2-3; 512 ranks."""
    if len(group.members) == 1:
        return phrase("as-written", text=group.members[0].who)
    ranks = fold_ranks(rank for each in group.members for rank in each.ranks) or ""
    nodes = fold_nodes(each.node for each in group.members) if not group.is_waiting else None
    if not ranks or len(ranks) + len(nodes or "") > _LONGEST_LIST:
        return phrase("so-many-ranks", count=len(group.members))
    return phrase("these-ranks", ranks=ranks, nodes=nodes)


def whereabouts(groups: list[Group]) -> Phrase:
    """As in: rank 1 in MPI_Bcast at app.c:40; ranks 0,2-3 in MPI_Barrier at app.c:52."""
    told = tuple(
        phrase(f"group-{x.place.state}", who=who(x), call=x.place.call, site=x.place.site)
        for x in groups[:_MOST_GROUPS]
    )
    more = sum(len(each.members) for each in groups[_MOST_GROUPS:])
    return phrase("whereabouts", groups=told, more=more or None)


def the_others(waiting: list[Group], held: int) -> Phrase | None:
    """As in: The other 255 wait for it in MPI_Barrier."""
    count = sum(len(each.members) for each in waiting)
    calls = tuple(dict.fromkeys(each.place.call for each in reversed(waiting)))[:_MOST_GROUPS]
    key = "other-waits" if count == 1 else "others-wait"
    whom = "it" if held == 1 else "them"
    return phrase(key, waiting_ranks=count, whom=whom, calls=calls) if count else None


def about(found: Signal, groups: list[Group]) -> Signal:
    members = [each for group in groups for each in group.members]
    return found._replace(
        nodes=frozenset(each.node for each in members),
        ranks=frozenset(x.process.rank for x in members if x.process.rank is not None),
    )
