"""One account of a Slurm job, of an array or of a heterogeneous job."""

from __future__ import annotations

from msgspec.structs import replace

from mpidoctor.record.job import JobAccount
from mpidoctor.record.nodesets import expand_nodes
from mpidoctor.schedulers import slurm_memory
from mpidoctor.schedulers.slurm_jobs import SlurmJob


def account_of(job: SlurmJob) -> JobAccount:
    return JobAccount(
        id=job.id,
        state=job.state,
        step_states=[step.state for step in job.steps],
        nodes=job.nodes or None,
        requested_memory=job.requested_memory or None,
        peak_resident_bytes=slurm_memory.largest_task(job),
        requested_bytes_per_node=slurm_memory.request_per_node(job, len(expand_nodes(job.nodes))),
        peak_bytes_per_node=slurm_memory.peak_per_node(job),
        peak_bytes_largest_rank=slurm_memory.largest_rank(job),
    )


def telling_part(jobs: list[SlurmJob]) -> tuple[SlurmJob, JobAccount]:
    """Return the task or component to explain, and its account with the states of all."""
    accounts = [(job, account_of(job)) for job in jobs]
    job, account = max(accounts, key=lambda pair: _urgency(*pair))
    if len(jobs) == 1:
        return job, account
    return job, replace(account, part_states={each.id: each.state for each in jobs})


def _urgency(job: SlurmJob, account: JobAccount) -> tuple[bool, bool, bool, bool, float]:
    """Failures go first, then what has not ended, and then what came closest to its request."""
    peak, requested = account.peak_bytes_per_node or 0, account.requested_bytes_per_node
    share = peak / requested if requested else 0
    has_failed = bool(account.has_failed)
    if job.is_component:
        # All components end in their script's state, so only their steps tell them apart.
        has_failed_step = "FAILED" in account.step_states
        return account.ran_out_of_memory, share > 1, has_failed_step, has_failed, share
    # Of an array's failed tasks, the first. A cancel mostly follows another task's failure.
    is_own_failure = has_failed and job.state != "CANCELLED"
    has_not_ended = account.has_failed is None
    return is_own_failure, has_failed, has_not_ended, bool(job.nodes), 0 if has_failed else peak
