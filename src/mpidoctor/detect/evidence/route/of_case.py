"""The routes of every node of a case, worked out once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.choices import settings_of_ranks
from mpidoctor.detect.evidence.route.choose import any_route, job_on, routes_of
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.evidence.route.seen import as_seen
from mpidoctor.detect.evidence.transport import Carriage
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.diagnosis import Transport
from mpidoctor.record.record import Record

_OF_TRIAL: dict[tuple[str, ...], Transport] = {("rdma",): "rdma", ("tcp",): "tcp"}


class Routed(NamedTuple):
    """A node of a check, or of a job that was watched."""

    node: NodeReport
    record: Record
    job: WatchedJob | None
    # MPI's first.
    routes: list[Route]

    @property
    def judged_routes(self) -> list[Route]:
        """What does no harm to one route may harm the other."""
        return [each for each in self.routes if each.ports or each.lacks] or self.routes[:1]


def checked_nodes(record: Record, was_on_rdma: bool) -> Iterator[Routed]:
    """`was_on_rdma` is for a log that shows RDMA, though the check may not have its settings."""
    trial = record.manifest.mpi_trial
    # The ranks tell their transport once the data has passed, whatever becomes of them later.
    is_told = trial is not None and trial.processes == trial.world_size
    seen = _OF_TRIAL.get(tuple(trial.transports)) if trial and is_told else None
    for node in record.nodes:
        job = job_on(node)
        first, *others = routes_of(job)
        if was_on_rdma and not (first.ports or first.lacks):
            first = any_route(job)
        # The trial runs with shared memory off.
        transport = None if first.transport == "shared-memory" else seen
        yield Routed(node, record, None, [as_seen(first, job, transport), *others])


def watched_nodes(ran: WatchedJob, carriage: Carriage) -> Iterator[Routed]:
    # A job that dies as it starts is as quiet as one that uses shared memory.
    is_telling = carriage.is_seen or carriage.transport == "rdma" or not ran.has_failed
    transport = carriage.transport if is_telling else None
    for node in ran.record.nodes:
        yield Routed(node, ran.record, ran, routes_of(job_on(node)))
    for watch in ran.record.watches:
        if watch.report:
            job = job_on(watch.report, settings_of_ranks(watch))
            first, *others = routes_of(job)
            opened = watch.traffic.devices if watch.traffic else []
            # The adapter's traffic may be NCCL's.
            is_of_mpi = transport != "rdma" or first.ports or not others
            first = as_seen(
                first, job, transport if is_of_mpi else None, opened, watch.mapped_files
            )
            if first.transport == "tcp" and not (first.is_seen or first.lacks):
                # Its connections would have shown.
                first = first._replace(transport=None, provider=None, is_certain=False)
            yield Routed(watch.report, ran.record, ran, [first, *others])
