"""The PMI that srun offers against the PMI that the library speaks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.diagnose.checks.stack_settings import is_certain
from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.stack import Mpi, Stack
from mpidoctor.record.diagnosis import Remedy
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


def check_pmi(
    node: NodeReport, submission: Submission, stack: Stack, mpi: Mpi, title: str
) -> Iterator[Measurement]:
    offered = offered_pmi(node, submission)
    plugin = re.sub(r"_v\d+$", "", offered or "")
    # Slurm's own libpmi needs no plugin, and other libraries of that name cannot be told from it.
    if plugin not in ("none", "pmi2", "pmix") or not mpi.pmi or not set(mpi.pmi) <= set(_TITLES):
        return
    usable = [each for kind, each in _PLUGIN_FOR.items() if kind in mpi.pmi]
    spoken = " or ".join(_TITLES[kind] for kind in mpi.pmi)
    text = f"srun runs with --mpi={offered}, and {title} speaks {spoken}."
    # Intel MPI chooses its PMI as it runs.
    is_fixed = mpi.product != "intelmpi"
    if plugin in usable:
        # Two PMIx versions can still disagree.
        if is_certain(stack) and is_fixed and "pmix" not in mpi.pmi:
            yield Measurement("clear", "pmi-mismatch", text)
        return
    result: Result = "suspect" if not is_certain(stack) else "fault" if is_fixed else "risk"
    text += " Its ranks cannot find each other: they abort, or each runs alone as rank 0 of 1."
    yield Measurement(result, "pmi-mismatch", text, (_remedy(usable, submission.pmi_types),))


def _remedy(usable: list[str], available: list[str]) -> Remedy:
    for plugin in usable:
        for name in sorted(available) or [plugin]:
            if name.startswith(plugin):
                return Remedy(
                    f"Start the job with srun --mpi={name}.",
                    "user",
                    "None.",
                    command=f"srun --mpi={name} ...",
                    settings={"SLURM_MPI_TYPE": name},
                )
    return Remedy(
        f"This Slurm has no {usable[0]} plugin, so start the job with the library's own mpirun "
        "inside the allocation.",
        "user",
        "Slurm no longer accounts for each rank.",
    )
