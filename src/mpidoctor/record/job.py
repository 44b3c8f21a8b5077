"""What the scheduler remembers of a job."""

from typing import Optional

from msgspec import Struct


class JobAccount(Struct, frozen=True, kw_only=True):
    id: str
    state: str
    step_states: list[str] = []
    nodes: Optional[str] = None
    # As Slurm prints it, since its suffix can mean "a CPU" or "a node".
    requested_memory: Optional[str] = None
    peak_resident_bytes: Optional[int] = None
