"""What a node's RDMA devices are, and how their trials went."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Device, Port

_COMPONENTS = {"mlx4": "mlx4", "mlx5": "mlx5", "ib_qib": "qib", "hfi1": "qib"}
# EFA and iWARP devices lack some of these, and drivers differ in the errno that says so.
_OPTIONAL_STEPS = ("create_srq", "create_rc_qp", "create_ud_qp", "ordinary_qkey")
_UNSUPPORTED = ("ENOTSUP", "EOPNOTSUPP", "ENOSYS", "EPROTONOSUPPORT", "EINVAL")


def rdma_facts(node: NodeReport) -> dict[str, str]:
    facts: dict[str, str] = {}
    if node.rdma is None:
        return facts
    # Plain "OFED-4.8" is the OpenFabrics release, whose numbers are unrelated.
    if found := re.match(r"(?:MLNX_OFED_LINUX|OFED-internal)-(\d+\.\d+)", node.rdma.ofed or ""):
        facts["mofed"] = found.group(1)
    if node.rdma.gpus is not None:
        facts["gpus"] = str(sum(node.rdma.gpus.values()))
    return facts


def rdma_components(devices: list[Device]) -> list[str]:
    return sorted({name for device in devices if (name := component_of(device))})


def has_active_port(node: NodeReport) -> bool:
    devices = node.rdma.devices if node.rdma else []
    return any(not is_down(port) for device in devices for port in device.ports)


def port_names(node: NodeReport) -> list[str]:
    """Those of the RDMA devices, and the adapters that have no verbs."""
    if not node.rdma:
        return []
    ports = [f"{each.name}:{port.number}" for each in node.rdma.devices for port in each.ports]
    return ports + node.rdma.other_adapters


def rdma_summary(node: NodeReport) -> str | None:
    if node.rdma is None:
        return None
    devices = (
        device.name + "".join(f" {port.state} {port.rate or ''}".rstrip() for port in device.ports)
        for device in node.rdma.devices
    )
    return " + ".join(devices) or "none"


def component_of(device: Device) -> str | None:
    driver = device.driver or device.name
    return next((name for start, name in _COMPONENTS.items() if driver.startswith(start)), None)


def is_down(port: Port) -> bool:
    return port.state is not None and not port.state.startswith("ACTIVE")


def has_no_link(device: Device) -> bool:
    return bool(device.ports) and all(map(is_down, device.ports))


def is_infiniband(device: Device) -> bool:
    return any(port.link_layer == "InfiniBand" for port in device.ports)


def steps_of(device: Device) -> dict[str, str]:
    return device.trial.steps if device.trial else {}


def failed_steps(device: Device) -> Iterator[tuple[str, str]]:
    """The failed steps, less those that fail on a healthy device."""
    has_every_feature = component_of(device) in ("mlx4", "mlx5")
    for step, outcome in steps_of(device).items():
        lacking = step in _OPTIONAL_STEPS and outcome in _UNSUPPORTED and not has_every_feature
        if outcome != "ok" and not lacking and (step, outcome) != ("privileged_qkey", "EPERM"):
            yield step, outcome


def has_spare(broken: Device, devices: list[Device]) -> bool:
    """Whether another of a route's devices works."""
    return any(
        device is not broken
        and device.access == "ok"
        and not has_no_link(device)
        and not any(failed_steps(device))
        for device in devices
    )
