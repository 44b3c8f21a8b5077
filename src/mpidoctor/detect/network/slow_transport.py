"""Whether a job, or the trial of `check --mpi`, used TCP unasked beside a fast network."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.choices import (
    admits,
    choosing_tcp,
    is_shared_memory_off,
    settings_of_ranks,
)
from mpidoctor.detect.evidence.fabrics import cxi_devices
from mpidoctor.detect.evidence.fast_network import (
    Purpose,
    best_purpose,
    devices_with_purpose,
    is_up,
)
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.software import settings_in_effect
from mpidoctor.detect.evidence.transport import Carriage, runs_mpi
from mpidoctor.detect.network.fallback_reasons import RankView, excluding_mtl, reasons_on
from mpidoctor.detect.network.slingshot_jobs import reason_for_tcp
from mpidoctor.detect.signal import Grade, Phrase, Signal, phrase, signal
from mpidoctor.logs.commands import read_settings
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Device
from mpidoctor.probe.resources import MEMLOCK
from mpidoctor.record import shell
from mpidoctor.record.record import Record
from mpidoctor.record.watch import Watch

CAUSE = "slow-transport"
# Open MPI's --tune and -am name files that the probe does not read.
_UNREAD_FILES = ("OMPI_MCA_mca_base_envar_file_prefix", "OMPI_MCA_mca_base_param_file_prefix")


class _Node(NamedTuple):
    view: RankView
    # Those of the job's fast network, up or down.
    devices: list[Device]


def detect_slow_transport(parsed: ParsedCase) -> Iterator[Signal]:
    for job, carriage in zip(parsed.jobs, parsed.carriages):
        watches = job.record.watches
        if carriage.transport != "tcp" or not runs_mpi(watches):
            continue
        views = [_view_of_watch(each, each.report) for each in watches if each.report]
        is_one_node = len({watch.name for watch in watches}) == 1
        # With shared memory on, TCP within a node is the program's own, or no matter of networks.
        if is_one_node and any(is_shared_memory_off(x.node, x.settings) is False for x in views):
            continue
        used = phrase("job-used-tcp", sent_bytes=carriage.tcp_bytes or None)
        yield from _judged(job.record, views, carriage, used)
    for record in parsed.checks:
        trial = record.manifest.mpi_trial
        if trial and "tcp" in trial.transports:
            views = [_view(node, settings_in_effect(node), {}) for node in record.nodes]
            yield from _judged(record, views, Carriage("tcp", True), phrase("trial-used-tcp"))


def _view_of_watch(watch: Watch, node: NodeReport) -> RankView:
    view = _view(node, settings_of_ranks(watch), watch.rank_settings)
    limits = (each.limits.get(MEMLOCK.name) for each in watch.processes.values() if each.is_mpi)
    return view._replace(memlock=next(filter(None, limits), view.memlock))


def _view(node: NodeReport, settings: dict[str, str], added: dict[str, str]) -> RankView:
    own = {**node.environment, **added}
    for setting in node.stack.settings if node.stack else ():
        if setting.source == "the env command":
            own[setting.name] = setting.value or ""
        elif setting.beats_environment:
            own.pop(setting.name, None)
    memlock = (node.inside and node.inside.memlock) or node.limits.get(MEMLOCK.name)
    return RankView(node, settings, own, memlock)


def _judged(
    record: Record, views: list[RankView], carriage: Carriage, used: Phrase
) -> Iterator[Signal]:
    purpose = max((best_purpose(x.node, x.settings) for x in views), default=Purpose.NONE)
    if purpose < Purpose.CONFIGURED and views and all(cxi_devices(x.node) for x in views):
        yield from _beside_slingshot(record, views, carriage, used)
        return
    if purpose is Purpose.NONE:
        return
    nodes = [_Node(x, devices_with_purpose(x.node, x.settings, purpose)) for x in views]
    submission = record.manifest.submission
    typed = read_settings(shell.join(submission.command))
    if any(_has_asked(node, typed) for node in nodes):
        return
    names = tuple(sorted({x.name for node in nodes for x in node.devices if is_up(x)})[:2])
    if purpose is Purpose.PERHAPS:
        yield signal(Grade.SUPPORTS, CAUSE, "tcp-beside-ethernet", used=used, devices=names)
        return
    if lacking := [node.view.node.name for node in nodes if not node.devices]:
        yield signal(Grade.SUPPORTS, CAUSE, "tcp-on-mixed-nodes", used=used).on(*lacking)
        return
    reasons = [
        (node.view.node.name, reason)
        # A node whose port is down explains the whole job, so it comes first.
        for node in sorted(nodes, key=lambda node: any(map(is_up, node.devices)))
        for reason in reasons_on(node.view, node.devices, submission)
    ]
    fact = phrase("tcp-beside-fast-network", used=used, devices=names)
    if reasons:
        is_proven = carriage.is_seen and purpose is Purpose.CERTAIN
        grade = Grade.PROOF if is_proven else Grade.STRONG
        for name, reason in reasons:
            if reason == reasons[0][1]:
                yield signal(grade, CAUSE, "tcp-because", fact=fact, reason=reason).on(name)
            else:
                yield signal(grade, CAUSE, "tcp-also-because", reason=reason).on(name)
    elif not carriage.has_rdma_too:
        # The program may have chosen TCP itself, where we cannot see it.
        everywhere = (node.view.node.name for node in nodes)
        yield signal(Grade.STRONG, CAUSE, "tcp-unexplained", fact=fact).on(*everywhere)


def _beside_slingshot(
    record: Record, views: list[RankView], carriage: Carriage, used: Phrase
) -> Iterator[Signal]:
    typed = read_settings(shell.join(record.manifest.submission.command))
    is_mtl_off = any(
        not admits({**typed, **x.own_settings}.get("OMPI_MCA_mtl"), "ofi") for x in views
    )
    if not carriage.is_seen or is_mtl_off or any(_has_asked(_Node(x, []), typed) for x in views):
        return
    names = tuple(device.name for device in cxi_devices(views[0].node)[:2])
    reasons = {x.node.name: reason for x in views if (reason := reason_for_tcp(x.node, x.settings))}
    fact = phrase("tcp-beside-slingshot", used=used, devices=names)
    for name, reason in reasons.items():
        yield signal(Grade.PROOF, CAUSE, "tcp-because", fact=fact, reason=reason).on(name)
    if not (reasons or carriage.has_rdma_too):
        found = signal(Grade.STRONG, CAUSE, "tcp-unexplained", fact=fact)
        yield found.on(*(view.node.name for view in views))


def _has_asked(node: _Node, typed: dict[str, str]) -> bool:
    """Whether the command line or the environment chose TCP, or shut out the fast transports."""
    own, stack = {**typed, **node.view.own_settings}, node.view.node.stack
    if choosing_tcp(own, [x.name for x in node.devices]) or excluding_mtl(own, node.devices):
        return True
    if any(name in own for name in _UNREAD_FILES):
        return True
    pml, btl = own.get("OMPI_MCA_pml", ""), own.get("OMPI_MCA_btl", "")
    built = stack.fast_paths.openmpi_components if stack and stack.fast_paths else None
    is_openib_alone = built is not None and "btl_openib" in built and "pml_ucx" not in built
    return not admits(pml, "ucx") or (is_openib_alone and not admits(btl, "openib"))
