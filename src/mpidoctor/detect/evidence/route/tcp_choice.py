"""The interfaces that a job's stack would use for TCP, for the test of paths between nodes."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import replace

from mpidoctor.detect.evidence.choices import FAST_BTLS
from mpidoctor.detect.evidence.devices import has_active_port
from mpidoctor.detect.evidence.software import (
    chosen_providers,
    network_in_use,
    release,
    settings_in_effect,
)
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.paths import Interface, TcpChoice
from mpidoctor.probe.records.stack import Stack

_INCLUDE, _EXCLUDE = "OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_exclude"
_TCP_PROVIDERS = {"tcp": "FI_TCP_IFACE", "net": "FI_NET_IFACE", "sockets": "FI_SOCKETS_IFACE"}
# Fast networks that have no entry in /sys/class/infiniband.
_OTHER_FAST_PROVIDERS = {"cxi", "gni", "usnic"}
# UCX assumes this speed where the driver gives none, and spreads large messages over two links.
_UNKNOWN_MEGABITS, _UCX_RAILS = 100, 2


def tcp_choice(node: NodeReport, interfaces: list[Interface]) -> TcpChoice:
    choice = _choice_of_stack(node, interfaces)
    return replace(choice, named=[x.name for x in interfaces if _is_named(x, choice.asked or "")])


def _choice_of_stack(node: NodeReport, interfaces: list[Interface]) -> TcpChoice:
    stack, settings = node.stack or Stack(), settings_in_effect(node)
    providers = set(stack.libfabric.providers or ()) if stack.libfabric else set()
    is_cray = bool(stack.mpi and stack.mpi.product == "craympich")
    is_fast = has_active_port(node) or is_cray or bool(providers & _OTHER_FAST_PROVIDERS)
    network = network_in_use(stack, settings)
    if network == "ucx":
        return _of_ucx(stack, settings, interfaces, is_fast)
    if network == "libfabric":
        return _of_libfabric(chosen_providers(stack, settings), settings, interfaces, is_fast)
    if stack.mpi and stack.mpi.product == "openmpi":
        return _of_openmpi(release(stack.mpi.version), settings, interfaces, is_fast)
    linked = [each.name for each in interfaces if each.has_link and not each.is_bridge]
    return TcpChoice(picked=linked, doubtful=linked, carries_job=not is_fast)


def _of_openmpi(
    version: tuple[int, ...], settings: dict[str, str], interfaces: list[Interface], is_fast: bool
) -> TcpChoice:
    """Return the choice of its TCP transport, which uses every interface that is up."""
    asked, btl = settings.get(_INCLUDE), settings.get("OMPI_MCA_btl", "")
    picked = [each for each in interfaces if each.is_up]
    if asked:
        picked = [each for each in picked if _is_named(each, asked)]
    else:
        picked = [each for each in picked if not _is_named(each, settings.get(_EXCLUDE, ""))]
    is_ob1 = not any(_allows(settings.get("OMPI_MCA_pml", ""), name) for name in ("ucx", "cm"))
    is_forced = is_ob1 and not any(_allows(btl, name) for name in FAST_BTLS)
    return TcpChoice(
        "openmpi",
        [each.name for each in picked],
        # A bridge with no link is Docker's while no container runs. Only some releases skip it.
        [each.name for each in picked if not each.has_link and not asked],
        _INCLUDE if asked else None,
        asked,
        carries_job=_allows(btl, "tcp") and (is_forced or not is_fast),
        skips_unrouted=version >= (5,),
    )


def _of_ucx(
    stack: Stack, settings: dict[str, str], interfaces: list[Interface], is_fast: bool
) -> TcpChoice:
    asked, tls = settings.get("UCX_NET_DEVICES", "all"), settings.get("UCX_TLS", "")
    version = release(stack.ucx.version if stack.ucx else None)
    usable = [x for x in interfaces if x.has_link and (version < (1, 17) or not x.is_bridge)]
    usable = [x for x in usable if _allows(asked, x.name)]
    usable.sort(key=lambda each: (each.listed if version < (1, 16) else 0, each.name))
    rails = sorted(usable, key=lambda each: -(each.megabits or _UNKNOWN_MEGABITS))[:_UCX_RAILS]
    # An RDMA port is named as DEVICE:PORT.
    names_ports = ":" in asked and not asked.startswith("^")
    allows_rdma = not re.search(r"^\^.*\bib\b", tls) and (
        _allows(tls, "ib") or bool(re.search(r"\b(?:rc|ud|dc|srd)", tls))
    )
    is_chosen = asked != "all" and not asked.startswith("^")
    has_rdma = allows_rdma and (names_ports or (is_fast and not is_chosen))
    return TcpChoice(
        "ucx",
        [each.name for each in rails],
        [each.name for each in rails if each.megabits != rails[0].megabits],
        "UCX_NET_DEVICES" if is_chosen else None,
        asked if is_chosen else None,
        carries_job=_allows(tls, "tcp") and not has_rdma,
    )


def _of_libfabric(
    providers: str, settings: dict[str, str], interfaces: list[Interface], is_fast: bool
) -> TcpChoice:
    """Return the provider's first interface, which is the fastest, and of equals the last."""
    provider = providers.partition(";")[0]
    setting = _TCP_PROVIDERS.get(provider, _TCP_PROVIDERS["tcp"])
    asked = settings.get(setting)
    usable = [x for x in interfaces if x.has_link and (not asked or x.name == asked)]
    first = max(reversed(usable), key=lambda each: each.megabits or 0, default=None)
    is_unchosen = not providers or providers.startswith("^")
    return TcpChoice(
        "libfabric",
        [first.name] if first else [],
        setting=setting if asked else None,
        asked=asked,
        carries_job=provider in _TCP_PROVIDERS or (is_unchosen and not is_fast),
    )


def _is_named(interface: Interface, names_and_subnets: str) -> bool:
    for entry in map(str.strip, names_and_subnets.split(",")):
        try:
            if ipaddress.ip_address(interface.address) in ipaddress.ip_network(entry, strict=False):
                return True
        except ValueError:
            if entry == interface.name:
                return True
    return False


def _allows(listed: str, name: str) -> bool:
    """Whether the name passes a list of what is included, or after ^ of what is not."""
    if listed in ("", "all"):
        return True
    return (name in re.split(r"[,\s]+", listed.lstrip("^"))) != listed.startswith("^")
