"""Whether the limit on locked memory leaves ranks enough to register."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.diagnose.checks.devices import (
    failed_steps,
)
from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.records.rdma import Device

# UCX's RC transport pins 76,320 kB a rank before any user buffer, and hangs when it cannot.
_START_BYTES = 75 << 20
# Below this, a few large messages take what the start has left.
_LOW_MEMLOCK_BYTES = 128 << 20
# What any machine has since Linux 5.16, so not worth a note where nothing pins memory.
_KERNEL_DEFAULT_BYTES = 8 << 20
PIN_REFUSALS = ("ENOMEM", "EPERM")


def check_memlock(node: NodeReport, devices: list[Device]) -> Iterator[Measurement]:
    if "memlock" not in node.limits:
        return
    limit = _memlock_bytes(node)
    if limit is None:
        unlimited = node.limits["memlock"].soft == UNLIMITED
        why = "is unlimited" if unlimited else "is not limited for a process with CAP_IPC_LOCK"
        yield Measurement("clear", "memlock-limit", f"Locked memory {why}.")
        if not unlimited and node.limits["memlock"].soft < _KERNEL_DEFAULT_BYTES:
            size = format_size(node.limits["memlock"].soft)
            text = f"Locked memory is limited to {size} for users without CAP_IPC_LOCK."
            yield Measurement("note", "memlock-limit", text, limit="memlock")
        return
    stated = f"Locked memory is limited to {format_size(limit)}"
    need = f"UCX pins about {format_size(_START_BYTES)} a rank at start, and message buffers later."
    trials = [device.trial for device in devices if device.trial]
    registered = max((trial.registered_bytes for trial in trials), default=0)
    result: Result
    if node.rdma is None or "/sys/class/infiniband" in node.unreadable:
        result, text = "suspect", f"{stated}. Whether there is an RDMA device could not be read."
    elif not devices:
        if limit >= _KERNEL_DEFAULT_BYTES:
            return
        why = "no RDMA device has a link" if node.rdma.devices else "there is no RDMA device"
        result, text = "suspect", f"{stated}, which does no harm here: {why}."
    elif registered > limit:
        result, text = "clear", f"{stated}, yet {format_size(registered)} could be registered."
    elif limit >= _LOW_MEMLOCK_BYTES:
        result, text = "suspect", f"{stated}: enough to start, but a rank can register no more."
    elif any(hit_memlock(node, device) for device in devices):
        result = "fault" if limit < _START_BYTES else "risk"
        text = f"{stated}, and registration was refused after {format_size(registered)}. {need}"
    else:
        result, text = "risk", f"{stated}. {need}"
    yield Measurement(result, "memlock-limit", text)


def hit_memlock(node: NodeReport, device: Device) -> bool:
    limit = _memlock_bytes(node)
    if limit is None or device.trial is None:
        return False
    refused = any(
        outcome in PIN_REFUSALS and step != "start" for step, outcome in failed_steps(device)
    )
    # The trial's own queues take a little of the limit.
    return refused and abs(limit - device.trial.registered_bytes) <= 1 << 20


def _memlock_bytes(node: NodeReport) -> int | None:
    """The limit that binds a rank, if one is known to."""
    limit = node.limits.get("memlock")
    if limit is None or limit.soft == UNLIMITED or "ipc_lock" in node.capabilities:
        return None
    return limit.soft
