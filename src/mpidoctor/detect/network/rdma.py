"""Whether a node's RDMA devices are there for a job, and what limits them."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.devices import (
    component_of,
    devices_in_use,
    has_no_link,
    has_spare,
    is_down,
    steps_of,
)
from mpidoctor.detect.signal import Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.records.rdma import Device, Port
from mpidoctor.record.submission import Submission

# The least that moves a message: a protection domain, a region, a CQ and a QP.
_NEEDS_OF_A_RANK = {"hca_handle": (1, "device handles"), "hca_object": (4, "verbs objects")}


def check_devices(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    if node.rdma is None:
        return
    cause, every, devices = "device-unavailable", node.rdma.devices, devices_in_use(node)
    down = [(device, port) for device in every for port in device.ports if is_down(port)]
    if every and all(map(has_no_link, every)):
        grade = Grade.PROOF if devices else Grade.SUPPORTS
        yield signal(grade, cause, "no-active-port", ports=_ports(down), is_usual=not devices)
    elif idle := [(device, port) for device, port in down if port.link_layer == "InfiniBand"]:
        yield note("rdma-port-down", "rdma-port-down", ports=_ports(idle))
    for device in devices:
        if device.access != "ok":
            key = "device-file-absent" if device.access == "ENOENT" else "device-file-denied"
            yield signal(
                Grade.SUPPORTS if has_spare(device, devices) else Grade.PROOF,
                cause,
                key if device.uverbs else "no-verbs-interface",
                device=device.name,
                file=device.uverbs,
                errno=device.access,
            )
    if devices and not down and all(map(_proved_available, devices)):
        yield signal(Grade.CLEARS, cause, "devices-available")


def check_rdma_cgroups(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    ranks = node.local_ranks or 1
    for device in devices_in_use(node):
        for counter, (each, unit) in _NEEDS_OF_A_RANK.items():
            name = f"rdma {device.name} {counter}"
            levels = [x for x in node.cgroups if x.resource == name and x.limit != UNLIMITED]
            if not levels:
                continue
            tightest = min(levels, key=lambda level: level.limit - (level.used or 0))
            needed = ranks * each
            # The cgroup's path is left out: it can differ between equal nodes.
            limit = phrase("rdma-cgroup", unit=unit, device=device.name, limit=tightest.limit)
            if tightest.limit - (tightest.used or 0) >= needed:
                yield signal(Grade.SUPPORTS, "adapter-limit", "rdma-cgroup-is-set", cgroup=limit)
            else:
                grade = Grade.PROOF if tightest.limit < needed else Grade.STRONG
                counts = {"used": tightest.used or None, "ranks": ranks, "needed": needed}
                yield signal(grade, "adapter-limit", "rdma-cgroup-is-low", cgroup=limit, **counts)


def check_translation_table(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    devices = devices_in_use(node)
    if not (node.rdma and devices):
        return
    if all(component_of(device) != "mlx4" for device in node.rdma.devices):
        yield signal(Grade.CLEARS, "mtt-limit", "no-mlx4")
    table, memory = node.rdma.mlx4_registrable_bytes, node.memory.get("MemTotal")
    if table is not None and memory and any(component_of(x) == "mlx4" for x in devices):
        # Open MPI warns below three quarters, and the usual advice is twice the memory.
        grade = Grade.STRONG if table < 0.75 * memory else Grade.SUPPORTS
        # Whole GiB, since MemTotal differs by a few pages between equal nodes.
        sizes = {"table_bytes": table, "memory_bytes": round(memory / 2**30) << 30}
        yield signal(
            Grade.CLEARS if table >= 2 * memory else grade, "mtt-limit", "mlx4-table", **sizes
        )


def check_peer_memory(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    # AMD's and Intel's drivers need no separate module.
    has_nvidia = node.rdma and "nvidia" in (node.rdma.gpus or {})
    if node.rdma and has_nvidia and devices_in_use(node) and not node.rdma.peer_memory_modules:
        yield signal(Grade.SUPPORTS, "gpu-registration", "no-peer-memory")


def _proved_available(device: Device) -> bool:
    states = {port.state for port in device.ports}
    return states == {"ACTIVE"} and steps_of(device).get("alloc_pd") == "ok"


def _ports(ports: list[tuple[Device, Port]]) -> tuple[Phrase, ...]:
    return tuple(
        phrase(
            "port", device=x.name, port=port.number, state=port.state, is_init=port.state == "INIT"
        )
        for x, port in ports
    )
