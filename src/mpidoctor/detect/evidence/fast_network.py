"""Whether a node has a network that its site means MPI to use."""

from __future__ import annotations

import re
from enum import IntEnum

from mpidoctor.detect.evidence.choices import Settings
from mpidoctor.detect.evidence.devices import is_infiniband
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Device, Port

_FAST_ETHERNET_GBITS = 100
_ROCE_SETTINGS = re.compile(
    r"(?:UCX_IB|NCCL_IB)_(?:GID_INDEX|TRAFFIC_CLASS|TC)|FI_VERBS_GID_IDX|MV2_USE_RoCE"
    r"|OMPI_MCA_btl_openib_gid_index"
)
_DEVICE_LISTS = ("UCX_NET_DEVICES", "NCCL_IB_HCA", "OMPI_MCA_btl_openib_if_include")
# The starts of drivers' names, where they are not those of their verbs providers.
_PROVIDERS = {"mlx4": "mlx4", "mlx5": "mlx5", "hfi1": "hfi1verbs", "ib_qib": "ipathverbs"}
_PROVIDERS |= {"efa": "efa", "bnxt": "bnxt_re", "irdma": "irdma", "ice": "irdma"}


class Purpose(IntEnum):
    """How sure it is that a device is there for RDMA."""

    # Many Ethernet cards offer RDMA unasked, on switches that were never set up for it.
    NONE = 0
    # Such a card, but a fast one.
    PERHAPS = 1
    # Such a card, with settings that are only made for RoCE.
    CONFIGURED = 2
    # InfiniBand, Omni-Path and EFA serve nothing else, and an admin makes a software device.
    CERTAIN = 3


def purpose_of(device: Device, settings: Settings, port: Port | None = None) -> Purpose:
    """Return the purpose of the device as a whole, or of its Ethernet `port`."""
    if (is_infiniband(device) and not port) or provider_of(device) in ("efa", "rxe", "siw"):
        return Purpose.CERTAIN
    lists = (settings.get(name, "") for name in _DEVICE_LISTS)
    named = {x.partition(":")[0] for each in lists if "^" not in each for x in each.split(",")}
    if device.name in named or any(map(_ROCE_SETTINGS.fullmatch, settings)):
        return Purpose.CONFIGURED
    is_fast = any(
        gigabits_of(x) >= _FAST_ETHERNET_GBITS for x in ([port] if port else device.ports)
    )
    return Purpose.PERHAPS if is_fast else Purpose.NONE


def best_purpose(node: NodeReport, settings: Settings) -> Purpose:
    """Return the surest purpose among the devices that are up."""
    live = filter(is_up, node.rdma.devices if node.rdma else [])
    return max((purpose_of(device, settings) for device in live), default=Purpose.NONE)


def devices_with_purpose(node: NodeReport, settings: Settings, purpose: Purpose) -> list[Device]:
    devices = node.rdma.devices if node.rdma else []
    return [device for device in devices if purpose_of(device, settings) >= purpose]


def is_up(device: Device) -> bool:
    return any((port.state or "").startswith("ACTIVE") for port in device.ports)


def provider_of(device: Device) -> str | None:
    """The name of the device's library in rdma-core, where that is known."""
    # Older kernels give a software device the driver of the card below it.
    if software := re.match("rxe|siw", device.name):
        return software.group()
    driver = device.driver or device.name
    return next((name for start, name in _PROVIDERS.items() if driver.startswith(start)), None)


def gigabits_of(port: Port) -> int:
    found = re.match(r"\d{1,6}", port.rate or "")
    return int(found.group()) if found else 0
