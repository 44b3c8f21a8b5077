"""What the watcher learns of the job before it raises its own limits."""

from __future__ import annotations

from ..system import read_bytes


class JobContext:
    def __init__(self, like: int | str = "self", local_ranks: int | None = None) -> None:
        """`like` is a process with the ranks' limits, environment and cgroups."""
        self.like, self.local_ranks = like, local_ranks
        self.limits_text = read_bytes(f"/proc/{like}/limits").decode()
        self.id: str | None = None
        # The name of the rendezvous, which tells the steps of one job apart.
        self.token = ""
        # A watcher that came later must keep out of the job's output.
        self.is_attached = like != "self"
        # Whether a rank that spins may be stopped for a moment, to take its stack.
        self.may_stop_ranks = True
        # For how long an attached watcher may go on before it takes its last look.
        self.watch_seconds: float | None = None
