"""Whether the program, its MPI, the launcher and the drivers fit together."""

from __future__ import annotations

import os
from collections.abc import Iterator

from mpidoctor.detect.evidence.devices import rdma_facts
from mpidoctor.detect.evidence.software import is_certain, mpi_title, release
from mpidoctor.detect.signal import Grade, Signal, note, phrase, signal
from mpidoctor.probe.libraries import prefixes
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.stack import Mpi, Stack
from mpidoctor.record.submission import Submission

CAUSE = "library-mismatch"
_PROGRAM_KINDS = {
    "script": "is a script",
    "static": "is linked statically",
    "missing": "was not found",
    "dynamic": "links no MPI library",
}
_LAUNCHERS = {"openmpi": "Open MPI's mpirun", "hydra": "Hydra"}


def check_libraries(node: NodeReport, submission: Submission) -> Iterator[Signal]:
    stack = node.stack
    if not stack:
        return
    if stack.program and not is_certain(stack):
        yield note(
            "program-not-inspected",
            "program-not-inspected",
            program=stack.program.name,
            why=_PROGRAM_KINDS.get(stack.program.kind, "could not be inspected"),
            whose="The launcher's MPI" if stack.origin == "launcher" else "The MPI on PATH",
            mpi=mpi_title(stack.mpi) if stack.mpi else None,
        )
    problems = [*_missing(stack), *_several_mpis(stack)]
    yield from problems
    if stack.mpi and is_certain(stack) and not any(mpi.product for mpi in stack.other_mpis):
        yield from _launcher(stack.mpi, submission, may_clear=not (problems or stack.missing))


def check_ofed(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    stack, installed_ofed = node.stack or Stack(), rdma_facts(node).get("mofed")
    built, installed = release(stack.built_for_ofed)[:2], release(installed_ofed)[:2]
    versions = {"built": stack.built_for_ofed, "installed": installed_ofed}
    if built and built == installed and is_certain(stack):
        yield signal(Grade.CLEARS, "driver-mismatch", "built-for-this-ofed", **versions)
    elif built and installed and built != installed:
        grade = Grade.STRONG if built > installed and is_certain(stack) else Grade.SUPPORTS
        yield signal(grade, "driver-mismatch", "built-for-another-ofed", **versions)


def _missing(stack: Stack) -> Iterator[Signal]:
    # That the program's own libraries are absent altogether is a cause of its own.
    is_own = stack.origin == "program"
    if missing := [name for name in stack.missing if " " in name or not is_own]:
        grade = Grade.PROOF if is_certain(stack) else Grade.SUPPORTS
        who = "The program" if is_certain(stack) else "The MPI library"
        yield signal(grade, CAUSE, "libraries-missing", who=who, libraries=tuple(missing))
    if stack.missing_for_plugins:
        libraries = tuple(stack.missing_for_plugins)
        yield signal(Grade.SUPPORTS, CAUSE, "plugins-cannot-load", libraries=libraries)


def _several_mpis(stack: Stack) -> Iterator[Signal]:
    # A library that is not recognised may be a wrapper around the other.
    known = [mpi for mpi in (stack.mpi, *stack.other_mpis) if mpi and mpi.product]
    if len(known) > 1:
        has_two_abis = len({mpi.product == "openmpi" for mpi in known}) > 1
        grade = Grade.PROOF if has_two_abis else Grade.STRONG
        yield signal(grade, CAUSE, "several-mpis", mpis=tuple(map(mpi_title, known)))


def _launcher(mpi: Mpi, submission: Submission, may_clear: bool) -> Iterator[Signal]:
    launcher, version = _LAUNCHERS.get(submission.launcher or ""), submission.launcher_version
    if not (mpi.product and launcher):
        return
    # PRRTE starts Open MPI 5 under its own name, and counts its own releases.
    is_prrte = submission.launcher_product == "PRRTE"
    launcher = "PRRTE" if is_prrte else launcher
    pair = phrase("mpi-and-launcher", mpi=mpi_title(mpi), launcher=launcher, version=version)
    ours, theirs = release(mpi.version), () if is_prrte else release(version)
    if (mpi.product == "openmpi") != (submission.launcher == "openmpi"):
        # An MPICH that was built for PMIx can start under Open MPI's mpirun.
        if mpi.product == "openmpi" or (mpi.pmi and not {"pmix", "libpmi"} & set(mpi.pmi)):
            yield signal(Grade.PROOF, CAUSE, "foreign-launcher", pair=pair)
    elif mpi.product == "openmpi" and ours and theirs and ours[0] != theirs[0]:
        yield signal(Grade.STRONG, CAUSE, "launcher-of-another-version", pair=pair)
    elif may_clear and ((ours and ours == theirs) or _is_installed_with(mpi, submission)):
        yield signal(Grade.CLEARS, CAUSE, "own-launcher", pair=pair)


def _is_installed_with(mpi: Mpi, submission: Submission) -> bool:
    """Whether the launcher lies in the library's own prefix. /usr may hold several MPIs."""
    prefix = os.path.dirname(os.path.dirname(submission.launcher_path or ""))
    return prefix not in ("", "/", "/usr", "/usr/local") and prefix in prefixes(mpi.path)
