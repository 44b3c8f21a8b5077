"""On Slingshot, memlock is no cause of a failure, and TCP is not the way between nodes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.detect.evidence.choices import Settings, admits, choosing_tcp
from mpidoctor.detect.evidence.fabrics import cxi_devices, held_files, holds_slingshot, is_on
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.evidence.software import mpi_title, network_in_use
from mpidoctor.detect.network.slingshot import fault_of
from mpidoctor.detect.signal import Grade, Phrase, Signal, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.submission import Submission

_MEMLOCK = "memlock-limit"
# These obey the limit on any network.
_OTHER_PINNING = re.compile(r"mlock|ibv_|verbs|\bUCX\b|\bmlx\d|openib|io_uring", re.IGNORECASE)


def detect_ignored_memlock(parsed: ParsedCase) -> Iterator[Signal]:
    lines = [x.hit.text for x in parsed.messages if _MEMLOCK in x.causes]
    watches = [watch for job in parsed.jobs for watch in job.record.watches]
    if any(map(held_files, watches)):
        is_on_cxi = any(map(holds_slingshot, watches))
    else:
        is_named = any(re.search(r"nic=cxi\d", line) for line in lines)
        is_on_cxi = is_named or bool(parsed.situation.judge("uses cxi"))
    # With address translation, the provider locks all of a rank's memory.
    is_locking = is_on(parsed.situation.settings.get("FI_CXI_ATS"))
    if lines and is_on_cxi and not is_locking and not any(map(_OTHER_PINNING.search, lines)):
        yield signal(Grade.EXCLUDES, _MEMLOCK, "cxi-ignores-memlock")


def check_way_to_slingshot(
    node: NodeReport, _submission: Submission, route: Route
) -> Iterator[Signal]:
    """A note for a job that would pass the adapters by. Only a run shows that it does."""
    names = tuple(device.name for device in cxi_devices(node)[:2])
    is_asked = choosing_tcp(node.environment, ())
    if names and route.transport == "tcp" and route.is_of_known_job and not is_asked:
        fact = phrase("tcp-beside-slingshot", used=phrase("job-would-use-tcp"), devices=names)
        if not route.is_seen and (reason := reason_for_tcp(node, route.settings)):
            yield signal(Grade.SUPPORTS, "slow-transport", "tcp-because", fact=fact, reason=reason)


def reason_for_tcp(node: NodeReport, settings: Settings) -> Phrase | None:
    """What kept a node's ranks from its Slingshot adapters, if that can be told."""
    stack = node.stack
    faults = tuple(fault_of(device, node) for device in cxi_devices(node))
    if faults and all(faults):
        return phrase("no-cxi-adapter", first=faults[0], rest=faults[1:])
    if not (stack and stack.mpi):
        return None
    offered = stack.libfabric.providers if stack.libfabric else None
    if stack.libfabric and offered and "cxi" not in offered:
        return phrase("slow-libfabric-without-cxi", library=stack.libfabric.path)
    built = stack.fast_paths.openmpi_components if stack.fast_paths else None
    if network_in_use(stack, dict(settings)) == "ucx" or (built and "mtl_ofi" not in built):
        return phrase("slow-mpi-without-libfabric", mpi=mpi_title(stack.mpi))
    if stack.mpi.product == "openmpi" and not admits(settings.get("OMPI_MCA_mtl"), "ofi"):
        return phrase("slow-ofi-mtl-off")
    return None
