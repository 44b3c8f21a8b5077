"""Whether PSM2 or opx could open an Omni-Path adapter, and find a context for each rank."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mpidoctor.detect.evidence.fabrics import is_on, is_on_one_node
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.signal import Grade, Signal, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Contexts
from mpidoctor.probe.system import parse_count
from mpidoctor.record.submission import Submission

_MOST_SHARERS = 8


def check_files(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    cards = _cards(node, route)
    closed = {name: each for name, each in cards.items() if each.access not in ("ok", None)}
    grade = route.weigh(Grade.PROOF) if closed == cards else Grade.SUPPORTS
    for name, each in closed.items():
        key = "hfi-file-absent" if each.access == "ENOENT" else "hfi-file-denied"
        yield signal(grade, "device-unavailable", key, device=name, errno=each.access)


def check_contexts(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    total = sum(each.total for each in _cards(node, route).values())
    needed = _needed(node, route, total)
    if _cards(node, route) and needed > total:
        yield _shortage(node, route, Grade.PROOF, "hfi-few-contexts", needed, total)


def check_free(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    """Yield a shortage of free contexts. Not for a watched job, whose ranks have taken some."""
    cards = _cards(node, route).values()
    total = sum(each.total for each in cards)
    free = sum(each.total if each.free is None else each.free for each in cards)
    if free < (needed := _needed(node, route, total)) <= total:
        yield _shortage(node, route, Grade.STRONG, "hfi-contexts-taken", needed, total, free)


def _cards(node: NodeReport, route: Route) -> dict[str, Contexts]:
    """Those that are up and on the route. Open MPI's psm2 MTL needs none on one node."""
    if route.uses_verbs or (route.component == "mtl psm2" and is_on_one_node(node)):
        return {}
    if "hfi" not in route.settings.get("PSM2_DEVICES", "hfi") and route.provider != "opx":
        return {}
    names = {port.device for port in route.ports if port.is_up}
    return {x.name: x.contexts for x in route.devices(node) if x.contexts and x.name in names}


def _shares(route: Route) -> bool:
    settings = route.settings
    if route.provider == "opx":
        return is_on(settings.get("FI_OPX_CONTEXT_SHARING"))
    # The psm2 provider turns multiple endpoints on, and those share nothing.
    is_multiple = is_on(settings.get("PSM2_MULTI_EP", "1" if route.provider == "psm2" else "0"))
    return not is_multiple and is_on(settings.get("PSM2_SHAREDCONTEXTS", "1"))


def _needed(node: NodeReport, route: Route, total: int) -> int:
    ranks = node.local_ranks or 1
    if not _shares(route):
        return ranks
    fewest = math.ceil(ranks / _MOST_SHARERS)
    if route.provider == "opx":
        return fewest
    # PSM2 spreads over all that the adapters have, whether or not they are free.
    per_context, cap = (
        parse_count(route.settings.get(f"PSM2_{each}", ""))
        for each in ("RANKS_PER_CONTEXT", "MAX_CONTEXTS_PER_JOB")
    )
    if per_context:
        return math.ceil(ranks / min(per_context, _MOST_SHARERS))
    return max(fewest, min(ranks, total, cap or total))


def _shortage(
    node: NodeReport, route: Route, grade: Grade, key: str, needed: int, total: int, free: int = 0
) -> Signal:
    # Intel MPI sets PSM2's variables itself, in ways that are not published.
    is_intel = bool(node.stack and node.stack.mpi and node.stack.mpi.product == "intelmpi")
    if is_intel or not route.is_of_known_job:
        grade = Grade.SUPPORTS
    elif not route.is_certain:
        grade = Grade.STRONG
    ranks, library = node.local_ranks or 1, route.provider or "PSM2"
    need = phrase("hfi-need", library=library, needed=needed, ranks=ranks)
    return signal(grade, "adapter-limit", key, need=need, total=total, free=free)
