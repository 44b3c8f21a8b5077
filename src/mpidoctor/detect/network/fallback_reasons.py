"""Why a node's ranks did not take its fast network. Each reason's sentence carries its cure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.choices import admits, choosing_tcp
from mpidoctor.detect.evidence.devices import steps_of
from mpidoctor.detect.evidence.fast_network import is_up, provider_of
from mpidoctor.detect.evidence.route.openmpi import is_ucx_driver, ucx_drivers
from mpidoctor.detect.evidence.software import mpi_title, network_in_use, release
from mpidoctor.detect.limits.memlock import START_BYTES
from mpidoctor.detect.limits.origins import origin_of
from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.probe.records.node import UNLIMITED, Limit, NodeReport
from mpidoctor.probe.records.rdma import Device
from mpidoctor.probe.records.stack import FastPaths, Mpi, Stack
from mpidoctor.probe.resources import MEMLOCK
from mpidoctor.record.submission import Submission

# The MTLs through which Open MPI reaches the networks that UCX is not for, best first.
_MTLS = {"efa": ("ofi",), "hfi1verbs": ("psm2", "ofi"), "ipathverbs": ("psm",)}
_MTL_LIBRARIES = {"ofi": "libfabric", "psm2": "PSM2", "psm": "PSM"}
_UCX_SENTENCES = {"UCX_TLS": "slow-file-ucx-tls", "UCX_NET_DEVICES": "slow-file-ucx-devices"}


class RankView(NamedTuple):
    """A node as its ranks had it."""

    node: NodeReport
    # All that are in effect, and those of them that are not from a file.
    settings: dict[str, str]
    own_settings: dict[str, str]
    memlock: Limit | None


def reasons_on(view: RankView, devices: list[Device], submission: Submission) -> Iterator[Phrase]:
    """All that stands in the way, from the hardware up."""
    if not any(map(is_up, devices)):
        yield from (_port_down(device) for device in devices[:1])
        return
    devices = list(filter(is_up, devices))
    stack = view.node.stack or Stack()
    yield from _of_access(view.node, devices)
    yield from _of_verbs_library(view.node, devices)
    if stack.mpi and stack.mpi.product == "openmpi":
        yield from _of_openmpi(view, stack, stack.mpi, devices)
    elif stack.mpi:
        yield from _of_mpich(view, stack, stack.mpi, devices)
    # Last, since under a low limit UCX hangs rather than falls back.
    yield from _of_memlock(view, submission)


def excluding_mtl(settings: dict[str, str], devices: list[Device]) -> list[str]:
    """The settings that keep Open MPI from a network that it reaches only through an MTL."""
    mtls = _mtls_for(devices)
    wanted = {"OMPI_MCA_pml": ("cm",), "OMPI_MCA_mtl": mtls} if mtls else {}
    return [name for name, names in wanted.items() if not admits(settings.get(name), *names)]


def _mtls_for(devices: list[Device]) -> tuple[str, ...]:
    return next((_MTLS[name] for x in devices if (name := provider_of(x) or "") in _MTLS), ())


def _port_down(device: Device) -> Phrase:
    ports = tuple(
        phrase("port", device=device.name, port=x.number, state=x.state, is_init=x.state == "INIT")
        for x in device.ports
    )
    return phrase("slow-port-down", ports=ports)


def _of_access(node: NodeReport, devices: list[Device]) -> Iterator[Phrase]:
    first, inside = devices[0], node.inside
    if inside and inside.hidden_devices and not inside.usable_devices:
        yield phrase("slow-device-hidden", device=first.name)
    elif any(device.access == "ok" for device in devices):
        return
    elif not first.uverbs:
        yield phrase("slow-no-uverbs", device=first.name)
    elif node.container and first.access in ("ENOENT", "EPERM"):
        yield phrase("slow-device-hidden", device=first.name)
    else:
        yield phrase("slow-device-denied", device=first.name, file=first.uverbs, errno=first.access)


def _of_verbs_library(node: NodeReport, devices: list[Device]) -> Iterator[Phrase]:
    paths = (node.stack and node.stack.fast_paths) or FastPaths()

    def lacks_provider(device: Device) -> bool:
        name = provider_of(device)
        if paths.verbs_providers is None or name is None:
            return steps_of(device).get("find") == "ENODEV"
        # RDMAV_DRIVERS, or the library path, can bring one from elsewhere.
        is_mapped = any(f"/lib{name}-rdmav" in path for path in node.mapped_libraries)
        return name not in paths.verbs_providers and not is_mapped

    if paths.lacks_libibverbs:
        yield phrase("slow-no-libibverbs")
    elif all(map(lacks_provider, devices)):
        yield phrase("slow-no-verbs-provider", device=devices[0].name)


def _of_memlock(view: RankView, submission: Submission) -> Iterator[Phrase]:
    limit = view.memlock
    if limit is None or limit.soft == UNLIMITED or "ipc_lock" in view.node.capabilities:
        return
    if limit.soft >= START_BYTES:
        return
    low = phrase("slow-memlock", limit_bytes=limit.soft, needed_bytes=START_BYTES)
    if limit.hard == UNLIMITED or limit.hard >= START_BYTES:
        yield phrase("slow-memlock-soft", low=low)
    else:
        origin = origin_of(MEMLOCK, view.node, submission, limit)
        yield phrase("slow-memlock-hard", low=low, origin=origin, need=phrase("slow-memlock-need"))


def _of_openmpi(view: RankView, stack: Stack, mpi: Mpi, devices: list[Device]) -> Iterator[Phrase]:
    built = stack.fast_paths.openmpi_components if stack.fast_paths else None
    settings = view.settings

    def has(component: str) -> bool:
        return built is None or component in built

    if mtls := _mtls_for(devices):
        mtl = next((name for name in mtls if has(f"mtl_{name}")), None)
        if mtl is None:
            yield _built_without(mpi, *(_MTL_LIBRARIES[name] for name in mtls))
        elif excluding := excluding_mtl(settings, devices):
            yield from _from_file(view, excluding[0], "slow-file-mtl", mtl=mtl)
    elif not has("pml_ucx"):
        if has("btl_openib") and not admits(settings.get("OMPI_MCA_btl"), "openib"):
            yield from _from_file(view, "OMPI_MCA_btl", "slow-file-btl")
        elif has("mtl_ofi") and not admits(settings.get("OMPI_MCA_mtl"), "ofi"):
            yield from _from_file(view, "OMPI_MCA_mtl", "slow-file-mtl", mtl="ofi")
        elif not has("btl_openib"):
            yield _built_without(mpi, "UCX")
    else:
        yield from _of_ucx(view, stack, devices)
        if not admits(settings.get("OMPI_MCA_pml"), "ucx"):
            yield from _from_file(view, "OMPI_MCA_pml", "slow-file-pml")
        elif built and admits(settings.get("OMPI_MCA_pml"), "ob1"):
            yield from _of_ucx_lists(settings, release(mpi.version), devices)


def _of_ucx_lists(
    settings: dict[str, str], version: tuple[int, ...], devices: list[Device]
) -> Iterator[Phrase]:
    """The ucx PML ranks itself below ob1 unless a device's driver is on its list."""
    listed = ucx_drivers(settings, version)
    if not any(is_ucx_driver(device.driver or "", listed) for device in devices):
        yield phrase("slow-ucx-withdrew", listed=listed, device=devices[0].name)


