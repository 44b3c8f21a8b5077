"""Which environment variables a record may hold."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping

from .hiding import hidden_text, named_secrets
from .secret_names import kind_of_secret

_KEPT = re.compile(
    r"(?:OMPI_MCA|PRTE_MCA|PMIX_MCA|UCX|FI|PSM[23]?|HFI|MPIR_CVAR|MPICH|MV2|MVP|I_MPI|NCCL|HCOLL"
    r"|RDMAV|IBV|MLX[45]|HUGETLB|MALLOC)_\w+|LD_PRELOAD|LD_LIBRARY_PATH|LOADEDMODULES|TMPDIR"
    r"|OMP_NUM_THREADS|OMP_STACKSIZE|PMI_(?:FD|PORT|SIZE)|PMIX_(?:RANK|VERSION)|OMPI_COMM_WORLD_SIZE"
    r"|SLINGSHOT_(?:VNIS|SVC_IDS|DEVICES|TCS)|CXI_FORK_SAFE\w*|CXIP_SKIP_\w+"
    r"|OMP_PROC_BIND|OMP_PLACES|GOMP_CPU_AFFINITY|KMP_AFFINITY"
    r"|SLURM_(?:JOB_ID|STEP_ID|MPI_TYPE|NTASKS|STEP_NUM_TASKS|STEP_NODELIST|MEM_PER_NODE|MEM_PER_CPU)"
    r"|SLURM_(?:MEM_PER_GPU|GPUS_ON_NODE|CPUS_ON_NODE|JOB_CPUS_PER_NODE)"
    r"|PBS_ENVIRONMENT|PBS_NUM_PPN|LSB_JOBID|SGE_TASK_STEPSIZE|FLUX_JOB_SIZE"
    r"|SLURM_(?:MEM_PER_(?:NODE|CPU|GPU)|JOB_CPUS_PER_NODE|JOB_NODELIST)_HET_GROUP_\d+"
)
# The addresses of a launcher's daemons, and its copies of the job's command, such as I_MPI_CMD.
_LEFT_OUT = re.compile(r"_uri|_(?:cmd|cmd_?line|argv)$", re.I)
_LONGEST_VALUE = 2000
_OF_LIBRARIES = (
    "OMPI_MCA_",
    "UCX_",
    "FI_",
    "PSM",
    "MPIR_CVAR_",
    "MPICH_",
    "MV2_",
    "MVP_",
    "I_MPI_",
    "NCCL_",
)


def kept_variables(environment: Mapping[str, str]) -> dict[str, str]:
    known = named_secrets(environment)
    values = {
        os_text(name): kept_value(name, value, known)
        for name, value in sorted(environment.items())
        if _KEPT.fullmatch(name)
    }
    return {name: value for name, value in values.items() if value is not None}


def added_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """The MPI libraries' variables that another process has, and this one has not."""
    names = [name for name in environment if name.startswith(_OF_LIBRARIES)]
    added = [name for name in names if environment[name] != os.environ.get(name)]
    kept = kept_variables(environment) if added else {}
    return {name: kept[name] for name in added if name in kept}


def kept_value(name: str, value: str, known: Collection[str] = ()) -> str | None:
    """Return what a record may hold of a setting's value, which may be nothing."""
    if _LEFT_OUT.search(name) or kind_of_secret(name):
        return None
    # Cut last, since half a secret is not recognised.
    return os_text(hidden_text(value, known)[:_LONGEST_VALUE])


def node_name(environment: Mapping[str, str]) -> str:
    return environment.get("SLURMD_NODENAME") or os.uname().nodename


def os_text(text: str) -> str:
    """Python keeps bytes that are not UTF-8 as surrogates, which JSON readers refuse."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
