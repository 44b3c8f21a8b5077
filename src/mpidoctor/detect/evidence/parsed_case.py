"""A case as the detectors read it, parsed once."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from mpidoctor.detect.evidence import situation
from mpidoctor.detect.evidence.call_sites import CallSite, call_sites_of
from mpidoctor.detect.evidence.directives import syntax_of
from mpidoctor.detect.evidence.job_memory import JobMemory, memory_of
from mpidoctor.detect.evidence.messages import Message, interpret
from mpidoctor.detect.evidence.refusals import Aftermath, LastWords, Refusal, refusals_of
from mpidoctor.detect.evidence.route.of_case import Routed, checked_nodes, watched_nodes
from mpidoctor.detect.evidence.standstill import Standstill, standstill_of
from mpidoctor.detect.evidence.traits import group_nodes
from mpidoctor.detect.evidence.transport import Carriage, carriage_of
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import NodeGroup
from mpidoctor.record.log import Complaint
from mpidoctor.record.nodesets import short_name
from mpidoctor.record.record import Record

# A message that points to one of these comes from an RDMA library.
_OF_RDMA = frozenset({"memlock-limit", "device-unavailable", "driver-mismatch", "adapter-limit"})


class JobEnd(NamedTuple):
    """A watched job, with what it said and what it was refused."""

    job: WatchedJob
    last_words: LastWords
    refusals: list[Refusal]


class ParsedCase:
    def __init__(self, case: Case, knowledge: Knowledge, good_run: Case | None = None) -> None:
        self.case, self.knowledge = case, knowledge
        self.good_run = ParsedCase(good_run, knowledge) if good_run else None
        self.checks = [record for record in case.records if record.manifest.verb == "check"]
        logged_messages, logged = interpret(case, knowledge, [])
        self.jobs = [
            WatchedJob(record, logged_messages)
            for record in case.records
            if record.manifest.verb != "check"
        ]
        self._call_sites: dict[WatchedJob, list[CallSite]] = {}
        self.unmeasured_hosts = _unmeasured_hosts(case, logged_messages)
        self.is_log_and_check = bool(case.has_output and self.checks and not self.jobs)
        recorded = situation.recorded_in(case.records, self.jobs)
        if case.account and case.account.allocation:
            recorded.uses.append(syntax_of(case.account.allocation).component)
        self.version_clash = None
        if self.is_log_and_check:
            if self.unmeasured_hosts:
                recorded.facts.pop("gpus", None)
            self.version_clash = situation.clashing_versions(recorded, logged_messages, logged)
            if self.version_clash:
                recorded = situation.without_software(recorded, knowledge)
        self.known_facts = {**recorded.facts, **case.facts}
        self.messages, self.situation = logged_messages, logged
        if recorded.facts or recorded.settings or recorded.uses:
            log = replace(case.log, settings={**case.log.settings, **recorded.settings})
            stated = Case(log=log, facts=self.known_facts)
            self.messages, self.situation = interpret(stated, knowledge, recorded.uses)

    @cached_property
    def job_ends(self) -> list[JobEnd]:
        ends = []
        for job in self.jobs:
            words = LastWords(job, self.messages, self.unknown_complaints)
            refusals = list(refusals_of(job, self.messages, words, self.knowledge))
            ends.append(JobEnd(job, words, refusals))
        return ends

    @cached_property
    def carriages(self) -> list[Carriage]:
        """One for each of `jobs`."""
        return [carriage_of(job.record.watches) for job in self.jobs]

    @cached_property
    def routed(self) -> list[Routed]:
        """Every node that gave a report, with its routes."""
        is_told = any(_OF_RDMA & each.causes.keys() for each in self.messages)
        was_on_rdma = self.is_log_and_check and is_told
        nodes = [each for record in self.checks for each in checked_nodes(record, was_on_rdma)]
        return nodes + [x for pair in zip(self.jobs, self.carriages) for x in watched_nodes(*pair)]

    @cached_property
    def memories(self) -> list[JobMemory | None]:
        """One for each of `jobs`."""
        return [memory_of(job, self.call_sites(job)) for job in self.jobs]

    @cached_property
    def standstills(self) -> list[Standstill | None]:
        """One for each of `jobs`."""
        return [standstill_of(job) for job in self.jobs]

    @cached_property
    def node_groups(self) -> list[NodeGroup]:
        return group_nodes(self.case.reports)

    @cached_property
    def job_failed(self) -> bool | None:
        """None when the evidence does not say."""
        seen = [job.has_failed for job in self.jobs if job.has_failed is not None]
        if any(seen) or (seen and not self.case.has_output):
            return any(seen)
        account = self.case.account
        if not seen and any(_trial_has_failed(record) for record in self.checks):
            return True
        if account and account.has_failed:
            return True
        if any(message.tells_of_failure for message in self.messages):
            return True
        if seen or (account and account.has_failed is False):
            return False
        # A program that reached its last line got over what it complained of before.
        ends = (x.hit for x in self.messages if x.hit.signature == "program-finished")
        finished = {hit.source: hit.line for hit in ends}
        is_grave = any(
            each.is_grave and each.line > finished.get(each.source, 0)
            for each in self.unknown_complaints
        )
        return True if is_grave or any(x.role == "hint" for x in self.messages) else None

    @cached_property
    def unknown_complaints(self) -> list[Complaint]:
        """The lines that sound like a failure, and that no signature knows."""
        known = {(x.hit.source, x.hit.line) for x in self.messages if x.role != "clue"}
        return [each for each in self.case.log.complaints if (each.source, each.line) not in known]

    def call_sites(self, job: WatchedJob) -> list[CallSite]:
        """Of a traced job, the fastest growing first."""
        if job not in self._call_sites:
            self._call_sites[job] = call_sites_of(job.record.trace) if job.record.trace else []
        return self._call_sites[job]

    def is_refused(self, cause: str) -> bool:
        """Whether a watched job did not get over a refusal that this cause can explain."""
        refusals = (each for end in self.job_ends for each in end.refusals)
        return any(cause in x.causes and x.aftermath is Aftermath.FATAL for x in refusals)

    @property
    def is_about_a_job(self) -> bool:
        """False for a check alone, which asks about jobs still to come."""
        return bool(self.jobs or self.case.has_output or self.case.account)

    @property
    def covers_the_job(self) -> bool:
        """Whether the measured nodes are all of the job's, so that they can clear a cause."""
        if self.unmeasured_hosts:
            return False
        has_gaps = any(x.manifest.silent_nodes or x.damage for x in self.case.records)
        is_in_question = any(message.causes for message in self.messages)
        return not (is_in_question and (has_gaps or any(map(is_login_check, self.checks))))


def is_off_the_cluster(record: Record) -> bool:
    """Whether it is of the machine that the user typed on, outside any allocation."""
    submission = record.manifest.submission
    is_local = {node.host for node in record.reports} == {submission.host}
    return submission.is_outside_allocation and submission.launcher != "srun" and is_local


def is_login_check(record: Record) -> bool:
    return is_off_the_cluster(record) and not record.manifest.submission.launcher


def _trial_has_failed(record: Record) -> bool:
    """Whether a check's own job failed: its probes did not start, or its MPI trial did not pass."""
    trial, look = record.manifest.mpi_trial, record.manifest.start
    is_unstarted = look and (look.is_refused or any(each.has_failed for each in look.reach))
    return bool(is_unstarted or (trial and trial.exit_status != 0))


def _unmeasured_hosts(case: Case, messages: list[Message]) -> set[str]:
    """The nodes that errors name and no record covers; none when nothing was measured."""
    names = {short_name(name) for node in case.reports for name in (node.name, node.host or "")}
    hosts = {host for message in messages if message.causes for host in message.hit.hosts}
    return {host for host in hosts if short_name(host) not in names} if names else set()
