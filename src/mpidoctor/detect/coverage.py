"""Notes on the evidence itself: what was not measured, and what a check may not hold for."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase, is_login_check, is_off_the_cluster
from mpidoctor.detect.evidence.software import stack_facts
from mpidoctor.detect.signal import Signal, note, phrase
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.nodesets import expand_nodes
from mpidoctor.record.submission import Submission

_MAX_ODD_GROUPS = 10


def check_unreadable(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    for what, why in node.unreadable.items():
        yield note("unreadable", "unreadable", what=what, why=why)


def detect_gaps_in_records(parsed: ParsedCase) -> Iterator[Signal]:
    for record in parsed.case.records:
        for name, why in record.manifest.silent_nodes.items():
            yield note("node-silent", "node-silent", why=why).on(name)
        for text in record.damage:
            yield note("record-damaged", "as-written", text=text)
        for why in record.manifest.unwatched:
            yield note("left-unwatched", "left-unwatched", why=why)
        if is_off_the_cluster(record):
            yield note("not-the-cluster", "not-the-cluster")
        if record.earlier_watches:
            yield note("earlier-job", "earlier-job")
    if parsed.unmeasured_hosts:
        yield note("nodes-unchecked", "nodes-unchecked").on(*parsed.unmeasured_hosts)


def detect_gaps_in_watches(parsed: ParsedCase) -> Iterator[Signal]:
    for job in parsed.jobs:
        if not job.processes:
            yield note("not-watched", "not-watched")
        for watch, ranks in job.by_node:
            if job.failure and any(not x.is_exact for x in job.failure.ranks if x.watch is watch):
                yield note("not-traced", "not-traced").on(watch.name)
            if not watch.has_ended and any(not rank.exit for rank in ranks):
                yield note("watcher-ended-early", "watcher-ended-early").on(watch.name)
            for trouble in watch.troubles[:1]:
                yield note("watcher-trouble", "watcher-trouble", trouble=trouble).on(watch.name)


def detect_unlike_checks(parsed: ParsedCase) -> Iterator[Signal]:
    """Notes on a check that is given with a log, and may have met other software or limits."""
    if parsed.version_clash:
        components = parsed.knowledge.components
        logged, checked = (
            tuple(f"{components[name].title} {version}".strip() for name, version in side.items())
            for side in parsed.version_clash
        )
        yield note("evidence-conflict", "other-software", logged=logged, checked=checked)
    is_launched = any(x.manifest.submission.launcher or is_login_check(x) for x in parsed.checks)
    if parsed.is_log_and_check and not is_launched:
        yield note("no-launcher", "no-launcher")


def detect_odd_nodes(parsed: ParsedCase) -> Iterator[Signal]:
    groups = parsed.node_groups
    cannot_pin = parsed.is_about_a_job and not any(
        x.ports for each in parsed.routed for x in each.routes
    )
    software = {name for node in parsed.case.reports for name in stack_facts(node)}
    for group in groups[1 : 1 + _MAX_ODD_GROUPS]:
        usual, own = groups[0].traits, group.traits
        if own.get("program") != usual.get("program"):
            # The MPI is found through the program, so one side's is not known.
            usual, own = (
                {"program": "present", **{k: v for k, v in side.items() if k not in software}}
                for side in (usual, own)
            )
        differences = tuple(
            phrase("odd-trait", what=x, own=own.get(x, "absent"), usual=usual.get(x, "absent"))
            for x in {**usual, **own}
            if own.get(x) != usual.get(x) and not (x == "memlock" and cannot_pin)
        )
        others = groups[0].nodes if groups[0].count == 1 else f"{groups[0].count:,} other nodes"
        if differences:
            found = note("odd-node", "odd-node", others=others, differences=differences)
            yield found.on(*expand_nodes(group.nodes))
