"""What the scheduler remembers of a job."""

from typing import Optional

from msgspec import Struct

from mpidoctor.record.allocation import Allocation

_OUTSIDE_ENDINGS = {
    "TIMEOUT": "time-limit",
    "CANCELLED": "job-cancelled",
    "NODE_FAIL": "node-failure",
}
_FAILED = ("FAILED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "PREEMPTED", *_OUTSIDE_ENDINGS)


class JobAccount(Struct, frozen=True, kw_only=True):
    id: str
    state: str
    step_states: list[str] = []
    nodes: Optional[str] = None
    # As Slurm prints it, since its suffix can mean "a CPU" or "a node".
    requested_memory: Optional[str] = None
    # Of the largest task, which may be a batch script or a daemon with many ranks below it.
    peak_resident_bytes: Optional[int] = None
    requested_bytes_per_node: Optional[int] = None
    # At most: each step's largest task, times its tasks on a node.
    peak_bytes_per_node: Optional[int] = None
    # Only of steps whose tasks are plainly ranks.
    peak_bytes_largest_rank: Optional[int] = None
    # Under another scheduler. `state` is then Slurm's word for what that one tells in `own_state`.
    allocation: Optional[Allocation] = None
    own_state: Optional[str] = None
    # The name of the memory option for which it ended the job.
    killed_for: Optional[str] = None
    # Of all the job's processes together, as it counts them.
    total_resident_bytes: Optional[int] = None
    total_virtual_bytes: Optional[int] = None
    # If this is one task of an array or one component that stands for its job: all of them, by id.
    part_states: dict[str, str] = {}

    @property
    def has_failed(self) -> Optional[bool]:
        """None for a job that has not ended."""
        if self.state in _FAILED or self.ran_out_of_memory or "FAILED" in self.step_states:
            return True
        return False if self.state == "COMPLETED" else None

    @property
    def ran_out_of_memory(self) -> bool:
        return "OUT_OF_MEMORY" in (self.state, *self.step_states)

    @property
    def outside_ending(self) -> Optional[str]:
        """The id of the note on how the scheduler ended it, if it did."""
        return _OUTSIDE_ENDINGS.get(self.state)
