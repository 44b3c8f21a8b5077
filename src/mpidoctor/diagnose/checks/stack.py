"""Whether the program, its MPI, the launcher and the drivers fit together."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.diagnose.checks.pmi import check_pmi
from mpidoctor.diagnose.checks.stack_settings import (
    check_settings,
    chosen_providers,
    is_certain,
    network_in_use,
    release,
    settings_in_effect,
)
from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.knowledge.values import normalise
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.stack import Mpi, Stack
from mpidoctor.record.diagnosis import Remedy
from mpidoctor.record.submission import Submission

_TITLES = {
    "openmpi": "Open MPI",
    "mpich": "MPICH",
    "mvapich": "MVAPICH",
    "intelmpi": "Intel MPI",
    "craympich": "Cray MPICH",
}
_PROVIDER_COMPONENTS = {"psm3": "psm3", "verbs": "rxm", "efa": "efa", "cxi": "cxi"}
_WHY_NOT_INSPECTED = {
    "script": "is a script",
    "static": "is linked statically",
    "missing": "was not found",
    "unknown": "could not be inspected",
    "dynamic": "links no MPI library",
}
_OWN_LAUNCHER = Remedy(
    "Start the program with the mpirun of the MPI that it loads, or rebuild it with the mpicc "
    "that belongs to this launcher.",
    "user",
    "None, or a rebuild.",
)


def check_stack(
    node: NodeReport, submission: Submission, installed_ofed: str | None = None
) -> Iterator[Measurement]:
    stack = node.stack
    if not stack:
        return
    yield from _check_program(stack)
    problems = [*_check_missing(stack), *_check_several_mpis(stack)]
    yield from problems
    if stack.mpi and is_certain(stack) and not any(mpi.product for mpi in stack.other_mpis):
        yield from _check_launcher(stack.mpi, submission, may_clear=not problems)
    if stack.mpi and submission.launcher == "srun":
        yield from check_pmi(node, submission, stack, stack.mpi, mpi_title(stack.mpi))
    yield from _check_ofed(stack, installed_ofed)
    yield from check_settings(node, stack)


def stack_facts(node: NodeReport) -> dict[str, str]:
    stack = node.stack or Stack()
    versions = {
        "ucx": stack.ucx.version if stack.ucx else None,
        "libfabric": stack.libfabric.version if stack.libfabric else None,
        "mofed_built": stack.built_for_ofed,
    }
    if stack.mpi and stack.mpi.product in _TITLES:
        versions = {stack.mpi.product: stack.mpi.version, **versions}
    facts = {name: normalise("version", version or "") for name, version in versions.items()}
    return {name: value for name, value in facts.items() if value}


def stack_components(node: NodeReport) -> list[str]:
    """Only what is in use: naming one component of a layer speaks against the others."""
    stack = node.stack
    if not stack or not stack.mpi or stack.mpi.product not in _TITLES:
        return []
    settings = settings_in_effect(node)
    network = network_in_use(stack, settings)
    provider = chosen_providers(stack, settings).partition(";")[0] if network == "libfabric" else ""
    return list(filter(None, (stack.mpi.product, network, _PROVIDER_COMPONENTS.get(provider))))


def mpi_title(mpi: Mpi) -> str:
    name = " ".join(filter(None, (_TITLES.get(mpi.product or "", "an unknown MPI"), mpi.version)))
    return f"{name} ({mpi.path})"


def _check_program(stack: Stack) -> Iterator[Measurement]:
    if not stack.program or is_certain(stack):
        return
    why = _WHY_NOT_INSPECTED.get(stack.program.kind, _WHY_NOT_INSPECTED["unknown"])
    text = f"{stack.program.name} {why}, so which MPI it would use is not known."
    if stack.mpi:
        whose = "The launcher's MPI" if stack.origin == "launcher" else "The MPI on PATH"
        text += f" {whose} was checked in its place: {mpi_title(stack.mpi)}."
    yield Measurement("note", "program-not-inspected", text)


def _check_missing(stack: Stack) -> Iterator[Measurement]:
    if stack.missing:
        remedy = Remedy(
            "Load the modules that the program was built with, and make sure that "
            "LD_LIBRARY_PATH reaches the ranks and that its folders exist on every node.",
            "user",
            "None.",
        )
        who = "The program" if is_certain(stack) else "The MPI library"
        text = f"{who} needs {', '.join(stack.missing)}, which the loader does not find."
        result: Result = "fault" if is_certain(stack) else "suspect"
        yield Measurement(result, "library-mismatch", text, (remedy,))
    if stack.missing_for_plugins:
        names = ", ".join(stack.missing_for_plugins)
        text = f"Some of Open MPI's plugins cannot load: the loader does not find {names}."
        yield Measurement("suspect", "library-mismatch", text)


def _check_several_mpis(stack: Stack) -> Iterator[Measurement]:
    # A library that is not recognised may be a wrapper around the other.
    known = [mpi for mpi in (stack.mpi, *stack.other_mpis) if mpi and mpi.product]
    if len(known) < 2:
        return
    remedy = Remedy(
        "Rebuild the program and every library that calls MPI with one MPI.", "user", "A rebuild."
    )
    families = {mpi.product == "openmpi" for mpi in known}
    text = f"The program loads more than one MPI: {' and '.join(map(mpi_title, known))}."
    yield Measurement("fault" if len(families) > 1 else "risk", "library-mismatch", text, (remedy,))


def _check_launcher(mpi: Mpi, submission: Submission, may_clear: bool) -> Iterator[Measurement]:
    if not mpi.product or submission.launcher not in ("openmpi", "hydra"):
        return
    launcher = "Open MPI's mpirun" if submission.launcher == "openmpi" else "Hydra"
    launcher = " ".join(filter(None, (launcher, submission.launcher_version)))
    text = f"The program loads {mpi_title(mpi)}, and the launcher is {launcher}."
    ours, theirs = release(mpi.version), release(submission.launcher_version)
    if (mpi.product == "openmpi") != (submission.launcher == "openmpi"):
        # An MPICH that was built for PMIx can start under Open MPI's mpirun.
        if mpi.product == "openmpi" or (mpi.pmi and not {"pmix", "libpmi"} & set(mpi.pmi)):
            text += " Under it the ranks abort, or each runs alone as rank 0 of 1."
            yield Measurement("fault", "library-mismatch", text, (_OWN_LAUNCHER,))
    elif mpi.product == "openmpi" and ours and theirs and ours[0] != theirs[0]:
        text += " Their major versions differ."
        yield Measurement("risk", "library-mismatch", text, (_OWN_LAUNCHER,))
    elif may_clear and ours and ours == theirs:
        yield Measurement("clear", "library-mismatch", f"{text} Every library is found.")


def _check_ofed(stack: Stack, installed_ofed: str | None) -> Iterator[Measurement]:
    built, installed = release(stack.built_for_ofed)[:2], release(installed_ofed)[:2]
    if not built or not installed:
        return
    text = (
        f"The MPI library was built for MLNX_OFED {stack.built_for_ofed}, and {installed_ofed} "
        "is installed."
    )
    if built == installed:
        if is_certain(stack):
            yield Measurement("clear", "driver-mismatch", text)
        return
    remedy = Remedy(
        f"Use a build of the MPI library for MLNX_OFED {installed_ofed}, or compile it on a node.",
        "user",
        "An installation or a rebuild.",
    )
    result: Result = "risk" if built > installed and is_certain(stack) else "suspect"
    yield Measurement(result, "driver-mismatch", text, (remedy,))
