"""What the MPI trial and the scheduler's accounts say."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.diagnose.measurement import Measurement
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.job import JobAccount
from mpidoctor.record.record import MpiTrial
from mpidoctor.record.submission import Submission

_TRANSPORTS = {
    "rdma": "RDMA",
    "adapter": "the RDMA adapter, it seems (it was open, but its port counters stood still)",
    "tcp": "TCP",
    "other": "neither TCP nor an RDMA adapter (shared memory or UDP)",
    "none": "nothing, since one rank has no peer",
}
ENDINGS = {"TIMEOUT": "time-limit", "CANCELLED": "job-cancelled", "NODE_FAIL": "node-failure"}


def split_world(processes: int, submission: Submission, who: str) -> Measurement:
    cause = "pmi-mismatch" if submission.launcher == "srun" else "library-mismatch"
    text = f"{who} ran as {processes} separate worlds: the library did not recognise the launcher."
    return Measurement("fault", cause, text)


def check_mpi_trial(
    trial: MpiTrial, submission: Submission, has_active_port: bool
) -> Iterator[Measurement]:
    if trial.processes > trial.world_size:
        yield split_world(trial.processes, submission, f"A program built with {trial.compiler}")
        return
    if trial.exit_status != 0:
        ending = "hung" if trial.exit_status is None else f"exited with {trial.exit_status}"
        yield Measurement("note", "mpi-trial-failed", f"The MPI trial {ending}.")
    if trial.processes:
        used = " and ".join(_TRANSPORTS.get(name, name) for name in sorted(trial.transports))
        text = f"The MPI trial had a world of {trial.world_size}, and its data went over {used}."
        yield Measurement("note", "mpi-trial", text)
    if "tcp" in trial.transports and has_active_port:
        text = "The MPI trial used TCP, although the nodes have an active RDMA port."
        yield Measurement("suspect", "wrong-provider", text)


def check_account(account: JobAccount) -> Iterator[Measurement]:
    text = f"Slurm has job {account.id} as {account.state}"
    if account.peak_resident_bytes:
        text += f"; its largest task held {format_size(account.peak_resident_bytes)}"
    if account.requested_memory:
        text += f"; it asked for {account.requested_memory}"
    yield Measurement("note", ENDINGS.get(account.state, "job-state"), f"{text}.")
    if "OUT_OF_MEMORY" in (account.state, *account.step_states):
        yield Measurement("fault", "out-of-memory", "Slurm recorded a kill for lack of memory.")
