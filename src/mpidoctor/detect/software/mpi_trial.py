"""What the small MPI program of `check --mpi` showed."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.growth import stale
from mpidoctor.detect.signal import Grade, Signal, note, phrase, signal

_KEPT, _RELEASES = "kept", ("munmap", "free")
_TRANSPORTS = {
    "rdma": "RDMA",
    "adapter": "the RDMA adapter, it seems (it was open, but its port counters stood still)",
    "tcp": "TCP",
    "other": "neither TCP nor an RDMA adapter (shared memory or UDP)",
    "none": "nothing, since one rank has no peer",
}


def detect_mpi_trial(parsed: ParsedCase) -> Iterator[Signal]:
    for record in parsed.checks:
        trial = record.manifest.mpi_trial
        if trial is None:
            continue
        if trial.processes > trial.world_size:
            is_srun = record.manifest.submission.launcher == "srun"
            cause = "pmi-mismatch" if is_srun else "library-mismatch"
            yield signal(
                Grade.PROOF, cause, "world-split", mpicc=trial.compiler, worlds=trial.processes
            )
            continue
        if trial.exit_status is None:
            is_done = _RELEASES[-1] in trial.wrong_data
            yield note("mpi-trial-failed", "mpi-trial-never-ended" if is_done else "mpi-trial-hung")
        elif trial.exit_status:
            yield note("mpi-trial-failed", "mpi-trial-failed", status=trial.exit_status)
        if trial.processes:
            used = tuple(_TRANSPORTS.get(name, name) for name in sorted(trial.transports))
            is_intact = all(trial.wrong_data.get(step) == 0 for step in (_KEPT, *_RELEASES))
            reuse = phrase("trial-got-new-data") if is_intact else None
            yield note(
                "mpi-trial", "mpi-trial", world=trial.world_size, transports=used, reuse=reuse
            )
        yield from _wrong_data(trial.wrong_data)


def _wrong_data(wrong: dict[str, int]) -> Iterator[Signal]:
    """Yield a signal for wrong data. A pass clears nothing: programs unmap in other ways too."""
    calls = tuple(step for step in _RELEASES if wrong.get(step))
    ranks = max(wrong.values(), default=0)
    if calls and wrong.get(_KEPT) == 0:
        yield signal(Grade.PROOF, stale.CAUSE, "trial-got-old-data", ranks=ranks, calls=calls)
    elif ranks:
        yield signal(Grade.FITS, stale.CAUSE, "trial-got-wrong-data", ranks=ranks)
