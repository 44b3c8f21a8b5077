"""All that was measured in a case, folded over its nodes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mpidoctor.diagnose.checks import job, traits
from mpidoctor.diagnose.checks.container import check_container, container_notes
from mpidoctor.diagnose.checks.devices import has_active_port, rdma_components, rdma_facts
from mpidoctor.diagnose.checks.limits import check_limits
from mpidoctor.diagnose.checks.memory import check_memory
from mpidoctor.diagnose.checks.origins import with_origin
from mpidoctor.diagnose.checks.rdma import check_rdma
from mpidoctor.diagnose.checks.stack import check_stack, stack_components
from mpidoctor.diagnose.checks.stack_settings import settings_in_effect
from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.diagnose.traced.job import TracedJob
from mpidoctor.diagnose.watched.job import WatchedJob, beside_watch
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.settings import MCA, is_noise
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.case import Case
from mpidoctor.record.nodesets import short_name
from mpidoctor.record.record import Record
from mpidoctor.record.submission import Submission

# More wordings than this that differ only in numbers are told once.
_MAX_VARIANTS = 3
_NOT_THE_CLUSTER = (
    "This is the machine that you typed on, outside any Slurm allocation, and says nothing about "
    "the compute nodes. For those: mpidoctor check -- srun -N 2"
)


class Statement(NamedTuple):
    measurement: Measurement
    nodes: set[str]


class Measured:
    def __init__(self, case: Case, knowledge: Knowledge, has_complaints: bool) -> None:
        self._knowledge = knowledge
        self._has_complaints = has_complaints
        self.nodes = case.reports
        self._log = case.log
        # Whether a watched job failed, and how it was ended if that came from outside.
        self.has_failed_job = False
        self.outside_ending = job.ENDINGS.get(case.account.state) if case.account else None
        self.is_login_node = False
        self.groups = traits.group_nodes(self.nodes)
        self.facts: dict[str, str] = {}
        self.settings: dict[str, str] = {}
        self.uses: list[str] = []
        self.is_complete = not any(
            each.manifest.silent_nodes or each.damage for each in case.records
        )
        self._statements: dict[tuple[str, str, str], Statement] = {}
        for record in case.records:
            self._add_record(record)
        if case.account:
            self._add(job.check_account(case.account), case.account.nodes)

    def statements(self, *results: Result) -> dict[str, list[Statement]]:
        """By subject. The odd node's statement is kept even when the usual ones are merged."""
        shapes: dict[tuple[str, str], list[Statement]] = {}
        for (result, subject, text), statement in self._statements.items():
            if result in results:
                shapes.setdefault((subject, re.sub(r"[\d.,]+", "", text)), []).append(statement)
        by_subject: dict[str, list[Statement]] = {}
        for (subject, _), alike in shapes.items():
            if len(alike) > _MAX_VARIANTS:
                first = alike[0].measurement
                nodes = set().union(*(statement.nodes for statement in alike))
                example = min(alike[0].nodes, default="one node")
                where = "" if example in first.text else f"That is on {example}. "
                text = f"{first.text} ({where}Others are alike, with their own figures.)"
                alike = [Statement(first._replace(text=text), nodes)]
            by_subject.setdefault(subject, []).extend(alike)
        return by_subject

    def cleared(self) -> dict[str, str]:
        """The causes that every node excludes, each with the reason."""
        doubted = self.statements("fault", "risk", "candidate", "tight", "suspect")
        everywhere = {node.name for node in self.nodes}
        return {
            cause: clear[0].measurement.text
            for cause, clear in self.statements("clear").items()
            if cause not in doubted and set().union(*(each.nodes for each in clear)) >= everywhere
        }

    def unchecked(self, hosts: Iterable[str]) -> set[str]:
        """Those of a log's hosts that no record covers."""
        names = {short_name(name) for n in self.nodes for name in (n.name, n.host or "")}
        return {host for host in hosts if short_name(host) not in names}

    def _add(self, measurements: Iterable[Measurement], node: str | None) -> None:
        for measurement in measurements:
            key = (measurement.result, measurement.subject, measurement.text)
            statement = self._statements.setdefault(key, Statement(measurement, set()))
            if node:
                statement.nodes.add(node)

    def _add_on_nodes(self, statements: Iterable[tuple[Measurement, set[str]]]) -> None:
        for measurement, nodes in statements:
            for node in nodes:
                self._add([measurement], node)

    def _add_record(self, record: Record) -> None:
        manifest, submission = record.manifest, record.manifest.submission
        for node in record.nodes:
            found = (with_origin(each, node, submission) for each in _check_node(node, submission))
            self._add(found, node.name)
        if manifest.verb != "check":
            self._add_watched(record)
        self._add(container_notes(submission, record.reports), None)
        for name, why in manifest.silent_nodes.items():
            self._add([Measurement("note", "node-silent", f"Not checked: {why}.")], name)
        self._add((Measurement("note", "record-damaged", text) for text in record.damage), None)
        for text in manifest.unwatched:
            self._add([Measurement("note", "left-unwatched", f"Left unwatched: {text}.")], None)
        hosts = {node.host for node in record.reports}
        if (
            submission.is_outside_allocation
            and submission.launcher != "srun"
            and hosts == {submission.host}
        ):
            self._add([Measurement("note", "not-the-cluster", _NOT_THE_CLUSTER)], None)
            self.is_login_node |= manifest.verb == "check" and not submission.launcher
        if fix := manifest.fix:
            text = f"Shown by experiment: {', '.join(fix.changes)} cures the job."
            # A site's own cause may not be installed here.
            known = filter(self._knowledge.causes.__contains__, fix.proven)
            self._add((Measurement("fault", cause, text) for cause in known), None)
        if manifest.mpi_trial:
            has_rdma = bool(record.nodes) and all(map(has_active_port, record.nodes))
            self._add(job.check_mpi_trial(manifest.mpi_trial, submission, has_rdma), None)
        if submission.launcher:
            self.facts["launcher"] = submission.launcher
        if submission.launcher == "srun":
            self.uses.append("slurm")
        described = [node for node in record.reports if node.stack] or record.reports
        for node in described[:1]:
            self.facts.update(traits.node_facts(node))
            settings = settings_in_effect(node).items()
            self.settings.update(
                {k: v for k, v in settings if not (k.startswith(MCA) and is_noise(k))}
            )
            self.uses += [*stack_components(node), *rdma_components(node)]
            self.uses += ["container"] if node.container or submission.container else []

    def _add_watched(self, record: Record) -> None:
        sizes = [hit.size_bytes for hit in self._log.hits if hit.size_bytes and not hit.debug_level]
        watched = WatchedJob(record, max(sizes, default=None), self._has_complaints)
        if nodes := len({watch.name for watch in record.watches}) if watched.ranks else 0:
            self.facts.update(ranks=str(watched.ranks), nodes=str(nodes))
        self.has_failed_job |= watched.has_failed
        if record.manifest.ending and record.manifest.ending.timed_out:
            self.outside_ending = "time-limit"
        submission = record.manifest.submission
        by_node = list(watched.by_node())
        traced = record.trace and TracedJob(record.trace, record.watches, watched.has_failed)
        # Before the watcher's, since the first statement about a cause is its summary.
        if traced:
            self._add_on_nodes(traced.growth())
            excluded = {m.subject for _, found in by_node for m in found if m.result == "clear"}
            self._add_on_nodes(traced.failures(self._knowledge.calls, excluded))
        for watch, found in by_node:
            found = traced.beside_watch(watch, found) if traced else found
            if node := watch.report:
                checks = _check_node(node, submission)
                found += beside_watch(checks, found, watched.has_failed, watched.ranks)
                found = [with_origin(each, node, submission) for each in found]
            self._add(found, watch.name)
        self._add(watched.as_a_whole(), None)
        if traced:
            self._add(traced.notes(), None)


def _check_node(node: NodeReport, submission: Submission) -> Iterator[Measurement]:
    yield from check_container(node, submission)
    yield from check_rdma(node)
    yield from check_limits(node)
    yield from check_memory(node)
    yield from check_stack(node, submission, rdma_facts(node).get("mofed"))
    for what, why in node.unreadable.items():
        yield Measurement("note", "unreadable", f"Could not read {what}: {why}.")
