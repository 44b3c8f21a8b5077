"""Open MPI's choice: the PML of the highest priority, and under ob1 the best BTL."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from mpidoctor.detect.evidence.choices import Settings, admits
from mpidoctor.detect.evidence.route.libfabric import libfabric_route, unit_naming
from mpidoctor.detect.evidence.route.model import Job, Lack, Route
from mpidoctor.detect.evidence.route.naming import (
    absent_interfaces,
    device_list,
    entries_of,
    over_ports,
)
from mpidoctor.detect.evidence.route.ports import ETHERNET, OMNI_PATH, TRUE_SCALE, VERBS_FABRICS
from mpidoctor.detect.evidence.route.ucx import ucx_candidates, ucx_route

_PML, _MTL, _BTL = "OMPI_MCA_pml", "OMPI_MCA_mtl", "OMPI_MCA_btl"
_UCX, _PSM2, _PSM, _OFI, _OB1, _UCX_UNLISTED = 51, 40, 30, 25, 20, 19
_EXCLUDED_PROVIDERS = "shm,sockets,tcp,udp,rstream,usnic,net"
_OPTIONAL = ("pml_ucx", "btl_openib", "mtl_ofi", "mtl_psm2", "mtl_psm")
_RARE_BTLS = ("uct", "ofi", "usnic", "ugni")

_Offer = tuple[int, Route]


def openmpi_route(job: Job, version: tuple[int, ...]) -> Route:
    if lack := _absent_component(job, version):
        return Route(lack.names[0], lacks=(lack,), is_certain=True, is_required=True)
    pml = job.settings.get(_PML)
    offers: list[_Offer] = []
    if admits(pml, "ucx") and _has(job, "pml_ucx"):
        offers.append(_of_ucx(job, version))
    is_settled = admits(pml, "ob1") and any(priority == _UCX for priority, _ in offers)
    if admits(pml, "cm") and not is_settled:
        offers += _of_mtls(job)
    if admits(pml, "ob1"):
        offers.append((_OB1, _of_btls(job, version)))
    if not offers:
        return Route()
    priority, route = max(offers, key=lambda offer: offer[0])
    is_alone = sum(each > 0 for each, _ in offers) <= 1
    is_reordered = any(
        name.endswith("_priority") for name in job.settings if name.startswith((_PML, _MTL))
    )
    return route._replace(
        is_certain=route.is_certain and (is_alone or not is_reordered),
        is_required=(route.is_required or not priority) and is_alone,
    )


def ucx_drivers(settings: Settings, version: tuple[int, ...]) -> str:
    """The drivers for which the ucx PML ranks itself above ob1."""
    return _ucx_list(settings, "devices", "mlx*") if _has_ucx_lists(version) else "any"


def is_ucx_driver(driver: str, listed: str) -> bool:
    return listed == "any" or any(fnmatchcase(driver, each) for each in entries_of(listed))


def _has_ucx_lists(version: tuple[int, ...]) -> bool:
    return not version or (version >= (4, 0, 6) and version[:3] != (4, 1, 0))


def _ucx_list(settings: Settings, what: str, default: str) -> str:
    values = (settings.get(f"OMPI_MCA_{each}_ucx_{what}") for each in ("opal_common", "pml"))
    return next(filter(None, values), default)


def _has(job: Job, component: str) -> bool:
    """Older records do not list the components, but their libraries give them away."""
    stack = job.stack
    framework, _, name = component.partition("_")
    is_asked = name in entries_of(job.settings.get(f"OMPI_MCA_{framework}", ""))
    built = stack.fast_paths.openmpi_components if stack.fast_paths else None
    if built is None:
        libraries = {"pml_ucx": stack.ucx, "mtl_ofi": stack.libfabric}
        return is_asked or bool(libraries.get(component, True))
    # A build without plugins keeps its BTLs in libopen-pal, which was not searched.
    may_be_inside = framework == "btl" and any("libibverbs" in each for each in stack.libraries)
    return component in built or (is_asked and may_be_inside)


def _absent_component(job: Job, version: tuple[int, ...]) -> Lack | None:
    """Open MPI stops when a list names a component that it does not find."""
    if any(name.endswith("component_path") for name in job.settings):
        return None
    absent = {each for each in _OPTIONAL if not _has(job, each)}
    absent |= {"btl_openib"} if version >= (5,) else set()
    pml = job.settings.get(_PML)
    # The BTLs are opened whichever PML wins. Without its MTL, cm only steps back.
    for framework in ("pml", "btl") if admits(pml, "ucx", "ob1") else ("pml", "btl", "mtl"):
        value = job.settings.get(f"OMPI_MCA_{framework}", "")
        listed = [] if value.startswith("^") else entries_of(value)
        if names := tuple(f"{framework} {x}" for x in listed if f"{framework}_{x}" in absent):
            return Lack("component", f"OMPI_MCA_{framework}", names)
    return None


def _of_ucx(job: Job, version: tuple[int, ...]) -> _Offer:
    """After opal_common_ucx_support_level."""
    route = ucx_route(job)._replace(component="pml ucx")
    drivers = ucx_drivers(job.settings, version)
    tls = _ucx_list(job.settings, "tls", "rc_verbs") if _has_ucx_lists(version) else "any"
    if route.transport != "rdma":
        is_gpu_node = not job.node.rdma or job.node.rdma.gpus != {}
        if tls == "any" or admits(tls, "tcp" if route.transport == "tcp" else "posix"):
            return _UCX if drivers == "any" else _UCX_UNLISTED, route
        if is_gpu_node:
            return _UCX_UNLISTED, route._replace(is_certain=False)
        return 0, route._replace(lacks=(Lack("refusal", _PML, ("ucx",)),))
    if route.ports:
        if any(is_ucx_driver(each.driver, drivers) for each in route.ports):
            return _UCX, route
        # One listed card is enough for the PML, and UCX then takes the best of all.
        is_listed = any(is_ucx_driver(each.driver, drivers) for each in ucx_candidates(job))
        return _UCX if is_listed else _UCX_UNLISTED, route
    # It finds nothing and steps back. That is a fault where it was meant to carry the job.
    if any(each.is_meant and is_ucx_driver(each.driver, drivers) for each in job.ports):
        return _UCX, route
    names = [name for each in route.lacks if each.kind == "device" for name in each.names]
    is_meant = any(is_ucx_driver(name, drivers) for name in names)
    return _OB1 + 1 if is_meant else 0, route._replace(is_certain=True)


def _of_mtls(job: Job) -> Iterator[_Offer]:
    mtl = job.settings.get(_MTL)
    for priority, name, fabric in ((_PSM2, "psm2", OMNI_PATH), (_PSM, "psm", TRUE_SCALE)):
        if not (admits(mtl, name) and _has(job, f"mtl_{name}")):
            continue
        is_sure = mtl == name or bool(job.stack.fast_paths)
        route = Route(f"mtl {name}", name, is_certain=is_sure, is_required=mtl == name)
        ports = [each for each in job.ports if each.fabric == fabric]
        route = over_ports(route, ports, unit_naming(job, "HFI_UNIT") if ports else None)
        if route.transport:
            yield priority, route
        elif mtl == name:
            yield 0, route._replace(lacks=(Lack("adapter", _MTL, (name,)),))
    if admits(mtl, "ofi") and _has(job, "mtl_ofi"):
        route = libfabric_route(job, takes=lambda name: _takes_provider(job.settings, name))
        is_offered = route.transport and all(x.kind != "adapter" for x in route.lacks)
        yield _OFI if is_offered else 0, route._replace(component="mtl ofi")


def _takes_provider(settings: Settings, provider: str) -> bool:
    def listed(kind: str) -> str | None:
        names = (f"OMPI_MCA_{each}_ofi_provider_{kind}" for each in ("opal_common", "mtl"))
        return next((settings[name] for name in names if name in settings), None)

    if included := listed("include"):
        return provider in (each.partition(";")[0] for each in entries_of(included.lower()))
    excluded = listed("exclude")
    return provider not in entries_of(_EXCLUDED_PROVIDERS if excluded is None else excluded.lower())


def _of_btls(job: Job, version: tuple[int, ...]) -> Route:
    btl = job.settings.get(_BTL, "")
    named = [] if btl.startswith("^") else entries_of(btl)
    has_tcp = admits(btl, "tcp")
    if version < (5,) and admits(btl, "openib") and _has(job, "btl_openib"):
        route = _of_openib(job, version, "openib" in named)._replace(is_required=not has_tcp)
        if route.transport:
            return route
        if "openib" in named and not has_tcp:
            lack = Lack("adapter", _BTL, ("openib",))
            return route._replace(transport="rdma", lacks=(lack,), is_certain=False)
    if rare := [each for each in named if each in _RARE_BTLS]:
        return over_ports(Route(f"btl {rare[0]}"), job.ports)
    if has_tcp:
        lacks = absent_interfaces(job, f"{_BTL}_tcp_if_include")
        return Route("btl tcp", transport="tcp", lacks=lacks, is_certain=True)
    shared = "btl sm" if version >= (5,) else "btl vader"
    return Route(shared, transport="shared-memory", is_certain=True)


def _of_openib(job: Job, version: tuple[int, ...], is_asked: bool) -> Route:
    ports = [each for each in job.ports if each.fabric in VERBS_FABRICS]
    allows_ib = job.settings.get(f"{_BTL}_openib_allow_ib", "0").lower() not in ("0", "false")
    if version >= (4,) and not (allows_ib or is_asked):
        ports = [each for each in ports if each.fabric == ETHERNET and each.is_up]
    include, exclude = f"{_BTL}_openib_if_include", f"{_BTL}_openib_if_exclude"
    setting = include if job.settings.get(include) else exclude
    naming = device_list(setting, entries_of(job.settings.get(setting, "")))
    route = Route("btl openib", "openib", is_certain=is_asked)
    return over_ports(route, ports, naming._replace(is_excluding=setting == exclude))
