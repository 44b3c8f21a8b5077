"""Settings as environment variables. An MCA parameter and a ulimit have a prefix."""

from __future__ import annotations

import re
from collections.abc import Mapping

MCA = "OMPI_MCA_"
ULIMIT = "ULIMIT_"
# Launchers set these anew for every job.
_NOISE = re.compile(
    r"(?:OMPI|PRTE|PMIX)_MCA_(?:orte|ess|prte|pmix|initial|shmem_RUNTIME|mpi_oversub|num_|cpu_type)\w*"
    r"|PMI\w*|OMPI_COMM\w*|SLURM_(?!MPI_TYPE|MEM_)\w*|TMPDIR|LOADEDMODULES|\w*(?:JOB_?ID|_INFO_)\w*"
    r"|I_MPI_(?:HYDRA_UUID|PIN_\w+|CPUINFO)|MPIR_CVAR_CH3_INTERFACE_HOSTNAME|(?:PBS|SGE|FLUX)_\w+"
)


def is_noise(setting: str) -> bool:
    return _NOISE.fullmatch(setting) is not None


def merged_settings(wanted: Mapping[str, str], present: Mapping[str, str]) -> dict[str, str]:
    """What is left to change. An exclusion adds to the job's own list and does not replace it."""
    changes = {}
    for name, value in wanted.items():
        current = present.get(name, "")
        if value.startswith("^") and current and current != "all":
            excluded, listed = value[1:].split(","), current.lstrip("^").split(",")
            if current.startswith("^"):
                value = "^" + ",".join(dict.fromkeys(listed + excluded))
            elif name.startswith(MCA) or set(listed) & set(excluded):
                value = ",".join(item for item in listed if item not in excluded) or value
        if value != current:
            changes[name] = value
    return changes
