"""A node's routes: that of its MPI, and that of NCCL where the job has it."""

from __future__ import annotations

from mpidoctor.detect.evidence.choices import Settings, choosing_tcp
from mpidoctor.detect.evidence.route.model import Job, Route
from mpidoctor.detect.evidence.route.mpich import mpich_route
from mpidoctor.detect.evidence.route.naming import over_ports
from mpidoctor.detect.evidence.route.nccl import nccl_route
from mpidoctor.detect.evidence.route.openmpi import openmpi_route
from mpidoctor.detect.evidence.route.ports import ports_of
from mpidoctor.detect.evidence.route.ucx import ucx_route
from mpidoctor.detect.evidence.software import release, settings_in_effect
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Rdma
from mpidoctor.probe.records.stack import Stack


def job_on(node: NodeReport, settings: Settings | None = None) -> Job:
    settings = settings_in_effect(node) if settings is None else settings
    return Job(node, node.stack or Stack(), settings, ports_of(node.rdma or Rdma(), settings))


def routes_of(job: Job) -> list[Route]:
    """MPI's route first. Where the job is not known, it is that of any job."""
    route = mpi_route(job)
    is_stand_in = job.stack.origin not in ("program", "rank", "launcher")
    if route.component is None or (is_stand_in and not _holds_for_any_job(route, job)):
        route = any_route(job)
    routes = [route, *filter(None, [nccl_route(job)])]
    return [_as_far_as_read(each, job) for each in routes]


def mpi_route(job: Job) -> Route:
    """The route of the MPI that was found, whether or not it is the job's."""
    mpi = job.stack.mpi
    if not (mpi and mpi.product):
        return Route()
    if mpi.product == "openmpi":
        return openmpi_route(job, release(mpi.version))
    return mpich_route(job, mpi)


def any_route(job: Job) -> Route:
    """The node's best network, or the ports that UCX is told to take."""
    route = ucx_route(job)
    if not route.is_named:
        route = over_ports(Route(), job.ports)
    return route._replace(library=None, is_certain=False, is_required=False, settings=job.settings)


def _holds_for_any_job(route: Route, job: Job) -> bool:
    """The MPI on PATH may be a distribution's, whose files keep it from the fast network."""
    devices = [each.device for each in job.ports]
    return bool(route.ports or route.lacks or choosing_tcp(job.node.environment, devices))


def _as_far_as_read(route: Route, job: Job) -> Route:
    route = route._replace(origin=job.stack.origin, settings=job.settings)
    if job.node.rdma and "/sys/class/infiniband" not in job.node.unreadable:
        return route
    lacks = tuple(each for each in route.lacks if each.kind in ("component", "interface"))
    return route._replace(lacks=lacks, is_certain=route.is_certain and bool(lacks))
