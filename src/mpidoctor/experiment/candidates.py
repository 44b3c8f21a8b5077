"""The changes that a diagnosis calls for, from the knowledge files."""

from __future__ import annotations

import os
import shlex
import shutil

from mpidoctor.errors import InputError
from mpidoctor.experiment.changes import Change, limits_among, raised_limits
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launchers.command_line import LaunchLine, read_command_line
from mpidoctor.logs.commands import read_settings
from mpidoctor.probe.records.node import Limit, NodeReport
from mpidoctor.record.diagnosis import Diagnosis, Remedy
from mpidoctor.record.record import Record


def changes_for(
    diagnosis: Diagnosis, record: Record, line: LaunchLine, knowledge: Knowledge
) -> list[Change]:
    """Best cause first, and within a cause the cheapest first."""
    changes = []
    for finding in diagnosis.main_findings:
        if knowledge.causes[finding.cause].try_own_launcher:
            changes += _matching_launcher(finding.cause, record, line, knowledge)
        changes += from_remedies(finding.cause, finding.remedies, record)
    # Raising a soft limit costs nothing, whichever cause it belongs to.
    return sorted(changes, key=lambda change: not raised_limits((change,)))


def from_remedies(cause: str, remedies: list[Remedy], record: Record) -> list[Change]:
    """Return the remedies that can be tried: those of any library, if the MPI was not read."""
    has_mpi = any(each.is_mpi for watch in record.watches for each in watch.processes.values())
    is_unread = has_mpi and not any(node.stack and node.stack.mpi for node in record.reports)
    return [
        Change(
            tuple(remedy.settings.items()),
            cause=cause,
            cost=remedy.cost,
            is_slow=remedy.leaves_fast_network,
        )
        for remedy in remedies
        if remedy.settings
        and (is_unread or not remedy.needs_unseen_component)
        and _can_work(remedy, record)
    ]


def _can_work(remedy: Remedy, record: Record) -> bool:
    """Return False for a PMI that Slurm lacks, or a limit that is already at its ceiling."""
    offered = record.manifest.submission.pmi_types
    if offered and remedy.settings.get("SLURM_MPI_TYPE", offered[0]) not in offered:
        return False
    names = [resource.name for resource in limits_among(remedy.settings)]
    tables = [process.limits for watch in record.watches for process in watch.processes.values()]
    tables += [node.limits for node in record.reports]
    limits: list[Limit] = [table[name] for table in tables for name in names if name in table]
    is_launchers = "open_files" in names and not record.watches
    return not limits or is_launchers or any(limit.soft != limit.hard for limit in limits)


def _matching_launcher(
    cause: str, record: Record, line: LaunchLine, knowledge: Knowledge
) -> list[Change]:
    """The launcher that was installed with the library. Only the number of ranks carries over."""
    ranks = line.ranks or sum(
        watch.start.local_ranks or 0 for watch in record.watches if watch.start
    )
    if len(line.segments) > 1 or not ranks or not line.has_launcher:
        return []
    for path in (path for node in record.reports for path in _launchers_beside(node)):
        words = [path, "-n", str(ranks), *line.programs[0]]
        try:
            other = read_command_line(words, knowledge.launchers, needs_program=True)
        except InputError:
            continue
        if other.launcher and other.launcher != line.launcher:
            cost = "The old launcher's other options are not carried over."
            other = other._replace(leading=line.leading)
            return [Change(line=other, cause=cause, cost=cost)]
    return []


def _launchers_beside(node: NodeReport) -> list[str]:
    mpi = node.stack and node.stack.mpi
    if not mpi:
        return []
    folder, names = os.path.dirname(mpi.path), []
    for _ in range(3):
        folder = os.path.dirname(folder)
        # Debian keeps several MPIs in one prefix, told apart by a suffix.
        names += [f"{folder}/bin/mpiexec.{mpi.product}", f"{folder}/bin/mpiexec"]
    return [name for name in names if shutil.which(name)]


def users_change(text: str) -> Change:
    """Settings as one would type them, or else shell code such as a `module swap`."""
    try:
        first = shlex.split(text)[0]
    except (ValueError, IndexError):
        raise InputError(f"--try {text!r} is neither a setting nor a shell command") from None
    if first.startswith("-") or "=" in first:
        words = (word.partition("=") for word in shlex.split(text) if not word.startswith("-"))
        assigned = {name: value for name, equals, value in words if equals and name.isidentifier()}
        settings = {**assigned, **read_settings(text)}
        if not settings:
            raise InputError(f"--try {text!r}: give NAME=VALUE, --mca NAME VALUE or --mpi=TYPE")
        return Change(tuple(settings.items()))
    return Change(shell=text.strip())
