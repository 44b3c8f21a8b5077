"""libfabric's choice, after fabric.c: the first provider that is allowed and finds a device."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable, Sequence

from mpidoctor.detect.evidence.route.model import Job, Lack, Route
from mpidoctor.detect.evidence.route.naming import (
    Naming,
    absent_interfaces,
    device_list,
    entries_of,
    over_ports,
)
from mpidoctor.detect.evidence.route.ports import (
    EFA,
    ETHERNET,
    OMNI_PATH,
    SLINGSHOT,
    TRUE_SCALE,
    VERBS_FABRICS,
    FastPort,
)
from mpidoctor.detect.evidence.route.ucx import ucx_route
from mpidoctor.detect.evidence.software import chosen_providers, provider_setting, release

ORDER = ("efa", "psm2", "opx", "psm", "verbs", "cxi", "psm3", "ucx", "mlx", "mverbs")
IP_PROVIDERS = ("tcp", "sockets", "net", "udp")
_FABRICS = {
    "efa": (EFA,),
    "psm2": (OMNI_PATH,),
    "opx": (OMNI_PATH,),
    "psm": (TRUE_SCALE,),
    "cxi": (SLINGSHOT,),
    **dict.fromkeys(("verbs", "mverbs", "psm3"), VERBS_FABRICS),
}
_FIRST_IN_RELEASE: dict[tuple[int, ...], tuple[str, ...]] = {
    (1, 12, 0): ("psm3",),
    (1, 15, 0): ("efa", "opx"),
    (1, 15, 1): ("efa", "opx"),
}
_SHARED_MEMORY = ("shm", "sm2")
_DEVICE_SETTINGS = {
    "verbs": "FI_VERBS_DEVICE_NAME",
    "efa": "FI_EFA_IFACE",
    "cxi": "FI_CXI_DEVICE_NAME",
}
_PORT_NAME = re.compile(r"mlx|irdma|bnxt_re|hfi|roce|rxe")


def libfabric_route(
    job: Job, order: Sequence[str] = ORDER, takes: Callable[[str], bool] = lambda _: True
) -> Route:
    """The route of an MPI that prefers providers in `order`, and has no use for some."""
    choice = chosen_providers(job.stack, job.settings)
    setting = provider_setting(job.stack, job.settings)
    listed = [x for x in re.findall(r"[^\^,;\s]+", choice) if not x.startswith("ofi_")]
    named = [] if choice.startswith("^") else listed
    last = (*IP_PROVIDERS, *(x for x in _SHARED_MEMORY if x in named))
    every = dict.fromkeys((*_in_release(job, order), *last))
    allowed = [x for x in every if (x in listed) == bool(named) and takes(x)]
    if set(named) - set(every):
        return Route(library="libfabric", provider=named[0], is_required=True)
    is_alone = len(named) == 1
    routes = [_of_provider(job, x, is_alone) for x in allowed if _is_built(job, x) is not False]
    if found := [each for each in routes if each.transport]:
        return _first_of(job, found, named)
    route = Route(library="libfabric", is_certain=True, is_required=True)
    if named and not allowed:
        return route._replace(provider=named[0], lacks=(Lack("refusal", setting, tuple(named)),))
    if not named:
        return route._replace(is_certain=False)
    # A provider may be missing from the list because its ports are down.
    route = next(
        (x for x in (_of_provider(job, name, False) for name in allowed) if x.is_blocked), route
    )
    # Older records list neither Slingshot's devices nor the interfaces.
    if routes and ("cxi" not in allowed or job.node.interfaces):
        route = route._replace(lacks=(Lack("adapter", setting, tuple(allowed)),))
    return route._replace(
        provider=allowed[0], transport="rdma" if routes else None, is_required=True
    )


def unit_naming(job: Job, setting: str) -> Naming | None:
    """For a setting that gives the number of an Omni-Path card."""
    unit = job.settings.get(setting, "")
    return Naming(setting, {unit: f"hfi1_{unit}:*"}) if re.fullmatch(r"\d{1,3}", unit) else None


def _version(job: Job) -> tuple[int, ...]:
    return release(job.stack.libfabric.version if job.stack.libfabric else None)


def _in_release(job: Job, order: Sequence[str]) -> Sequence[str]:
    first = _FIRST_IN_RELEASE.get(_version(job)[:3], ())
    return [*first, *(each for each in order if each not in first)]


def _is_built(job: Job, provider: str) -> bool | None:
    libfabric, paths = job.stack.libfabric, job.stack.fast_paths
    if libfabric and libfabric.providers:
        return libfabric.lists(provider)
    if provider == "psm3":
        return libfabric.has_psm3 if libfabric else None
    return paths.libfabric_has_verbs if paths and provider == "verbs" else None


def _first_of(job: Job, found: list[Route], named: list[str]) -> Route:
    route = found[0]
    if len(named) == 1:
        return route._replace(is_required=True)
    if route.provider in IP_PROVIDERS:
        # psm3 may run over TCP in its place.
        is_sure = all(each.transport == "tcp" for each in found) and not _is_built(job, "psm3")
    else:
        # verbs needs an IP address on the port, which a report does not show.
        is_sure = route.provider != "verbs" and bool(_is_built(job, route.provider or ""))
    own_fabric = next((each for each in found if each.surely_takes_ports), None)
    if own_fabric and route.provider == "verbs" and not route.surely_takes_ports:
        route = own_fabric
    elif rival := next((x for x in found[1:] if x.ports and route.provider == "sockets"), None):
        # The site means the job for these ports, so their faults are still told.
        route = route._replace(ports=rival.ports)
    is_required = bool(named) and all(each.transport != "tcp" for each in found)
    return route._replace(is_certain=route.is_certain and is_sure, is_required=is_required)


def _of_provider(job: Job, provider: str, is_alone: bool) -> Route:
    """Its transport is None if the provider finds no device."""
    route = Route(library="libfabric", provider=provider, is_certain=True, is_required=is_alone)
    if provider in ("mlx", "ucx"):
        below = ucx_route(job)
        return below._replace(library="libfabric", provider=provider)
    if provider in _SHARED_MEMORY:
        return route._replace(transport="shared-memory")
    if provider in IP_PROVIDERS:
        lacks = absent_interfaces(job, f"FI_{provider.upper()}_IFACE", by_prefix=True)
        return route._replace(transport="tcp", lacks=lacks)
    ports = [each for each in job.ports if each.fabric in _FABRICS[provider]]
    if provider == "psm3":
        return _of_psm3(job, route, ports)
    if provider == "verbs" and (interface := job.settings.get("FI_VERBS_IFACE")):
        # IPoIB's interfaces are named ib0 or ibp59s0.
        ports = [x for x in ports if (x.fabric != ETHERNET) == interface.startswith("ib")] or ports
    route = over_ports(route, ports, _naming(job, provider) if ports else None)
    if provider == "verbs" and route.ports and not route.lacks:
        return route._replace(lacks=absent_interfaces(job, "FI_VERBS_IFACE", by_prefix=True))
    return route


def _of_psm3(job: Job, route: Route, ports: list[FastPort]) -> Route:
    """It also runs over TCP, and PSM3_NIC then names an interface."""
    nic, hal = job.settings.get("PSM3_NIC", "any"), job.settings.get("PSM3_HAL", "any")
    if "nic" not in job.settings.get("PSM3_DEVICES", "nic"):
        return route._replace(transport="shared-memory")
    # A unit's number and an extended glob are not followed.
    is_glob = nic.lower() != "any" and re.fullmatch(r"[A-Za-z*][\w*?\[\]-]*", nic)
    found = over_ports(route, ports, Naming("PSM3_NIC", {nic: f"{nic}:*"}) if is_glob else None)
    is_port = bool(_PORT_NAME.match(nic))
    if hal != "sockets" and (found.ports or (found.lacks and (is_port or hal == "verbs"))):
        return found
    is_asked = hal == "sockets" or "psm3" in entries_of(chosen_providers(job.stack, job.settings))
    return route._replace(transport="tcp", is_certain=hal == "sockets") if is_asked else route


def _naming(job: Job, provider: str) -> Naming | None:
    if provider in ("psm2", "opx"):
        return unit_naming(job, "HFI_UNIT" if provider == "psm2" else "FI_OPX_HFI_SELECT")
    setting = _DEVICE_SETTINGS.get(provider, "")
    value = job.settings.get(setting, "all")
    # FI_EFA_IFACE came with release 2.0.
    if value == "all" or (provider == "efa" and (0,) < _version(job) < (2,)):
        return None
    if provider == "cxi":
        return Naming(setting, {each: glob.escape(each) for each in re.findall(r"\w+", value)})
    return device_list(setting, entries_of(value), by_prefix=provider == "verbs")
