"""What has changed on each node since a good check."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.differences import node_traits
from mpidoctor.detect.evidence.route.choose import job_on, routes_of
from mpidoctor.detect.evidence.software import settings_in_effect
from mpidoctor.detect.evidence.traits import format_limit, traits_of
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.settings import is_noise
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.paths import NodePaths
from mpidoctor.record.diagnosis import Difference
from mpidoctor.record.nodesets import short_name
from mpidoctor.record.record import Record

# The kernel keeps a little more or less memory at each boot, and these follow what is left.
_FOLLOW_MEMORY = re.compile(r"memory|processes.*|kernel.threads-max|/dev/shm|cgroup (memory|pids)")
_DRIFT = 0.01
# Taken from the memory that was free during the boot.
_RESERVES = ("vm.admin_reserve_kbytes", "vm.user_reserve_kbytes")
_TEMPORARY = re.compile(r"/(?:proc|tmp|var/tmp|dev/shm|run)/")
# Other traits that only the new check has are those of a newer release.
_CAN_BE_ADDED = ("module ", "setting ", "container", "program")


class Reading(NamedTuple):
    text: str
    # Of what may drift.
    amount: int | None = None


Readings = dict[str, Reading]


def missing_nodes(good: Record, now: Record) -> list[str]:
    before, after = _by_name(good, now)
    return [node.name for name, node in before.items() if name not in after]


def changes_by_node(good: Record, now: Record, knowledge: Knowledge) -> dict[Difference, list[str]]:
    """Each change, with the nodes that have it. A new node is held to the most similar good one."""
    advised = {name for x in knowledge.causes.values() for one in x.remedy for name in one.set}
    old_nodes, new_nodes = _by_name(good, now)
    before = _readings(good, old_nodes, advised, now)
    kinds = list({tuple(x.text for x in each.values()): each for each in before.values()}.values())
    found: dict[Difference, list[str]] = {}
    for name, after in _readings(now, new_nodes, advised, good).items():
        models = [before[name]] if name in before else kinds
        for change in min((list(_changes(each, after)) for each in models), key=len):
            found.setdefault(change, []).append(new_nodes[name].name)
    return found


def _by_name(*records: Record) -> list[dict[str, NodeReport]]:
    """Each record's nodes, without their domains if that leaves them apart."""
    is_clear = all(len({short_name(x.name) for x in r.nodes}) == len(r.nodes) for r in records)
    key = short_name if is_clear else str
    return [{key(node.name): node for node in record.nodes} for record in records]


def _changes(before: Readings, after: Readings) -> Iterator[Difference]:
    for what in {**before, **after}:
        old, new = before.get(what), after.get(what)
        if old and new and old.amount and new.amount:
            is_changed = not math.isclose(old.amount, new.amount, rel_tol=_DRIFT)
        else:
            is_changed = old != new and (old is not None or what.startswith(_CAN_BE_ADDED))
        if is_changed:
            yield Difference(what, old.text if old else None, new.text if new else None)


def _readings(
    record: Record, nodes: dict[str, NodeReport], advised: set[str], other: Record
) -> dict[str, Readings]:
    """By node. The paths and the MPI trial count only if the other check has them too."""
    paths = {each.tester: each for each in record.paths} if other.paths else {}
    trial = record.manifest.mpi_trial if other.manifest.mpi_trial else None
    found = {}
    for name, node in nodes.items():
        texts = {what: value for what, _, value in node_traits(node) if what != "driver"}
        texts = {what: _without_temporary(value, node) for what, value in texts.items()}
        texts.update(traits_of(node))
        texts.update((*_devices(node), *_routes(node), *_settings(node, advised)))
        texts.update(_interfaces(paths[node.name]) if node.name in paths else ())
        if trial:
            texts["MPI trial's transport"] = " and ".join(sorted(trial.transports)) or "none"
        found[name] = {what: Reading(text) for what, text in texts.items()} | dict(_amounts(node))
    return found


def _amounts(node: NodeReport) -> Iterator[tuple[str, Reading]]:
    """Unrounded, since rounding hides a change and makes one of a drift."""
    amounts = [(x, value, str(value)) for x, value in node.sysctl.items() if x not in _RESERVES]
    for name, limit in node.limits.items():
        amounts.append((name, limit.soft, format_limit(name, limit.soft)))
        amounts.append((f"{name} (hard)", limit.hard, format_limit(name, limit.hard)))
    shm_bytes = node.shared_memory.size_bytes if node.shared_memory else None
    sizes = {"memory": node.memory.get("MemTotal"), "/dev/shm": shm_bytes}
    amounts += [(name, size, format_size(size)) for name, size in sizes.items() if size]
    # The lowest level goes last, and so counts.
    for level in sorted(node.cgroups, key=lambda level: -level.limit):
        show = format_size if level.resource == "memory" else str
        amounts.append((f"cgroup {level.resource}", level.limit, show(level.limit)))
    for name, amount, text in amounts:
        yield name, Reading(text, amount if _FOLLOW_MEMORY.fullmatch(name) else None)


def _devices(node: NodeReport) -> Iterator[tuple[str, str]]:
    for device in node.rdma.devices if node.rdma else []:
        yield f"{device.name} driver", f"{device.driver} with firmware {device.firmware}"
        yield f"{device.name} access", device.access or "unknown"
        for port in device.ports:
            yield f"{device.name}:{port.number} link layer", port.link_layer or "unknown"
        for member in device.bond.members if device.bond else []:
            yield f"{member.name} link", _link(member.has_link, member.megabits)


def _interfaces(paths: NodePaths) -> Iterator[tuple[str, str]]:
    """Only the job's, since those of containers and tunnels come and go."""
    picked = paths.choice.picked if paths.choice else []
    for each in paths.interfaces:
        if each.name in picked and not each.is_bridge:
            yield f"{each.name} link", _link(each.has_link, each.megabits)
            yield f"{each.name} MTU", str(each.mtu)


def _link(has_link: bool | None, megabits: int | None) -> str:
    if not has_link:
        return "down"
    return f"up at {megabits:,} Mb/s" if megabits else "up"


def _routes(node: NodeReport) -> Iterator[tuple[str, str]]:
    described = []
    for route in routes_of(job_on(node)):
        ports = ", ".join(each.name for each in route.ports if each.is_up)
        steps = (route.component, route.provider, ports or route.transport)
        text = " > ".join(filter(None, steps))
        described.append(f"{text} (blocked)" if route.is_blocked else text)
    yield "route", " and ".join(filter(None, described)) or "unknown"


def _settings(node: NodeReport, advised: set[str]) -> Iterator[tuple[str, str]]:
    """Those of files, and the variables that a remedy knows: launchers set others for each job."""
    in_files = {each.name for each in node.stack.settings} if node.stack else set()
    for name, value in settings_in_effect(node).items():
        if (name in in_files or name in advised) and not (is_noise(name) or value[:1] == "/"):
            yield f"setting {name}", value


def _without_temporary(text: str, node: NodeReport) -> str:
    """Of a file in a folder that is made for each job, only its name."""
    is_in_tmpdir = node.temporary and text.startswith(node.temporary.path.rstrip("/") + "/")
    return os.path.basename(text) if is_in_tmpdir or _TEMPORARY.match(text) else text
