"""UCX's choice, after ucp_context.c: the best of what UCX_TLS and UCX_NET_DEVICES leave."""

from __future__ import annotations

import glob
import re

from mpidoctor.detect.evidence.choices import UCX_FAST, admits, lacks_rdma, lacks_shared_memory
from mpidoctor.detect.evidence.route.model import Job, Lack, Route
from mpidoctor.detect.evidence.route.naming import (
    Naming,
    absent_interfaces,
    entries_of,
    over_ports,
)
from mpidoctor.detect.evidence.route.ports import ETHERNET, SLINGSHOT, FastPort
from mpidoctor.detect.evidence.software import release

# Before this release, neither "^" nor a device without its port matches anything.
_LOOSE_NAMES_FROM = (1, 21)
_MLX5_ONLY = re.compile(r"dc|\w+_(?:x|mlx5)")
_RANGE = re.compile(r"\[(\d{1,3})-(\d{1,3})\]")
_LIKE_A_PORT = re.compile(r".*:\d+|\^?mlx\d_\w+")


def ucx_route(job: Job) -> Route:
    tls_setting, device_setting = _setting(job, "TLS"), _setting(job, "NET_DEVICES")
    tls = job.settings.get(tls_setting) or "all"
    naming, interfaces = _naming(job, device_setting)
    is_listed = naming is not None and not naming.is_excluding
    has_tcp = (tls == "all" or admits(tls, "tcp")) and (bool(interfaces) or not is_listed)
    route = Route(library="ucx", is_certain=True, is_required=not has_tcp)
    wants_rdma = not lacks_rdma(tls) and _has_verbs(job)
    if wants_rdma and not (is_listed and naming and not naming.patterns):
        route = over_ports(route, _suited(job, tls), naming)
    if route.ports:
        # An Ethernet card may speak iWARP, which UCX does not.
        is_plain = any(each.is_mellanox or each.fabric != ETHERNET for each in route.ports)
        return route._replace(is_certain=is_plain or route.is_required or route.is_named)
    if has_tcp:
        lacks = absent_interfaces(job, device_setting, interfaces) if interfaces else ()
        spare = tuple(each._replace(is_total=bool(lacks)) for each in route.lacks)
        return route._replace(transport="tcp", lacks=spare + lacks, is_required=False)
    if route.lacks:
        return route
    if wants_rdma:
        # Ranks on one node can still talk.
        lack = Lack("adapter", tls_setting, (tls,))
        return route._replace(transport="rdma", lacks=(lack,), is_certain=lacks_shared_memory(tls))
    if is_listed and naming and admits(tls, "tcp"):
        lack = Lack("interface", device_setting, tuple(naming.patterns))
        return route._replace(transport="tcp", lacks=(lack,), is_certain=False)
    return route._replace(transport="shared-memory" if lacks_rdma(tls) else None)


def ucx_candidates(job: Job) -> list[FastPort]:
    """All the ports that UCX would open, were they sound."""
    naming, _ = _naming(job, _setting(job, "NET_DEVICES"))
    return [x for x in job.ports if x.is_meant and (naming is None or naming.admits(x))]


def _setting(job: Job, name: str) -> str:
    """Open MPI reads a copy of each setting under its own prefix."""
    is_openmpi = job.stack.mpi and job.stack.mpi.product == "openmpi"
    return f"UCX_MPI_{name}" if is_openmpi and f"UCX_MPI_{name}" in job.settings else f"UCX_{name}"


def _has_verbs(job: Job) -> bool:
    built = job.stack.ucx.transports if job.stack.ucx else None
    if built:
        return any(map(UCX_FAST.fullmatch, built))
    return not job.stack.fast_paths or job.stack.fast_paths.ucx_has_verbs is not False


def _suited(job: Job, tls: str) -> list[FastPort]:
    ports = [each for each in job.ports if each.fabric != SLINGSHOT]
    named = [] if tls.startswith("^") else list(filter(UCX_FAST.fullmatch, entries_of(tls)))
    if named and all(map(_MLX5_ONLY.fullmatch, named)):
        return [each for each in ports if each.driver.startswith("mlx5")]
    return ports


def _naming(job: Job, setting: str) -> tuple[Naming | None, list[str]]:
    """The entries that stand for ports, and those that stand for interfaces."""
    value = job.settings.get(setting, "")
    version = release(job.stack.ucx.version if job.stack.ucx else None)
    is_loose = not version or version >= _LOOSE_NAMES_FROM
    is_excluding = is_loose and value.startswith("^")
    entries = [x for each in entries_of(value[1:] if is_excluding else value) for x in _range(each)]
    if not entries or "all" in entries:
        return None, []
    devices = {each.device for each in job.ports}
    patterns = {
        each: glob.escape(each) + (":*" if is_loose and ":" not in each else "")
        for each in entries
        if each.lstrip("^") in devices or _LIKE_A_PORT.fullmatch(each)
    }
    interfaces = [] if is_excluding else [each for each in entries if each not in patterns]
    return Naming(setting, patterns, is_excluding), interfaces


def _range(entry: str) -> list[str]:
    """The names that mlx5_[0-2]:1 stands for."""
    found = _RANGE.search(entry)
    if not found:
        return [entry]
    return [_RANGE.sub(str(x), entry, count=1) for x in range(int(found[1]), int(found[2]) + 1)]
