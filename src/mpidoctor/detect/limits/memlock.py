"""Whether the limit on locked memory leaves a checked node's ranks enough to register."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.devices import failed_steps, has_no_link
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.limits.origins import origin_of
from mpidoctor.detect.signal import Grade, Signal, signal
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.records.rdma import Device
from mpidoctor.probe.resources import MEMLOCK
from mpidoctor.record.submission import Submission

CAUSE = "memlock-limit"
PIN_REFUSALS = ("ENOMEM", "EPERM")
# UCX's RC transport pins 76,320 kB a rank before any user buffer, and hangs when it cannot.
START_BYTES = 75 << 20
# Below this, a few large messages take what the start has left.
_LOW_BYTES = 128 << 20
# What any machine has since Linux 5.16.
_KERNEL_DEFAULT_BYTES = 8 << 20


def check_memlock(node: NodeReport, submission: Submission, route: Route) -> Iterator[Signal]:
    if MEMLOCK.name not in node.limits:
        return
    limit, devices = node.limits[MEMLOCK.name].soft, route.devices(node)
    registered = max((x.trial.registered_bytes for x in devices if x.trial), default=0)
    is_lowered = limit != UNLIMITED and limit < _KERNEL_DEFAULT_BYTES
    if limit == UNLIMITED:
        verdicts = [(Grade.CLEARS, "memlock-unlimited")]
    elif "ipc_lock" in node.capabilities:
        verdicts = [(Grade.CLEARS, "memlock-lifted")]
        verdicts += [(Grade.NOTE, "memlock-of-others")] if is_lowered else []
    elif node.rdma is None or "/sys/class/infiniband" in node.unreadable:
        verdicts = [(Grade.SUPPORTS, "memlock-and-unknown-devices")]
    elif not devices:
        key = "memlock-without-link" if node.rdma.devices else "memlock-without-device"
        if route.ports or not all(map(has_no_link, node.rdma.devices)):
            key = "memlock-without-rdma"
        verdicts = [(Grade.NOTE, key)] if is_lowered else []
    elif registered > limit:
        verdicts = [(Grade.CLEARS, "memlock-not-applied")]
    elif limit >= _LOW_BYTES:
        verdicts = [(Grade.SUPPORTS, "memlock-enough-to-start")]
    elif route.weigh(Grade.STRONG) is Grade.SUPPORTS:
        verdicts = [(Grade.SUPPORTS, "memlock-if-rdma")]
    elif any(hit_memlock(node, device) for device in devices):
        grade = route.weigh(Grade.PROOF if limit < START_BYTES else Grade.STRONG)
        verdicts = [(grade, "memlock-refused")]
    else:
        verdicts = [(Grade.STRONG, "memlock-low")]
    for grade, key in verdicts:
        yield signal(
            grade,
            CAUSE,
            key,
            limit_bytes=limit,
            registered_bytes=registered,
            needed_bytes=START_BYTES,
            devices=tuple(device.name for device in devices),
            origin=origin_of(MEMLOCK, node, submission),
        )


def hit_memlock(node: NodeReport, device: Device) -> bool:
    """Whether the verbs trial on this device was refused at the limit."""
    limit = node.limits.get(MEMLOCK.name)
    if not (limit and device.trial) or limit.soft == UNLIMITED or "ipc_lock" in node.capabilities:
        return False
    refused = any(
        outcome in PIN_REFUSALS and step != "start" for step, outcome in failed_steps(device)
    )
    # The trial's own queues take a little of the limit.
    return refused and abs(limit.soft - device.trial.registered_bytes) <= 1 << 20
