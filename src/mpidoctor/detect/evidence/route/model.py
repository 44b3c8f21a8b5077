"""A route, and what it is chosen from."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.detect.evidence.choices import Settings
from mpidoctor.detect.evidence.fast_network import Purpose
from mpidoctor.detect.evidence.route.ports import FastPort
from mpidoctor.detect.signal import Grade
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Device
from mpidoctor.probe.records.stack import Stack
from mpidoctor.record.diagnosis import Transport


class Job(NamedTuple):
    """What a rank's libraries choose from."""

    node: NodeReport
    stack: Stack
    settings: Settings
    ports: list[FastPort]


class Lack(NamedTuple):
    """Something that a setting asks for, and that is not there."""

    # device, interface, component, adapter (none suits it) or refusal (Open MPI declines it).
    kind: str
    setting: str
    names: tuple[str, ...]
    # Nothing that the setting names is left.
    is_total: bool = True


class Route(NamedTuple):
    """How a job's messages leave a node."""

    # Such as "pml ucx", "mtl ofi", "btl tcp" or "ch4:ofi". None if the job is not known.
    component: str | None = None
    # ucx, libfabric, openib, psm2, psm, mrail or nccl.
    library: str | None = None
    # Of libfabric.
    provider: str | None = None
    transport: Transport | None = None
    # The ports that it takes, or would take if they worked. Only their faults are the job's.
    ports: tuple[FastPort, ...] = ()
    # The setting that lists or excludes ports, and whether it lists them.
    port_setting: str | None = None
    is_named: bool = False
    lacks: tuple[Lack, ...] = ()
    # The libraries' rules leave no doubt about the choice.
    is_certain: bool = False
    # It has nothing to fall back on.
    is_required: bool = False
    # Whose MPI it is about, as Stack.origin.
    origin: str | None = None
    # `transport` was measured.
    is_seen: bool = False
    # The ranks had the plugin of `component` loaded, and none of its rivals.
    is_loaded: bool = False
    settings: Settings = {}

    @property
    def is_of_known_job(self) -> bool:
        return self.component is not None and self.origin in ("program", "rank", "launcher")

    @property
    def is_blocked(self) -> bool:
        """Whether the job cannot take it."""
        is_closed = bool(self.ports) and not any(x.is_up and x.is_open for x in self.ports)
        return is_closed or any(each.is_total for each in self.lacks)

    @property
    def surely_takes_ports(self) -> bool:
        """Whichever component wins, a job takes a network that is there for nothing else."""
        is_fabric = any(each.purpose >= Purpose.CONFIGURED for each in self.ports)
        return is_fabric or self.is_named or (self.is_certain and self.is_of_known_job)

    @property
    def uses_verbs(self) -> bool:
        """Omni-Path's own libraries go past libibverbs."""
        return not {self.library, self.provider} & {"psm", "psm2", "opx"}

    def weigh(self, grade: Grade) -> Grade:
        """The grade of a fault of its ports: lower, if the job may well leave them alone."""
        if not grade.raises:
            return grade
        if self.surely_takes_ports:
            return Grade.STRONG if self.provider == "sockets" else grade
        # Every common MPI takes such a card when it finds one.
        is_usual = any(each.is_mellanox and each.may_be_fabric for each in self.ports)
        return Grade.STRONG if is_usual else Grade.SUPPORTS

    def devices(self, node: NodeReport) -> list[Device]:
        """The verbs devices of its ports."""
        names = {each.device for each in self.ports}
        return [each for each in (node.rdma.devices if node.rdma else []) if each.name in names]
