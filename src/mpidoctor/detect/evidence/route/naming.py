"""Settings that name devices, ports or interfaces, applied to what a node has."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from mpidoctor.detect.evidence.route.model import Job, Lack, Route
from mpidoctor.detect.evidence.route.ports import FastPort, best_ports

_INTERFACE = re.compile(r"\^?[A-Za-z][\w.-]*")


class Naming(NamedTuple):
    setting: str
    # For each entry as it was written, a glob for the ports' names.
    patterns: dict[str, str]
    is_excluding: bool = False

    def admits(self, port: FastPort) -> bool:
        is_listed = any(fnmatchcase(port.name, each) for each in self.patterns.values())
        return is_listed != self.is_excluding


def entries_of(value: str) -> list[str]:
    return re.findall(r"[^,\s]+", value)


def device_list(setting: str, entries: Iterable[str], by_prefix: bool = False) -> Naming:
    """For entries DEVICE or DEVICE:PORT."""
    patterns = {}
    for entry in entries:
        device, port = (*map(glob.escape, entry.split(":")), "")[:2]
        patterns[entry] = f"{device}{'*' if by_prefix else ''}:{port or '*'}"
    return Naming(setting, patterns)


def over_ports(route: Route, ports: list[FastPort], naming: Naming | None = None) -> Route:
    """The route with those of `ports` that it takes, and with the entries that match none."""
    lacks: tuple[Lack, ...] = ()
    naming = naming if naming and naming.patterns else None
    if naming is None or naming.is_excluding:
        left = tuple(each for each in ports if naming is None or naming.admits(each))
        # A job that must have a port is let down even by those that no other would want.
        taken = best_ports(left) or (left if route.is_required else ())
        route = route._replace(port_setting=naming.setting if naming else None)
    else:
        taken = tuple(filter(naming.admits, ports))
        # A prefix such as mlx5 does not ask for each port that it matches.
        if any(len(_matching(each, ports)) > 1 for each in naming.patterns.values()):
            taken = best_ports(taken) or tuple(x for x in taken if x.is_up) or taken
        absent = tuple(x for x, each in naming.patterns.items() if not _matching(each, ports))
        lacks = (Lack("device", naming.setting, absent, not taken),) if absent else ()
        route = route._replace(port_setting=naming.setting, is_named=True)
    return route._replace(ports=taken, lacks=lacks, transport="rdma" if taken or lacks else None)


def absent_interfaces(
    job: Job, setting: str, entries: list[str] | None = None, by_prefix: bool = False
) -> tuple[Lack, ...]:
    """A lack if none of the entries is an interface of the node. Subnets are not judged."""
    value = job.settings.get(setting, "")
    names = entries or ([] if value.startswith("^") else entries_of(value))
    present = job.node.interfaces
    if not (names and present and all(map(_INTERFACE.fullmatch, names))):
        return ()
    if any(x.startswith(name) if by_prefix else x == name for name in names for x in present):
        return ()
    return (Lack("interface", setting, tuple(names)),)


def _matching(pattern: str, ports: list[FastPort]) -> list[FastPort]:
    return [each for each in ports if fnmatchcase(each.name, pattern)]
