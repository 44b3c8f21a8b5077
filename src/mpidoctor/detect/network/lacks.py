"""Whether a job's settings ask for a device, interface or component that a node lacks."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.devices import port_names
from mpidoctor.detect.evidence.route.model import Lack, Route
from mpidoctor.detect.signal import Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.submission import Submission

CAUSES = ("device-unavailable", "wrong-provider", "wrong-interface")
_MOST_NAMES = 12


def check_lacks(node: NodeReport, submission: Submission, route: Route) -> Iterator[Signal]:
    for lack in route.lacks:
        what = _what(lack, node, route)
        if lack.is_total:
            grade = _grade(lack, route, submission)
            key = "lack-to-correct" if lack.kind in ("device", "interface") else "lack-to-unset"
            if lack.kind == "refusal" or not lack.setting:
                key = "lack"
            yield signal(grade, _cause(lack, node), key, what=what, setting=lack.setting)
        else:
            yield note("setting-ignored", "lack-in-part", what=what)


def _cause(lack: Lack, node: NodeReport) -> str:
    if lack.kind == "interface":
        return "wrong-interface"
    is_bare = lack.kind == "adapter" and not port_names(node)
    return "device-unavailable" if is_bare or lack.kind == "device" else "wrong-provider"


def _grade(lack: Lack, route: Route, submission: Submission) -> Grade:
    if not route.is_of_known_job and not (submission.launcher and route.is_named):
        return Grade.SUPPORTS
    is_sure = route.is_certain and route.origin != "launcher" and route.is_of_known_job
    if is_sure and route.is_required:
        return Grade.PROOF
    # Ranks on one node may do without it, and the libraries may choose otherwise.
    is_pointed_at = route.is_certain or route.is_required or lack.kind == "device"
    return Grade.STRONG if is_pointed_at else Grade.SUPPORTS


def _what(lack: Lack, node: NodeReport, route: Route) -> Phrase:
    present = node.interfaces or () if lack.kind == "interface" else port_names(node)
    key = f"lacks-{lack.kind}" if lack.setting else "lacks-any-adapter"
    if lack.kind == "refusal":
        key = "ucx-pml-refuses" if route.library == "ucx" else "ofi-mtl-refuses"
    return phrase(
        key,
        setting=lack.setting,
        value=route.settings.get(lack.setting),
        names=lack.names[:_MOST_NAMES],
        present=tuple(present[:_MOST_NAMES]),
        is_misspelt=any(x.startswith("^") or f"{x}:1" in present for x in lack.names),
    )
