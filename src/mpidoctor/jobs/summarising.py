"""Boil a job's evidence and diagnosis down to its summary."""

from __future__ import annotations

import re
from typing import Literal

from mpidoctor.jobs.banners import Banners
from mpidoctor.jobs.summary import UNRECOGNISED, AdminRemedy, JobInput, JobSummary, utc_text
from mpidoctor.probe.environment import os_text
from mpidoctor.probe.hiding import hidden_text
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis, Evidence, Finding, Note
from mpidoctor.record.nodesets import expand_nodes, fold_nodes, short_name

# The notes that say how a job without a finding ended, the most telling first.
_ENDINGS = {
    "outside": ("node-failure", "time-limit", "job-cancelled"),
    "program": ("application-crash", "application-error", "application-abort"),
    # An abort is left out: the line before it is the one that we do not know.
    None: ("application-crash", "launch-error", "file-error", "gpu-error"),
}
_LOGIN_NODE = re.compile(r"login|submit|frontend|^head")


def summarise(
    job: JobInput, case: Case, diagnosis: Diagnosis, banners: Banners
) -> JobSummary | None:
    """Return None for files that turn out to be no job's."""
    findings = diagnosis.main_findings
    first = findings[0] if findings else None
    is_check = case.records and all(each.manifest.verb == "check" for each in case.records)
    if is_check and not case.has_output and not case.account:
        return None
    # A README may well say "error".
    is_telling = case.log.hits or any(path.endswith((".out", ".err", ".log")) for path in job.paths)
    if job.is_doubtful and not (diagnosis.job_failed and is_telling):
        return None
    ending = _ending(diagnosis) if diagnosis.job_failed and not first else None
    nodes, nodes_from = _nodes(case, banners)
    blamed = first.nodes if first else ending.nodes if ending else None
    users = (each.manifest.identity.get("USER") for each in case.records if not job.account)
    modules = (x.environment.get("LOADEDMODULES", "").split(":") for x in case.reports)
    error = diagnosis.first_error
    return JobSummary(
        key=os_text(job.key),
        id=os_text(job.id),
        name=os_text(job.name),
        array=job.array and os_text(job.array),
        user=next(filter(None, users), job.user),
        paths=list(map(os_text, job.paths)),
        ended=None if job.ended_at is None else utc_text(job.ended_at),
        job_failed=diagnosis.job_failed,
        cause=first.cause if first else None,
        confidence=first.confidence if first else None,
        other_causes=[each.cause for each in diagnosis.findings if each is not first],
        only_slows=bool(first and first.only_slows),
        ended_by=diagnosis.ended_by,
        ending=ending.id if ending else None,
        first_error=error and Evidence(hidden_text(error.text), error.source, error.line),
        nodes=fold_nodes(nodes),
        nodes_from=nodes_from if nodes else None,
        blamed_nodes=blamed,
        node_hours=_node_hours(job, case, len(nodes)),
        stack=diagnosis.stack,
        modules=sorted(banners.modules().union(*modules) - {""}),
        admin_remedy=_admin_remedy(first) if first else None,
    )


def _ending(diagnosis: Diagnosis) -> Note:
    notes = {note.id: note for note in diagnosis.notes}
    known = (notes[name] for name in _ENDINGS[diagnosis.ended_by] if name in notes)
    other = f"ended-by-{diagnosis.ended_by}" if diagnosis.ended_by else UNRECOGNISED
    return next(known, Note(other, ""))


def _nodes(
    case: Case, banners: Banners
) -> tuple[set[str], Literal["scheduler", "record", "output"]]:
    if case.account and case.account.nodes:
        return set(expand_nodes(case.account.nodes)), "scheduler"
    if case.reports:
        return {_plain(each.name) for each in case.reports}, "record"
    # Only failed jobs would name the launcher's host, which need not have run a rank.
    of_ranks = (hit.hosts for hit in case.log.hits if "[mpiexec@" not in hit.text)
    named = (host for host in banners.nodes().union(*of_ranks) if not _LOGIN_NODE.search(host))
    return set(map(_plain, named)), "output"


def _plain(host: str) -> str:
    return short_name(host) if host[:1].isalpha() else host


def _node_hours(job: JobInput, case: Case, nodes: int) -> float | None:
    seconds = job.elapsed_seconds
    if seconds is None and case.reports:
        # The steps of one record share its manifest.
        endings = {
            (x.manifest.started, x.manifest.ending.seconds)
            for x in case.records
            if x.manifest.ending
        }
        seconds = sum(each for _, each in endings) if endings else None
    return None if seconds is None else round(seconds * nodes / 3600, 6)


def _admin_remedy(finding: Finding) -> AdminRemedy | None:
    remedies = (x for x in finding.remedies if x.who == "admin" and not x.needs_unseen_component)
    return next((AdminRemedy(each.text, each.command) for each in remedies), None)
