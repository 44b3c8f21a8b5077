"""Which environment variables a record may hold."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

_KEPT = re.compile(
    r"(?:OMPI_MCA|PRTE_MCA|PMIX_MCA|UCX|FI|PSM[23]?|HFI|MPIR_CVAR|MPICH|MV2|MVP|I_MPI|NCCL|HCOLL"
    r"|RDMAV|IBV|MLX[45]|HUGETLB|MALLOC)_\w+|LD_PRELOAD|LD_LIBRARY_PATH|LOADEDMODULES|TMPDIR"
    r"|OMP_NUM_THREADS|OMP_STACKSIZE|PMI_(?:FD|PORT|SIZE)|PMIX_(?:RANK|VERSION)|OMPI_COMM_WORLD_SIZE"
    r"|SLURM_(?:JOB_ID|STEP_ID|MPI_TYPE|NTASKS|STEP_NUM_TASKS|STEP_NODELIST|MEM_PER_NODE|MEM_PER_CPU)"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS|CRED|AUTH|COOKIE|PRECONDITION_TRANSPORTS|_URI", re.I)
_LONGEST_VALUE = 2000


def kept_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: os_text(value[:_LONGEST_VALUE])
        for name, value in sorted(environment.items())
        if _KEPT.fullmatch(name) and not looks_secret(name)
    }


def looks_secret(name: str) -> bool:
    return _SECRET.search(name) is not None


def node_name(environment: Mapping[str, str]) -> str:
    return environment.get("SLURMD_NODENAME") or os.uname().nodename


def os_text(text: str) -> str:
    """Python keeps bytes that are not UTF-8 as surrogates, which JSON readers refuse."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
