"""A bad node and a good one, and what maintainers want to know of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.detect.evidence.software import mpi_title
from mpidoctor.detect.evidence.traits import format_limit
from mpidoctor.knowledge.settings import is_noise
from mpidoctor.knowledge.values import format_size, rough_size
from mpidoctor.probe.records.node import Limit, NodeReport
from mpidoctor.probe.records.rdma import Device
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.record.nodesets import expand_nodes, short_name

_ULIMITS = {
    "memlock": "locked memory (ulimit -l)",
    "address_space": "address space (ulimit -v)",
    "data_size": "data size (ulimit -d)",
    "stack_size": "stack size (ulimit -s)",
    "open_files": "open files (ulimit -n)",
    "processes": "processes (ulimit -u)",
}


class Example(NamedTuple):
    # bad, good, or empty where nothing went wrong.
    kind: str
    node: NodeReport
    # A rank's own, where one was watched.
    limits: dict[str, Limit]

    @property
    def title(self) -> str:
        return f"{self.node.name} ({self.kind})" if self.kind else self.node.name


class Row(NamedTuple):
    what: str
    values: list[str]

    @property
    def differs(self) -> bool:
        return len(set(self.values)) > 1


def blamed_nodes(case: Case, diagnosis: Diagnosis) -> dict[str, int]:
    """By short name, with 0 for those of the first finding."""
    ranks = [
        rank for record in case.records for each in record.watches for rank in rank_processes(each)
    ]
    groups = [expand_nodes(finding.nodes or "") for finding in diagnosis.findings]
    groups.append([rank.node for rank in ranks if rank.has_failed])
    ranked = [(short_name(name), place) for place, names in enumerate(groups) for name in names]
    return dict(reversed(ranked))


def example_nodes(case: Case, blamed: dict[str, int]) -> list[Example]:
    nodes = case.reports
    names = {short_name(node.name) for node in nodes}

    def blame(node: NodeReport) -> int | None:
        # A log has the host's name, and a record the scheduler's.
        host = short_name(node.host or "")
        return blamed.get(short_name(node.name), None if host in names else blamed.get(host))

    best_known = sorted(nodes, key=lambda node: (blame(node) or 0, node.stack is None))
    bad = [("bad", node) for node in best_known if blame(node) is not None]
    good = [("good" if bad else "", node) for node in best_known if blame(node) is None]
    return [Example(kind, node, _limits_on(node, case)) for kind, node in bad[:1] + good[:1]]


def _limits_on(node: NodeReport, case: Case) -> dict[str, Limit]:
    watches = (each for record in case.records for each in record.watches if each.name == node.name)
    ranks = sorted(
        (x for each in watches for x in rank_processes(each)), key=lambda x: not x.has_failed
    )
    return {**node.limits, **(ranks[0].process.limits if ranks else {})}


def comparison(examples: list[Example]) -> list[Row]:
    tables = [{what: text for what, text in _described(each) if text} for each in examples]
    subjects = dict.fromkeys(what for table in tables for what in table)
    return [Row(what, [table.get(what, "-") for table in tables]) for what in subjects]


def _described(example: Example) -> Iterator[tuple[str, str | None]]:
    node = example.node
    yield from [("OS", node.distribution), ("kernel", node.kernel), ("container", node.container)]
    if node.rdma:
        yield "OFED", node.rdma.ofed or "none found"
    yield "CPUs", str(node.cpus or "")
    yield "ranks", str(node.local_ranks or "")
    for name in ("MemTotal", "MemAvailable", "SwapTotal", "CommitLimit"):
        yield name, rough_size(node.memory[name]) if name in node.memory else None
    for name, limit in example.limits.items():
        soft, hard = format_limit(name, limit.soft), format_limit(name, limit.hard)
        yield _ULIMITS.get(name, name), soft if soft == hard else f"{soft} (hard: {hard})"
    yield "capabilities", ", ".join(node.capabilities)
    for name, value in node.sysctl.items():
        yield name, "unlimited" if value >= 2**62 else str(value)
    for level in sorted(node.cgroups, key=lambda level: -level.limit):
        show = format_size if level.resource == "memory" else str
        yield f"cgroup {level.resource}", show(level.limit)
    for space in filter(None, (node.shared_memory, node.temporary)):
        sizes = space.size_bytes and (
            rough_size(space.free_bytes or 0),
            rough_size(space.size_bytes),
        )
        yield space.path, space.error or ("{} free of {}".format(*sizes) if sizes else None)
    yield "reading a sibling's memory", node.cma_trial
    if node.rdma:
        yield "RDMA devices", ", ".join(device.name for device in node.rdma.devices) or "none"
        for device in node.rdma.devices:
            yield from ((f"{device.name} {what}", text) for what, text in _of_device(device))
    for what, why in node.unreadable.items():
        yield f"could not read {what}", why


def _of_device(device: Device) -> Iterator[tuple[str, str | None]]:
    yield from [("driver", device.driver), ("firmware", device.firmware), ("access", device.access)]
    for port in device.ports:
        words = (port.state, port.physical_state, port.link_layer, port.rate)
        yield f"port {port.number}", ", ".join(filter(None, words))
    if trial := device.trial:
        yield from ((name, str(value)) for name, value in trial.limits.items())
        failed = [f"{step}: {outcome}" for step, outcome in trial.steps.items() if outcome != "ok"]
        yield "failed verbs calls", ", ".join(failed) or "none"
        yield "test registration", format_size(trial.registered_bytes)


def software_lines(node: NodeReport) -> list[str]:
    stack, lines = node.stack, []
    if stack is None:
        return []
    builds: list[tuple[str, dict[str, str | None]]] = [
        (
            mpi_title(mpi),
            {"device": mpi.device, "PMI": ", ".join(mpi.pmi), "configure": mpi.configure},
        )
        for mpi in filter(None, (stack.mpi, *stack.other_mpis))
    ]
    if ucx := stack.ucx:
        details = {"transports": ", ".join(ucx.transports or []), "configure": ucx.configure}
        builds.append((f"UCX {ucx.version or '?'} ({ucx.path})", details))
    if fabric := stack.libfabric:
        place = f"inside {fabric.path}" if fabric.embedded else fabric.path
        title = f"libfabric {fabric.version or '?'} ({place})"
        builds.append((title, {"providers": ", ".join(fabric.providers or [])}))
    for title, details in builds:
        lines += [title, *(f"  {what}: {text}" for what, text in details.items() if text)]
    if stack.libraries or stack.missing:
        lines.append("Libraries:")
    lines += [f"  {path}" for path in stack.libraries.values()]
    return lines + [f"  {name}: not found" for name in stack.missing]


def setting_lines(node: NodeReport | None, in_logs: dict[str, str]) -> list[str]:
    variables = {**in_logs, **(node.environment if node else {})}
    lines = [f"{k}={v}" for k, v in variables.items() if not is_noise(k) or k == "LOADEDMODULES"]
    for each in node.stack.settings if node and node.stack else []:
        lines.append(f"{each.name}={each.value or ''}    # from {each.source}")
    return lines
