"""Which MPI software a node has, and what its settings choose."""

from __future__ import annotations

import re
from collections.abc import Mapping

from mpidoctor.knowledge.values import normalise
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.stack import Mpi, Stack

_TITLES = {
    "openmpi": "Open MPI",
    "mpich": "MPICH",
    "mvapich": "MVAPICH",
    "intelmpi": "Intel MPI",
    "craympich": "Cray MPICH",
}
# A job's number of ranks, the most telling first: Slurm's may count a launcher's daemons.
JOB_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE")
_PROVIDER_COMPONENTS = {"psm3": "psm3", "verbs": "rxm", "efa": "efa", "cxi": "cxi"}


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
    """The components known to be in use: naming one of a layer speaks against the others."""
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


def settings_in_effect(node: NodeReport) -> dict[str, str]:
    """The settings of files, the environment and what overrides it, as variables."""
    weak: dict[str, str] = {}
    strong: dict[str, str] = {}
    for setting in node.stack.settings if node.stack else ():
        if setting.value is not None:
            (strong if setting.beats_environment else weak)[setting.name] = setting.value
    return {**weak, **node.environment, **strong}


def is_certain(stack: Stack) -> bool:
    """Whether the MPI described is the program's own, and not a stand-in."""
    return stack.origin in ("program", "rank")


def release(version: str | None) -> tuple[int, ...]:
    found = re.match(r"\d{1,9}(\.\d{1,9})*", version or "")
    return tuple(map(int, found.group().split("."))) if found else ()


def network_in_use(stack: Stack, settings: Mapping[str, str]) -> str | None:
    """The component that carries the messages, where the build or a setting decides it."""
    if not stack.mpi:
        return None
    if stack.mpi.product == "openmpi":
        pml = settings.get("OMPI_MCA_pml")
        if pml == "ucx" and stack.ucx:
            return "ucx"
        chosen = pml == "cm" and settings.get("OMPI_MCA_mtl") == "ofi"
        return "libfabric" if chosen and stack.libfabric else None
    if stack.mpi.product == "intelmpi" and settings.get("I_MPI_FABRICS") == "shm":
        return None
    device = stack.mpi.device or ""
    if device.startswith("ch3:mrail"):
        return "mrail"
    netmods = re.findall(r"\b(?:ofi|ucx)\b", device) if device.startswith("ch4:") else []
    chosen_netmod = settings.get("MPIR_CVAR_CH4_NETMOD", "").lower()
    netmod = chosen_netmod if chosen_netmod in netmods else next(iter(netmods), "")
    return {"ofi": "libfabric", "ucx": "ucx"}.get(netmod)


def provider_setting(stack: Stack, settings: Mapping[str, str]) -> str:
    """The variable that filters libfabric's providers."""
    is_intel = stack.mpi and stack.mpi.product == "intelmpi"
    return (
        "I_MPI_OFI_PROVIDER" if is_intel and settings.get("I_MPI_OFI_PROVIDER") else "FI_PROVIDER"
    )


def chosen_providers(stack: Stack, settings: Mapping[str, str]) -> str:
    """libfabric's provider filter, in lower case."""
    return settings.get(provider_setting(stack, settings), "").lower()
