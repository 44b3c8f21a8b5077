"""Whether an EFA device, and the node's huge pages, can honour the efa provider's settings."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.fabrics import is_on
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.signal import Grade, Signal, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.submission import Submission

CAUSES = ("wrong-provider", "hugepage-shortage")


def check_efa(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    devices = [each for each in route.devices(node) if each.driver == "efa"]
    if not devices or route.library == "ucx":
        return
    # The provider asks only its first device.
    first, settings = devices[0], route.settings
    lacks_read = first.trial and first.trial.has_rdma_read is False
    if lacks_read and is_on(settings.get("FI_EFA_USE_DEVICE_RDMA")):
        is_sure = route.provider == "efa" and route.is_certain and route.is_of_known_job
        grade = Grade.PROOF if is_sure else Grade.STRONG
        yield signal(grade, "wrong-provider", "efa-lacks-rdma-read", device=first.name)
    if is_on(settings.get("FI_EFA_USE_HUGE_PAGE")) and node.memory.get("HugePages_Total") == 0:
        yield signal(Grade.SUPPORTS, "hugepage-shortage", "efa-without-huge-pages")
