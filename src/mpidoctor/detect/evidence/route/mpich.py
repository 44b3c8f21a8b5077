"""The choice of MPICH and its relatives: MVAPICH, Intel MPI and Cray MPICH."""

from __future__ import annotations

import re

from mpidoctor.detect.evidence.choices import choosing_tcp
from mpidoctor.detect.evidence.route.libfabric import libfabric_route, unit_naming
from mpidoctor.detect.evidence.route.model import Job, Lack, Route
from mpidoctor.detect.evidence.route.naming import device_list, over_ports
from mpidoctor.detect.evidence.route.ports import (
    ETHERNET,
    INFINIBAND,
    OMNI_PATH,
    TRUE_SCALE,
    best_ports,
)
from mpidoctor.detect.evidence.route.ucx import ucx_route
from mpidoctor.detect.evidence.software import network_in_use, release
from mpidoctor.probe.records.stack import Mpi

# MPICH scores the providers, and verbs and tcp lack the point for atomics (init_provider.c).
_MPICH_ORDER = ("efa", "psm2", "opx", "psm", "cxi", "psm3", "mverbs", "sockets", "verbs", "ucx")
_CRAY_ORDER = ("cxi", "verbs")
# Intel MPI's source is closed, so what it takes unasked is never certain.
_INTEL_ORDER = ("efa", "psm2", "opx", "cxi", "mlx", "psm3", "verbs", "ucx")
_PLAIN_DEVICES = ("ch3:sock", "ch3:nemesis", "ch3:nemesis:tcp")


def mpich_route(job: Job, mpi: Mpi) -> Route:
    device, network = mpi.device or "", network_in_use(job.stack, job.settings)
    if mpi.product == "intelmpi":
        return _of_intel(job, mpi)
    if mpi.product == "craympich" and not network:
        network = "ucx" if job.stack.ucx and not job.stack.libfabric else "libfabric"
    if network == "ucx":
        return ucx_route(job)._replace(component="ch4:ucx")
    if network == "libfabric":
        return _of_ofi(job, mpi)._replace(component="ch4:ofi")
    if network == "mrail":
        return _of_mrail(job, mpi)
    if device.startswith("ch3:psm"):
        ports = [each for each in job.ports if each.fabric in (OMNI_PATH, TRUE_SCALE)]
        route = Route("ch3:psm", "psm2", is_certain=True, is_required=True)
        return over_ports(route, ports, unit_naming(job, "HFI_UNIT"))
    # The name of the device need not show its modules, but the libraries do.
    has_more = job.stack.libfabric or any("libibverbs" in name for name in job.stack.libraries)
    if device in _PLAIN_DEVICES and not has_more:
        return Route(device, transport="tcp", is_certain=True)
    return Route()


def _of_ofi(job: Job, mpi: Mpi) -> Route:
    if built_for := re.search(r"ofi:(\w+)", mpi.device or ""):
        route = libfabric_route(job, takes=lambda name: name == built_for[1])
        return route._replace(
            is_required=True, lacks=tuple(x for x in route.lacks if x.kind != "refusal")
        )
    if mpi.product == "craympich":
        return libfabric_route(job, _CRAY_ORDER)
    is_mvapich = mpi.product == "mvapich"
    return libfabric_route(job, _MPICH_ORDER, lambda name: is_mvapich or name != "mverbs")


def _of_intel(job: Job, mpi: Mpi) -> Route:
    if job.settings.get("I_MPI_FABRICS") == "shm":
        return Route("shm", transport="shared-memory", is_certain=True)
    if (0,) < release(mpi.version) < (2019,):
        is_tcp = any(name.startswith("I_MPI_") for name in choosing_tcp(job.settings, ()))
        return Route("tcp", transport="tcp", is_certain=True) if is_tcp else Route()
    is_asked = bool(job.settings.get("I_MPI_OFI_PROVIDER") or job.settings.get("FI_PROVIDER"))
    has_mellanox = any(each.is_mellanox for each in best_ports(job.ports))
    route = libfabric_route(job, _INTEL_ORDER, lambda x: x != "mlx" or is_asked or has_mellanox)
    return route._replace(component="ofi", is_certain=route.is_certain and is_asked)


def _of_mrail(job: Job, mpi: Mpi) -> Route:
    setting = "MV2_IBA_HCA" if release(mpi.version) < (3,) else "MVP_IBA_HCA"
    naming = device_list(setting, re.findall(r"[A-Za-z][^:,\s]*", job.settings.get(setting, "")))
    ports = [each for each in job.ports if each.fabric in (INFINIBAND, ETHERNET)]
    route = over_ports(
        Route("ch3:mrail", "mrail", is_certain=True, is_required=True), ports, naming
    )
    if route.transport:
        return route
    # A job on one node never opens the adapter.
    return route._replace(
        lacks=(Lack("adapter", "", ("ch3:mrail",)),), is_certain=False, is_required=False
    )
