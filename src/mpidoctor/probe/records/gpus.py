"""A GPU at one moment. Its UUID and serial number identify the machine, and are never recorded."""

from typing import NamedTuple, Optional

# Whose a process is. UNKNOWN is one that has ended, or whose pid is of another namespace.
SAME_USER, OTHER_USER, MPS_SERVER, UNKNOWN = "same-user", "other-user", "mps-server", "unknown"


class GpuProcess(NamedTuple):
    """A process with a context on a GPU."""

    kind: str
    # None where the driver does not tell.
    used_bytes: Optional[int] = None
    # None for another user's, and where it may mean another process here.
    pid: Optional[int] = None
    command: str = ""
    # The labels of the GPUs that its CUDA_VISIBLE_DEVICES surely leaves it.
    visible: Optional[list[str]] = None


class Gpu(NamedTuple):
    """A whole GPU, or a MIG instance."""

    # NVML's index, and for a MIG instance its own after a colon.
    label: str
    model: str
    total_bytes: int
    free_bytes: int
    # None where the driver does not list them.
    processes: Optional[list[GpuProcess]] = None
    # To the first rank that was seen to use CUDA.
    is_visible: bool = False
