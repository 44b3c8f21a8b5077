"""What every form of the report tells, as plain text."""

from __future__ import annotations

import shlex
from typing import NamedTuple

from mpidoctor.diagnose.checks.traits import traits_of
from mpidoctor.diagnose.differences import is_noise
from mpidoctor.record.bundle import Bundle
from mpidoctor.record.diagnosis import Diagnosis, Evidence
from mpidoctor.record.fix import FixResult
from mpidoctor.record.node import UNLIMITED, NodeReport
from mpidoctor.record.nodesets import expand_nodes

_CONTEXT_LINES = 4
_MAX_EXCERPTS = 8
_LONGEST_LINE = 400
_CHECK = "mpidoctor check --out nodes -- LAUNCHER ARGS PROGRAM"


class Excerpt(NamedTuple):
    source: str
    # Number, text, and whether it is evidence itself.
    lines: list[tuple[int, str, bool]]


class Contents:
    def __init__(self, bundle: Bundle, diagnosis: Diagnosis) -> None:
        self.bundle, self.diagnosis = bundle, diagnosis
        self.nodes = [node for record in bundle.records for node in record.reports]
        manifests = [record.manifest for record in bundle.records]
        commands = [each.submission.command for each in manifests if each.verb != "check"]
        self.command = shlex.join(next(filter(None, commands), []))
        self.fix: FixResult | None = next((each.fix for each in manifests if each.fix), None)

    def lead(self) -> list[str]:
        """At most ten lines that can stand alone as a reply."""
        diagnosis, fix = self.diagnosis, self.fix
        lines = ["No memory or transport problem was found."]
        for first in diagnosis.findings[:1]:
            lines = [f"Cause ({first.confidence}): {first.title} [{first.cause}]", first.summary]
            lines += [f"Nodes: {first.nodes}"] if first.nodes else []
            lines += [f"Error: {each.text}" for each in first.evidence if each.line][:1]
            if others := [each.cause for each in diagnosis.findings[1:]]:
                lines.append(f"Also in question: {', '.join(others)}")
            if fix and fix.command:
                lines.append(f"Cured by: {', '.join(fix.changes)}")
            elif first.confidence == "possible":
                lines.append(f"To decide: {first.next_checks[0]}")
            else:
                lines += [f"Remedy ({each.who}): {each.text}" for each in first.remedies[:1]]
        if not diagnosis.findings:
            lines += [note.text for note in diagnosis.notes[:3]]
        if diagnosis.ruled_out:
            lines.append(f"Ruled out: {', '.join(each.cause for each in diagnosis.ruled_out)}")
        if diagnosis.stack:
            lines.append("Versions: " + ", ".join(f"{k} {v}" for k, v in diagnosis.stack.items()))
        lines += [f"Command: {self.command}"] if self.command else []
        return [" ".join(line.split())[:_LONGEST_LINE] for line in lines]

    def excerpts(self) -> list[Excerpt]:
        cited: list[Evidence] = [e for each in self.diagnosis.findings for e in each.evidence]
        cited += [e for note in self.diagnosis.notes for e in note.evidence]
        places = list(dict.fromkeys((e.source, e.line) for e in cited if e.source and e.line))
        excerpts = []
        for source, text in self.bundle.logs.items():
            marked = {line for name, line in places[:_MAX_EXCERPTS] if name == source}
            shown = {
                line + step
                for line in marked
                for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
            }
            numbered = enumerate(text.removesuffix("\n").split("\n"), 1) if shown else iter(())
            lines = [
                (n, row[:_LONGEST_LINE].rstrip(), n in marked) for n, row in numbered if n in shown
            ]
            excerpts += [Excerpt(source, lines)] if lines else []
        return excerpts

    def example_nodes(self) -> list[tuple[str, NodeReport]]:
        """A bad node and a good one, as far as there are such."""
        blamed = {
            name for each in self.diagnosis.findings for name in expand_nodes(each.nodes or "")
        }
        best_known = sorted(self.nodes, key=lambda node: node.stack is None)
        bad = [("a bad node", node) for node in best_known if node.name in blamed]
        good = [
            ("a good node" if bad else "a node", node)
            for node in best_known
            if node.name not in blamed
        ]
        return bad[:1] + good[:1]

    def missing(self) -> list[tuple[str, str]]:
        """What maintainers ask for and the evidence lacks, each with the command that gets it."""
        stack = next((node.stack for node in self.nodes if node.stack), None)
        known = self.diagnosis.stack.keys()
        is_mpich = bool({"mpich", "mvapich", "intelmpi", "craympich"} & known)
        has_build = bool(stack and stack.mpi and stack.mpi.configure)
        has_devices = any(d.trial for node in self.nodes if node.rdma for d in node.rdma.devices)
        has_no_rdma = any(node.rdma and not node.rdma.devices for node in self.nodes)
        wanted = [
            (not self.nodes, "OS, kernel, OFED and limits on the compute nodes", _CHECK),
            (not self.command, "The exact command, and the ranks' use", "mpidoctor run -- COMMAND"),
            (not self.bundle.logs, "The job's output", "mpidoctor report LOG RECORD"),
            (not has_build and not is_mpich, "Open MPI's build options", "ompi_info"),
            (not has_build and "openmpi" not in known, "MPICH's build options", "mpichversion"),
            (
                not stack or bool(stack.ucx and not stack.ucx.configure),
                "UCX's build",
                "ucx_info -v",
            ),
            (not stack or bool(stack.ucx), "UCX's view of the devices", "ucx_info -d"),
            (
                not stack or bool(stack.libfabric and not stack.libfabric.providers),
                "libfabric's providers",
                "fi_info -l",
            ),
            (not has_devices and not has_no_rdma, "The adapters' limits", "ibv_devinfo -v"),
            (self.fix is None, "What was tried", "mpidoctor fix -- COMMAND"),
        ]
        return [(what, command) for is_missing, what, command in wanted if is_missing]


