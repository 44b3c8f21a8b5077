"""A node's fast ports, and those of them that its site means jobs to use."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mpidoctor.detect.evidence.choices import Settings
from mpidoctor.detect.evidence.devices import is_down, steps_of
from mpidoctor.detect.evidence.fast_network import Purpose, gigabits_of, provider_of, purpose_of
from mpidoctor.probe.records.rdma import Device, Port, Rdma

INFINIBAND, ETHERNET, EFA = "infiniband", "ethernet", "efa"
OMNI_PATH, TRUE_SCALE, SLINGSHOT = "omni-path", "true-scale", "slingshot"
VERBS_FABRICS = (INFINIBAND, ETHERNET, OMNI_PATH, TRUE_SCALE)
_FABRICS = {"efa": EFA, "hfi1verbs": OMNI_PATH, "ipathverbs": TRUE_SCALE}


class FastPort(NamedTuple):
    """A port of an RDMA device, or a Slingshot device."""

    device: str
    # None for Slingshot.
    number: int | None
    fabric: str
    driver: str = ""
    is_up: bool = True
    state: str | None = None
    # 0 if it is not known.
    gigabits: int = 0
    purpose: Purpose = Purpose.CERTAIN
    # This user can open the device, and libibverbs drives it.
    is_open: bool = True
    # Jobs would take it, if nothing were wrong with it.
    is_meant: bool = True

    @property
    def name(self) -> str:
        return self.device if self.number is None else f"{self.device}:{self.number}"

    @property
    def is_mellanox(self) -> bool:
        return self.driver.startswith("mlx")

    @property
    def may_be_fabric(self) -> bool:
        """Whether it looks like more than a card for management."""
        is_like_roce = self.is_mellanox and (not self.gigabits or "bond" in self.device)
        return self.purpose > Purpose.NONE or is_like_roce

    @property
    def has_link(self) -> bool:
        return self.is_up or self.state in ("INIT", "ARMED")


def ports_of(rdma: Rdma, settings: Settings) -> list[FastPort]:
    pairs = [(device, port) for device in rdma.devices for port in device.ports or [Port()]]
    ports = [_fast_port(device, port, settings) for device, port in pairs]
    # Slingshot's own check judges the state of its devices.
    cxi = {each.name for each in rdma.slingshot.devices} if rdma.slingshot else set()
    cxi |= {name for name in rdma.other_adapters if name.startswith("cxi")}
    ports += [FastPort(name, None, SLINGSHOT) for name in sorted(cxi)]
    live = [each for each in ports if each.is_up]
    disabled = {f"{x.name}:{port.number}" for x, port in pairs if port.physical_state == "Disabled"}
    return [x._replace(is_meant=_is_meant(x, live, x.name in disabled)) for x in ports]


def best_ports(ports: Iterable[FastPort]) -> tuple[FastPort, ...]:
    """The fastest of those that are meant. Ethernet must work and be faster to beat the others."""
    meant = [each for each in ports if each.is_meant]
    if down := [each for each in meant if not each.is_up]:
        return tuple(down)
    dedicated = [each for each in meant if each.fabric != ETHERNET]
    working = [each for each in meant if each.fabric == ETHERNET and each.is_open]
    speed = max((each.gigabits for each in dedicated), default=0)
    faster = [each for each in working if each.gigabits > speed > 0]
    best = faster or dedicated or working or meant
    best = [each for each in best if each.may_be_fabric] or best
    fastest = max((each.gigabits for each in best), default=0)
    return tuple(each for each in best if each.gigabits in (fastest, 0))


def _fast_port(device: Device, port: Port, settings: Settings) -> FastPort:
    fabric = INFINIBAND if port.link_layer == "InfiniBand" else ETHERNET
    fabric = _FABRICS.get(provider_of(device) or "", fabric)
    return FastPort(
        device.name,
        port.number,
        fabric,
        driver=device.driver or device.name,
        is_up=not is_down(port),
        state=port.state,
        gigabits=gigabits_of(port),
        purpose=purpose_of(device, settings, port) if fabric == ETHERNET else Purpose.CERTAIN,
        is_open=device.access in ("ok", None) and steps_of(device).get("find") != "ENODEV",
    )


def _is_meant(port: FastPort, live: list[FastPort], is_disabled: bool) -> bool:
    if port.is_up:
        # A site that uses TCP has no reason to open its Ethernet cards to verbs.
        return port.is_open or port.may_be_fabric
    if any(each.fabric != ETHERNET for each in live):
        return False
    if port.fabric == ETHERNET:
        # Many Ethernet cards offer RDMA and are never plugged in.
        is_set_up = "bond" in port.device or (port.purpose >= Purpose.CONFIGURED and not live)
        return is_set_up and not any(each.may_be_fabric for each in live)
    if any(each.purpose >= Purpose.CONFIGURED for each in live):
        return False
    # A RoCE card's port with no cable calls itself InfiniBand.
    is_spare = any(x.may_be_fabric or x.device == port.device or is_disabled for x in live)
    return port.has_link or not is_spare
