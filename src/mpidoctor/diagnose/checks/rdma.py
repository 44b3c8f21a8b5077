"""Whether a node's RDMA devices are there for a job, and what limits them."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.diagnose.checks.devices import (
    component_of,
    devices_in_use,
    has_no_link,
    is_down,
    severity_of,
    steps_of,
)
from mpidoctor.diagnose.checks.memlock import check_memlock
from mpidoctor.diagnose.checks.verbs import check_failed_calls, check_qkey
from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.records.rdma import Device, Port, Rdma

# The least that moves a message: a protection domain, a region, a CQ and a QP.
_NEED_PER_RANK = {"hca_handle": 1, "hca_object": 4}
_CGROUP_UNITS = {"hca_handle": "device handles", "hca_object": "verbs objects"}


def check_rdma(node: NodeReport) -> Iterator[Measurement]:
    devices = devices_in_use(node)
    yield from check_memlock(node, devices)
    if node.rdma is None:
        return
    yield from _availability(node.rdma, devices)
    for device in devices:
        yield from check_failed_calls(node, device, devices)
    yield from _cgroups(node, devices)
    yield from _translation_table(node, node.rdma, devices)
    yield from check_qkey(node, devices)
    yield from _peer_memory(node.rdma, devices)


def _availability(rdma: Rdma, devices: list[Device]) -> Iterator[Measurement]:
    down = [(device, port) for device in rdma.devices for port in device.ports if is_down(port)]
    if rdma.devices and all(map(has_no_link, rdma.devices)):
        text = f"No RDMA port is active: {_describe_ports(down)}."
        if not devices:
            text += " That is usual for an Ethernet card that is not in use."
        yield Measurement("fault" if devices else "suspect", "device-unavailable", text)
    elif idle := [(device, port) for device, port in down if port.link_layer == "InfiniBand"]:
        text = f"{_describe_ports(idle)}. Another RDMA port is active."
        yield Measurement("note", "rdma-port-down", text)
    for device in devices:
        if device.access != "ok":
            yield Measurement(
                severity_of(device, devices), "device-unavailable", _no_access(device)
            )
    if devices and not down and all(map(_proved_available, devices)):
        text = "Every RDMA device can be opened, and every port is active."
        yield Measurement("clear", "device-unavailable", text)


def _proved_available(device: Device) -> bool:
    states = {port.state for port in device.ports}
    return states == {"ACTIVE"} and steps_of(device).get("alloc_pd") == "ok"


def _describe_ports(ports: list[tuple[Device, Port]]) -> str:
    hints = {"INIT": " (it has a link, but no subnet manager has set it up)"}
    return "; ".join(
        f"{device.name} port {port.number} is {port.state}{hints.get(port.state or '', '')}"
        for device, port in ports
    )


def _no_access(device: Device) -> str:
    if device.uverbs is None:
        return f"{device.name} has no verbs interface, as when the ib_uverbs module is not loaded."
    if device.access == "ENOENT":
        return (
            f"The kernel has {device.name}, but {device.uverbs} is absent, "
            "as in a container that was not given the device."
        )
    return f"This user cannot open {device.uverbs}, the file of {device.name} ({device.access})."


def _cgroups(node: NodeReport, devices: list[Device]) -> Iterator[Measurement]:
    ranks = node.local_ranks or 1
    for device in devices:
        for resource, units in _CGROUP_UNITS.items():
            levels = [
                level
                for level in node.cgroups
                if level.resource == f"rdma {device.name} {resource}" and level.limit != UNLIMITED
            ]
            if not levels:
                continue
            need = ranks * _NEED_PER_RANK[resource]
            tightest = min(levels, key=lambda level: level.limit - (level.used or 0))
            free = max(0, tightest.limit - (tightest.used or 0))
            # The cgroup's path is left out: it can differ between equal nodes.
            text = f"An rdma cgroup limits the {units} on {device.name} to {tightest.limit:,}"
            if free >= need:
                yield Measurement("suspect", "adapter-limit", f"{text}.")
                continue
            taken = f", with {tightest.used:,} in use" if tightest.used else ""
            who = "one rank needs" if ranks == 1 else f"{ranks:,} ranks need"
            result: Result = "fault" if tightest.limit < need else "risk"
            yield Measurement(result, "adapter-limit", f"{text}{taken}; {who} at least {need:,}.")


def _translation_table(
    node: NodeReport, rdma: Rdma, devices: list[Device]
) -> Iterator[Measurement]:
    if not any(component_of(device) == "mlx4" for device in devices):
        if devices and all(component_of(device) != "mlx4" for device in rdma.devices):
            yield Measurement("clear", "mtt-limit", "No adapter uses the mlx4 driver.")
        return
    table, memory = rdma.mlx4_registrable_bytes, node.memory.get("MemTotal")
    if table is None or not memory:
        return
    # Whole GiB, since MemTotal differs by a few pages between equal nodes.
    text = (
        f"The mlx4 translation table covers {format_size(table)}, "
        f"and the node has {round(memory / 2**30):,} GiB of memory."
    )
    # Open MPI warns below three quarters, and the usual advice is twice the memory.
    result: Result = "risk" if table < 0.75 * memory else "suspect"
    yield Measurement("clear" if table >= 2 * memory else result, "mtt-limit", text)


def _peer_memory(rdma: Rdma, devices: list[Device]) -> Iterator[Measurement]:
    # AMD's and Intel's drivers need no separate module.
    if devices and "nvidia" in (rdma.gpus or {}) and not rdma.peer_memory_modules:
        text = (
            "There are NVIDIA GPUs, but no peer-memory module such as nvidia_peermem is loaded. "
            "GPU memory can then be registered only through dma-buf."
        )
        yield Measurement("suspect", "gpu-registration", text)
