"""The PMI that srun offers against the PMI that the library speaks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.detect.evidence.software import is_certain, mpi_title
from mpidoctor.detect.signal import Grade, Phrase, Signal, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.submission import Submission

# Slurm's pmi2 plugin also answers the PMI-1 wire protocol.
_PLUGIN_FOR = {"pmix": "pmix", "pmi2": "pmi2", "pmi1": "pmi2"}
_TITLES = {"pmix": "PMIx", "pmi2": "PMI-2", "pmi1": "PMI-1"}


def offered_pmi(node: NodeReport, submission: Submission) -> str | None:
    """The value of srun's --mpi option that is in effect."""
    if node.environment.get("SLURM_MPI_TYPE"):
        return node.environment["SLURM_MPI_TYPE"]
    words = submission.command
    if node.stack and node.stack.program and node.stack.program.name in words:
        words = words[: words.index(node.stack.program.name)]
    options = re.findall(r"(?:^|\0)--mpi[=\0]([^\0]+)", "\0".join(words))
    if options:
        return str(options[-1])
    if "PMIX_RANK" in node.environment or "PMIX_NAMESPACE" in node.environment:
        return "pmix"
    if "PMI_FD" in node.environment:
        return "pmi2"
    default = submission.slurm.get("MpiDefault")
    return "none" if default in ("", "(null)") else default


def check_pmi(node: NodeReport, submission: Submission) -> Iterator[Signal]:
    stack = node.stack
    if not (stack and stack.mpi and submission.launcher == "srun"):
        return
    mpi, offered = stack.mpi, offered_pmi(node, submission)
    plugin = re.sub(r"_v\d+$", "", offered or "")
    # Slurm's own libpmi needs no plugin, and other libraries of that name cannot be told from it.
    if plugin not in ("none", "pmi2", "pmix") or not mpi.pmi or not set(mpi.pmi) <= set(_TITLES):
        return
    usable = [each for kind, each in _PLUGIN_FOR.items() if kind in mpi.pmi]
    spoken = tuple(_TITLES[kind] for kind in mpi.pmi)
    pair = phrase("pmi-pair", offered=offered, mpi=mpi_title(mpi), spoken=spoken)
    # Intel MPI chooses its PMI as it runs.
    is_fixed = mpi.product != "intelmpi"
    if plugin not in usable:
        grade = Grade.PROOF if is_fixed else Grade.STRONG
        grade = grade if is_certain(stack) else Grade.SUPPORTS
        cure = _cure(usable, submission.pmi_types)
        yield signal(grade, "pmi-mismatch", "pmi-not-offered", pair=pair, cure=cure)
    # Two PMIx versions can still disagree.
    elif is_certain(stack) and is_fixed and "pmix" not in mpi.pmi:
        yield signal(Grade.CLEARS, "pmi-mismatch", "pmi-offered", pair=pair)


def _cure(usable: list[str], available: list[str]) -> Phrase:
    for plugin in usable:
        for name in sorted(available) or [plugin]:
            if name.startswith(plugin):
                return phrase("slurm-has-plugin", plugin=name)
    return phrase("slurm-lacks-plugin", plugin=usable[0])