def node_lines(node: NodeReport) -> list[str]:
    lines = [
        f"{name}: {value}" for name, value in traits_of(node).items() if name not in node.limits
    ]
    for name, limit in node.limits.items():
        soft, hard = (
            "unlimited" if each == UNLIMITED else each for each in (limit.soft, limit.hard)
        )
        lines.append(f"limit {name}: soft {soft}, hard {hard}")
    lines += [f"cgroup {each.resource}: {each.used} of {each.limit}" for each in node.cgroups]
    if node.rdma:
        lines.append(f"OFED: {node.rdma.ofed or 'none found'}")
        for device in node.rdma.devices:
            lines.append(f"{device.name}: driver {device.driver}, firmware {device.firmware}")
            lines += [
                f"  port {p.number}: {p.state}, {p.link_layer}, {p.rate}" for p in device.ports
            ]
            for table in (device.trial.limits, device.trial.steps) if device.trial else ():
                lines.append("  " + ", ".join(f"{name} {value}" for name, value in table.items()))
    return lines + [f"could not read {what}: {why}" for what, why in node.unreadable.items()]


def software_lines(node: NodeReport) -> list[str]:
    stack, lines = node.stack, []
    if stack and (mpi := stack.mpi):
        lines += [f"{mpi.product} {mpi.version}: {mpi.path}", f"  device: {mpi.device or '-'}"]
        lines += [f"  configure: {mpi.configure}"] if mpi.configure else []
    if stack and (ucx := stack.ucx):
        lines.append(f"UCX {ucx.version}: {ucx.path}")
        lines += [f"  configure: {ucx.configure}"] if ucx.configure else []
        lines += [f"  transports: {', '.join(ucx.transports)}"] if ucx.transports else []
    if stack and (fabric := stack.libfabric):
        lines.append(f"libfabric {fabric.version}: {fabric.path}")
        lines += [f"  providers: {', '.join(fabric.providers)}"] if fabric.providers else []
    return lines


def setting_lines(node: NodeReport) -> list[str]:
    kept = node.environment.items()
    lines = [f"{k}={v}" for k, v in kept if not is_noise(k) or k == "LOADEDMODULES"]
    in_files = node.stack.settings if node.stack else []
    return lines + [f"{each.name}={each.value} ({each.source})" for each in in_files]