def _of_mpich(view: RankView, stack: Stack, mpi: Mpi, devices: list[Device]) -> Iterator[Phrase]:
    network, paths = network_in_use(stack, view.settings), stack.fast_paths or FastPaths()
    # EFA and Omni-Path have providers of their own.
    lacks_verbs = paths.libfabric_has_verbs is False and not _mtls_for(devices)
    if mpi.product == "mpich" and mpi.device in ("ch3:sock", "ch3:nemesis", "ch3:nemesis:tcp"):
        # The name of the device need not show its modules, but the libraries do.
        if not (stack.libfabric or any("libibverbs" in name for name in stack.libraries)):
            yield _built_without(mpi, "UCX", "libfabric")
    elif network == "ucx":
        yield from _of_ucx(view, stack, devices)
    elif network == "libfabric" and stack.libfabric and lacks_verbs:
        has_ucx = "ucx" in (mpi.device or "") and paths.ucx_has_verbs
        key = "slow-libfabric-beside-ucx" if has_ucx else "slow-libfabric-without-verbs"
        yield phrase(key, library=stack.libfabric.path)


def _of_ucx(view: RankView, stack: Stack, devices: list[Device]) -> Iterator[Phrase]:
    if stack.ucx and stack.fast_paths and stack.fast_paths.ucx_has_verbs is False:
        yield phrase("slow-ucx-without-verbs", library=stack.ucx.path)
    for name in choosing_tcp(view.settings, [device.name for device in devices]):
        if name in _UCX_SENTENCES:
            yield from _from_file(view, name, _UCX_SENTENCES[name])


def _built_without(mpi: Mpi, *lacking: str) -> Phrase:
    return phrase("slow-built-without", mpi=mpi_title(mpi), lacking=lacking)


def _from_file(view: RankView, name: str, key: str, **values: str | None) -> Iterator[Phrase]:
    every = view.node.stack.settings if view.node.stack else []
    value = view.settings.get(name)
    setting = next((x for x in reversed(every) if (x.name, x.value) == (name, value)), None)
    if setting and name not in view.own_settings:
        line = phrase(
            "slow-file-line", file=setting.source, name=name.removeprefix("OMPI_MCA_"), value=value
        )
        yield phrase(
            "slow-file-override" if setting.beats_environment else key, line=line, **values
        )
