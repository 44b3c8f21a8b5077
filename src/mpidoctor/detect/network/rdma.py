"""Whether a node's RDMA devices are there for a job, and what limits them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from mpidoctor.detect.evidence.devices import component_of, has_spare, steps_of
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.evidence.route.ports import ETHERNET, FastPort, ports_of
from mpidoctor.detect.signal import Grade, Phrase, Signal, Value, note, phrase, signal
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.records.rdma import Device
from mpidoctor.record.submission import Submission

_CAUSE = "device-unavailable"
# The least that moves a message: a protection domain, a region, a CQ and a QP.
_NEEDS_OF_A_RANK = {"hca_handle": (1, "device handles"), "hca_object": (4, "verbs objects")}


def check_devices(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    if node.rdma is None:
        return
    every, devices = ports_of(node.rdma, route.settings), route.devices(node)
    yield from _of_ports(route, every)
    for device in devices:
        if device.access != "ok" and route.uses_verbs:
            key = "device-file-absent" if device.access == "ENOENT" else "device-file-denied"
            yield signal(
                Grade.SUPPORTS if has_spare(device, devices) else route.weigh(Grade.PROOF),
                _CAUSE,
                key if device.uverbs else "no-verbs-interface",
                device=device.name,
                file=device.uverbs,
                errno=device.access,
            )
    # A log's job may have had other settings, so only a node with no fault at all clears it.
    if devices and not route.lacks and all(map(_proved_available, node.rdma.devices)):
        yield signal(Grade.CLEARS, _CAUSE, "devices-available")


def detect_ports_unlike_peers(parsed: ParsedCase) -> Iterator[Signal]:
    """Yield the ports that are down here and used on other nodes, so not idle by design."""
    nodes = [(each.node, each.routes[0]) for each in parsed.routed if not each.job]
    sure = (route for _, route in nodes if route.surely_takes_ports)
    taken = Counter((x.name, x.fabric) for route in sure for x in route.ports if x.is_up)
    for node, route in nodes if taken else ():
        is_alike = any((x.name, x.fabric) in taken and x.fabric != ETHERNET for x in route.ports)
        if not node.rdma or route.is_blocked or is_alike:
            continue
        own = {each.fabric for each in route.ports if each.may_be_fabric}
        down = [x for x in ports_of(node.rdma, route.settings) if not (x.is_up or x.fabric in own)]
        if lost := [each for each in down if (each.name, each.fabric) in taken]:
            values: dict[str, Value] = {
                "ports": _ports(lost),
                "others": taken[lost[0].name, lost[0].fabric],
                "cure": _repair(lost),
            }
            yield signal(Grade.STRONG, _CAUSE, "port-down-unlike-peers", **values).on(node.name)


def _of_ports(route: Route, every: list[FastPort]) -> Iterator[Signal]:
    down = [each for each in route.ports if not each.is_up]
    live = tuple(each.name for each in every if each.is_up)
    if down and len(down) < len(route.ports):
        values = {"ports": _ports(down), "setting": route.port_setting}
        grade = Grade.FITS if route.is_of_known_job else Grade.SUPPORTS
        yield signal(grade, _CAUSE, "named-port-down", **values)._replace(only_slows=True)
    elif down and not live:
        is_sure = route.is_named or any(each.fabric != ETHERNET for each in down)
        grade = Grade.PROOF if is_sure or route.is_required else route.weigh(Grade.STRONG)
        yield signal(grade, _CAUSE, "no-active-port", ports=_ports(down), cure=_repair(down))
    elif down:
        yield _of_lost_route(route, down, [each for each in every if each.is_up])
    elif every and not live and not route.is_of_known_job:
        yield signal(Grade.SUPPORTS, _CAUSE, "no-active-port", ports=_ports(every), is_usual=True)
    elif live:
        # A known job has no use for a port without a cable. One that waits in INIT is a mistake.
        idle = [x for x in every if not x.is_up and x.fabric != ETHERNET]
        if idle := [x for x in idle if x.has_link or not route.is_of_known_job]:
            yield note("rdma-port-down", "rdma-port-down", ports=_ports(idle))


def _of_lost_route(route: Route, down: list[FastPort], live: list[FastPort]) -> Signal:
    """All of the route's ports are down, and the node has others."""
    if route.is_named:
        grade = Grade.PROOF if route.is_of_known_job else Grade.STRONG
        return signal(
            grade,
            _CAUSE,
            "route-port-down",
            ports=_ports(down),
            setting=route.port_setting,
            others=None,
        )
    is_plain = any(x.has_link for x in down) and not any(x.may_be_fabric for x in live)
    grade = Grade.PROOF if is_plain else Grade.STRONG
    others = tuple(each.name for each in live)
    return signal(
        route.weigh(grade),
        _CAUSE,
        "route-port-down",
        ports=_ports(down),
        setting=None,
        others=others,
        cure=_repair(down),
    )


def check_rdma_cgroups(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    ranks = node.local_ranks or 1
    for device in route.devices(node) if route.uses_verbs else ():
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
                grade = route.weigh(Grade.PROOF if tightest.limit < needed else Grade.STRONG)
                counts = {"used": tightest.used or None, "ranks": ranks, "needed": needed}
                yield signal(grade, "adapter-limit", "rdma-cgroup-is-low", cgroup=limit, **counts)


def check_translation_table(
    node: NodeReport, _submission: Submission, route: Route
) -> Iterator[Signal]:
    devices = route.devices(node)
    if not (node.rdma and devices):
        return
    if all(component_of(device) != "mlx4" for device in node.rdma.devices):
        yield signal(Grade.CLEARS, "mtt-limit", "no-mlx4")
    table, memory = node.rdma.mlx4_registrable_bytes, node.memory.get("MemTotal")
    if table is not None and memory and any(component_of(x) == "mlx4" for x in devices):
        # Open MPI warns below three quarters, and the usual advice is twice the memory.
        grade = route.weigh(Grade.STRONG) if table < 0.75 * memory else Grade.SUPPORTS
        # Whole GiB, since MemTotal differs by a few pages between equal nodes.
        sizes = {"table_bytes": table, "memory_bytes": round(memory / 2**30) << 30}
        yield signal(
            Grade.CLEARS if table >= 2 * memory else grade, "mtt-limit", "mlx4-table", **sizes
        )


def check_peer_memory(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    # AMD's and Intel's drivers need no separate module.
    has_nvidia = node.rdma and "nvidia" in (node.rdma.gpus or {})
    if node.rdma and has_nvidia and route.devices(node) and not node.rdma.peer_memory_modules:
        yield signal(Grade.SUPPORTS, "gpu-registration", "no-peer-memory")


def _proved_available(device: Device) -> bool:
    states = {port.state for port in device.ports}
    return states == {"ACTIVE"} and steps_of(device).get("alloc_pd") == "ok"


def _repair(down: list[FastPort]) -> Phrase:
    """For the port that is nearest to working."""
    linked = [each for each in down if each.has_link and each.fabric != ETHERNET]
    key = "port-awaits-manager" if linked else "port-lacks-link"
    return phrase(key, port=(linked or down)[0].name)


def _ports(ports: list[FastPort]) -> tuple[Phrase, ...]:
    return tuple(
        phrase("port", device=x.device, port=x.number, state=x.state, is_init=x.state == "INIT")
        for x in ports
    )
