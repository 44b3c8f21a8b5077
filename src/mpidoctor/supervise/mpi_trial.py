"""Build a small MPI program with the site's compiler, and run it with the job's launcher."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mpidoctor.detect.evidence.software import settings_in_effect
from mpidoctor.errors import InputError
from mpidoctor.knowledge.settings import merged_settings
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.logs.commands import read_settings
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.record import MpiTrial
from mpidoctor.supervise.process import Captured

_SOURCE = Path(__file__).with_suffix(".c")
_RANK = re.compile(rb"@mpidoctor-rank:(\d+):(\d+):(\w+)@")
_REUSE = re.compile(rb"@mpidoctor-reuse:(\w+):([01])@")
_KEPT_LINES = 500
_COMPILE_SECONDS = 120
_LAST_STEP = b"free"
# Some libraries never leave MPI_Finalize. The ranks get this long, or as long as they took so far.
_FINALIZE_SECONDS = 10.0
_UCX_SHARED_MEMORY = ("sm", "shm", "mm", "posix", "sysv", "xpmem")
# Each library ignores the others' names.
_NO_SHARED_MEMORY = {
    "OMPI_MCA_btl": "^vader,sm,smcuda",
    "UCX_TLS": "^sm,shm",
    "MPIR_CVAR_NOLOCAL": "1",
    "MV2_USE_SHARED_MEM": "0",
    "I_MPI_SHM": "off",
    "PSM2_DEVICES": "self,hfi",
    "PSM3_DEVICES": "self,nic",
    "FI_EFA_ENABLE_SHM_TRANSFER": "0",
}


def run_mpi_trial(
    line: LaunchLine, timeout: float, node: NodeReport
) -> tuple[MpiTrial, list[bytes]]:
    """Run the trial, and return its result and what it printed."""
    compiler = _compiler(line)
    line = line.with_settings(_without_shared_memory(line, node))
    output: list[bytes] = []
    ranks: list[tuple[bytes, bytes, bytes]] = []
    reuses: list[tuple[bytes, bytes]] = []
    with built_program(line, _SOURCE) as program:
        command = line.with_program(lambda _: [program])
        with Captured(command) as job:
            started = answered = time.monotonic()
            for text in job.lines(timeout, with_pauses=True):
                if _RANK.search(text) or _REUSE.search(text):
                    ranks += _RANK.findall(text)
                    reuses += _REUSE.findall(text)
                    answered = time.monotonic()
                elif text and len(output) < _KEPT_LINES:
                    output.append(text)
                patience = max(_FINALIZE_SECONDS, answered - started)
                if time.monotonic() > answered + patience and _have_all_finished(ranks, reuses):
                    job.timed_out = True
                    break
    trial = MpiTrial(
        compiler=shlex.join(compiler),
        exit_status=None if job.timed_out else job.process.returncode,
        processes=len(ranks),
        world_size=min((int(size) for _, size, _ in ranks), default=0),
        transports=dict(Counter(transport.decode() for _, _, transport in ranks)),
        wrong_data=_wrong_data(reuses, len(ranks)),
    )
    return trial, output


def _have_all_finished(
    ranks: list[tuple[bytes, bytes, bytes]], reuses: list[tuple[bytes, bytes]]
) -> bool:
    return bool(ranks) and sum(step == _LAST_STEP for step, _ in reuses) >= int(ranks[0][1])


def _wrong_data(reuses: list[tuple[bytes, bytes]], processes: int) -> dict[str, int]:
    """By step, the ranks that received wrong data. It is 0 only if all of them answered."""
    answered = Counter(step for step, _ in reuses)
    wrong = Counter(step for step, is_wrong in reuses if is_wrong == b"1")
    return {x.decode(): wrong[x] for x in answered if wrong[x] or answered[x] == processes}


def _without_shared_memory(line: LaunchLine, node: NodeReport) -> dict[str, str]:
    """The settings to add. They keep what the job, or a file of its node, has chosen."""
    present = {**os.environ, **settings_in_effect(node), **read_settings(shlex.join(line.words))}
    changes = merged_settings(_NO_SHARED_MEMORY, present)
    listed = present.get("UCX_TLS", "all")
    if listed not in ("", "all") and not listed.startswith("^"):
        kept = [name for name in listed.split(",") if name not in _UCX_SHARED_MEMORY]
        changes["UCX_TLS"] = ",".join(kept) or listed
    return changes


@contextlib.contextmanager
def built_program(line: LaunchLine, source: Path) -> Iterator[str]:
    """Yield the path of one of our MPI programs, built for the line's MPI."""
    # The current folder is the one most likely to be on every node.
    parent = "." if os.access(".", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".mpidoctor-", dir=parent) as folder:
        program = os.path.abspath(os.path.join(folder, source.stem))
        _build(_compiler(line), source, program)
        yield program


def _compiler(line: LaunchLine) -> list[str]:
    """Return $MPICC, else the mpicc that belongs to the launcher, else the one on PATH."""
    try:
        if chosen := shlex.split(os.environ.get("MPICC", "")):
            return chosen
    except ValueError as error:
        raise InputError(f"MPICC is not a command: {error}") from None
    candidates = ["mpicc"]
    if line.launcher and not line.family.belongs_to_scheduler:
        folder, name = os.path.split(line.path or "")
        suffix = os.path.splitext(name)[1]
        candidates = [f"{folder}/mpicc{suffix}", f"{folder}/mpicc", "mpicc"]
    for candidate in candidates:
        if path := shutil.which(candidate):
            return [path]
    raise InputError("--mpi needs mpicc: load your MPI module, or name the compiler in MPICC")


def _build(compiler: list[str], source: Path, program: str) -> None:
    with Captured([*compiler, str(source), "-o", program]) as build:
        messages = [line.decode(errors="replace") for line in build.lines(_COMPILE_SECONDS)]
    if build.process.returncode:
        reason = next((text for text in messages if "rror" in text), " ".join(messages[:2]))
        raise InputError(
            f"{compiler[0]} cannot build the MPI trial (MPICC names another): {reason}"
        )
