"""The hardware and the limits of recorded nodes, as the capacity models need them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mpidoctor.capacity.limits import Known
from mpidoctor.knowledge.schema import Adapter, Knowledge
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.records.rdma import Device
from mpidoctor.probe.records.slingshot import CxiDevice


class Hardware(NamedTuple):
    adapter: str | None = None
    # Of that kind, on the node that has the fewest.
    adapters: int = 1
    bond_ports: int = 1
    page_bytes: int = 4096


class RecordedNode(NamedTuple):
    report: NodeReport
    # The names of the devices that the job's route takes. Empty if that is not known.
    routed: Collection[str] = ()


def measured_hardware(nodes: list[RecordedNode], knowledge: Knowledge) -> Hardware:
    """The fast network's. Beside Slingshot, EFA or Omni-Path, a RoCE card is for other traffic."""
    page_bytes = max((node.report.page_bytes for node in nodes), default=4096)
    present = [x for x in knowledge.adapters.values() if any(_devices(node, x) for node in nodes)]
    if not present:
        return Hardware(page_bytes=page_bytes)
    adapter = min(present, key=lambda each: not each.transports)
    own = [devices for node in nodes if (devices := _devices(node, adapter))]
    bond_ports = min(_bond_ports(each) for devices in own for each in devices)
    return Hardware(adapter.id, min(map(len, own)), bond_ports, page_bytes)


def measured_limits(nodes: list[RecordedNode], adapter: Adapter) -> dict[str, Known]:
    """The tightest node's. A limit that some node did not tell stays unknown."""
    tables = [(_limits(node, adapter), node.report.name) for node in nodes]
    names = set.intersection(*(set(table) for table, _ in tables)) if tables else set()
    tightest = {name: min((table[name], node) for table, node in tables) for name in sorted(names)}
    return {name: Known(value, f"measured on {node}") for name, (value, node) in tightest.items()}


def _devices(node: RecordedNode, adapter: Adapter) -> list[Device]:
    """Those of this kind on the job's route, or else those with a link."""
    rdma = node.report.rdma
    if rdma is None:
        return []
    others = {*rdma.other_adapters, *(x.name for x in _slingshot_devices(node.report))}
    devices = [*rdma.devices, *map(Device, sorted(others))]
    routed = [each for each in devices if each.name in node.routed]
    linked = [x for x in devices if not x.ports or any(port.state != "DOWN" for port in x.ports)]
    drivers = tuple(adapter.drivers)
    return [x for x in routed or linked or devices if (x.driver or x.name).startswith(drivers)]


def _slingshot_devices(node: NodeReport) -> list[CxiDevice]:
    return node.rdma.slingshot.devices if node.rdma and node.rdma.slingshot else []


def _bond_ports(device: Device) -> int:
    """Those that carry traffic at once, as UCX counts them."""
    if device.bond is None:
        # The driver names a bond's device so, and nearly every card has two ports.
        return 2 if "_bond_" in device.name else 1
    if device.bond.mode != "802.3ad":
        return 1
    return max(1, sum(each.is_aggregated is not False for each in device.bond.members))


def _adapter_limits(node: RecordedNode, adapter: Adapter) -> Iterator[tuple[str, int]]:
    """A name comes once for each device that tells it."""
    # An adapter that no model knows still has its number of queue pairs.
    unknown = node.report.rdma.devices if node.report.rdma and not adapter.transports else []
    for device in _devices(node, adapter) or unknown:
        if device.trial and "max_qp" in device.trial.limits:
            yield "queue-pairs", device.trial.limits["max_qp"]
        if device.contexts and device.contexts.total:
            yield "contexts", device.contexts.total
    for each in _slingshot_devices(node.report) if adapter.id == "cxi" else ():
        usable = [
            x for x in each.services or () if x.is_enabled and x.admits_user and not x.is_system
        ]
        if usable and adapter.contexts:
            yield "contexts", adapter.contexts * max(x.ranks_per_group for x in usable)


def _limits(recorded: RecordedNode, adapter: Adapter) -> dict[str, float]:
    node = recorded.report
    found: dict[str, float | None] = {"mappings": node.sysctl.get("vm.max_map_count")}
    for name, kind in ("memlock", "memlock"), ("address_space", "address-space"):
        if name in node.limits:
            soft = node.limits[name].soft
            is_lifted = name == "memlock" and "ipc_lock" in node.capabilities
            found[kind] = math.inf if soft == UNLIMITED or is_lifted else soft
    if "MemTotal" in node.memory:
        in_cgroups = (each.limit for each in node.cgroups if each.resource == "memory")
        found["node-memory"] = min([node.memory["MemTotal"], *in_cgroups])
    for name, value in sorted(_adapter_limits(recorded, adapter)):
        found.setdefault(name, value)
    if node.rdma:
        found["mlx4-table"] = node.rdma.mlx4_registrable_bytes
    return {name: value for name, value in found.items() if value is not None}
