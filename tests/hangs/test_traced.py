"""What `run --trace` proves about real jobs that stand still, and what it must not."""

import contextlib
import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpidoctor.detect.waits.world import LEAST_SECONDS, worlds_of
from mpidoctor.errors import MpidoctorError
from mpidoctor.record import store
from mpidoctor.record.calls import WORLD
from mpidoctor.tracer.build import tracer_library
from mpidoctor.tracer.collect import update_trace
from tests.facilities import needs
from tests.hangs.jobs import PROGRAMS, built_fortran, four_ranks, line_of, timed_out
from tests.support import MPIDOCTOR, excluded, explained, found, notes_named

RING = "0 waits for 1{0}, tag 7{1}; 1 waits for 2{0}, tag 7{1}; 2 waits for 3{0}, tag 7{1}; 3 waits for 0"  # noqa: E501
# By job: the ranks, what the summary says, and the line that it names.
DEADLOCKS = {
    "openmpi hangs recv-cycle": ("0-3", RING.format("", ""), "hangs.c recv-cycle"),
    "mpich hangs recv-cycle": ("0-3", RING.format("", ""), "hangs.c recv-cycle"),
    "openmpi hangs send-cycle": ("0-3", RING.format(" to receive", ""), "hangs.c send-cycle"),
    "mpich hangs send-cycle": ("0-3", RING.format(" to receive", ""), "hangs.c send-cycle"),
    "openmpi fortran recv-cycle": ("0-3", RING.format("", ""), "hangs.f90 recv-cycle"),
    "openmpi python recv-cycle": ("0-3", RING.format("", ""), "hangs.py recv-cycle"),
    "openmpi f08 -": ("0-3", "1, tag 7, on a communicator of 4 ranks", "calls.f90 wait-cycle"),
    "mpich f08 -": ("0-3", "1, tag 7, on a communicator of 4 ranks", "calls.f90 wait-cycle"),
    "openmpi calls wrong-tag": ("0-1", "1, tag 7; 1 waits for 0, tag 7", "calls.c receive"),
    "mpich calls wrong-tag": ("0-1", "1, tag 7; 1 waits for 0, tag 7", "calls.c receive"),
    "openmpi calls halves": ("1,3", "1 waits for 3 to join it in MPI_Barrier", "calls.c halves"),
    "mpich calls halves": ("1,3", "3 waits for 1, tag 7, on a communicator of 2", "calls.c halves"),
    "mpich calls anyone": ("0-1", "0 waits for any rank, such as 1, any tag", "calls.c receive"),
    "openmpi calls early-end": ("0-1", "1 has called MPI_Finalize", "calls.c receive"),
}
MISMATCHES = {
    "openmpi hangs mismatch": ("hangs.c", 2),
    "mpich hangs mismatch": ("hangs.c", 2),
    "mpich fortran mismatch": ("hangs.f90", 1),
    "openmpi python mismatch": ("hangs.py", 1),
}
# By job: how many of its ranks come to wait.
INNOCENT = {
    "mpich hangs collectives": 0,
    "openmpi hangs ring": 0,
    "openmpi hangs serial": 3,
    "mpich calls one-sleeps": 3,
    "openmpi calls buffered": 3,
    "mpich calls thread": 4,
    "mpich loses ring": 4,
}


def once_in_ci(jobs):
    """A job that also runs under MPICH is `long` under Open MPI."""
    twins = {each.replace("mpich", "openmpi") for each in jobs if each.startswith("mpich")}
    return [pytest.param(x, marks=pytest.mark.long if x in twins else ()) for x in jobs]


def program(mpi, name):
    if name == "python":
        return [needs.program("/usr/bin/python3", "python3-mpi4py"), PROGRAMS / "hangs.py"]
    if name == "fortran":
        return [built_fortran(mpi)]
    if name in ("hangs", "calls"):
        return [mpi.build(name)]
    built = mpi.folder / name
    if name == "f08":
        compiler = [mpi.mpicc.replace("mpicc", "mpif90"), "-g", PROGRAMS / "calls.f90"]
    else:
        compiler = [mpi.mpicc, "-shared", "-fPIC", PROGRAMS / "loses.c"]
    subprocess.run([*compiler, "-o", built], check=True, cwd=mpi.folder)
    after_ours = f'LD_PRELOAD="$LD_PRELOAD:{built}" exec "$0" "$@"'
    return [built] if name == "f08" else ["sh", "-c", after_ours, mpi.build("hangs")]


def traced_ranks(folder):
    try:
        record = store.load_record(folder)
    except MpidoctorError:
        return []
    update_trace(folder, record)
    worlds = worlds_of(record.trace) if record.trace else []
    return [rank for world in worlds for rank in world.ranks.values()]


def has_settled(ranks, waiting):
    """Whether so many ranks have long waited or, for none, all have long been at work."""
    if len(ranks) < 4 or any(map(is_in_first_barrier, ranks)):
        return False
    if not waiting:
        return all(len(rank.calls.recent) > 4 and rank.process.seconds > 2 for rank in ranks)
    return sum(rank.waited >= LEAST_SECONDS for rank in ranks) >= waiting


def is_in_first_barrier(rank):
    numbers = [(each.communicator, each.count) for each in rank.last.operations]
    return rank.waited and (rank.last.function, numbers) == ("MPI_Barrier", [(WORLD, 1)])


def killed(job, folder, waiting):
    """The diagnosis of a job whose ranks all got SIGKILL once it had settled."""
    command = [*MPIDOCTOR, "run", "--trace", "--timeout", "60", "--out", folder, "--", *job]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, **quiet) as run:
        ranks = []
        while run.poll() is None and not has_settled(ranks, waiting):
            time.sleep(1)
            ranks = traced_ranks(folder)
        for rank in ranks if run.poll() is None else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(rank.process.pid, signal.SIGKILL)
    return explained(folder)


@pytest.fixture(scope="module")
def after_sigkill(request, openmpi, mpich, tmp_path_factory):
    """The diagnoses by job, of those that the chosen tests need. A few run side by side."""
    tracer_library()
    specs = (getattr(item, "callspec", None) for item in request.session.items)
    names = {spec.params.get("traced_job") for spec in specs if spec} - {None}
    with ThreadPoolExecutor(3) as pool:
        jobs = {}
        for name in sorted(names):
            stack, source, mode = name.split()
            mpi = {"openmpi": openmpi, "mpich": mpich}[stack]
            job = four_ranks(mpi, "nice", *program(mpi, source), mode)
            folder = tmp_path_factory.mktemp("traced") / "record"
            jobs[name] = (job, folder, INNOCENT.get(name, 4))
        return dict(zip(jobs, pool.map(killed, *zip(*jobs.values()))))


def confirmed(diagnosis, cause):
    assert [each for each in found(diagnosis) if each[1] != "possible"] == [(cause, "confirmed")]
    return diagnosis["findings"][0]


def evidence(finding):
    return "\n".join(each["text"] for each in finding["evidence"])


@pytest.mark.parametrize("traced_job", once_in_ci(DEADLOCKS))
def test_a_deadlock_is_proved_with_its_cycle(after_sigkill, traced_job):
    ranks, cycle, line = DEADLOCKS[traced_job]
    finding = confirmed(after_sigkill[traced_job], "deadlock")
    assert finding["ranks"] == ranks
    assert cycle in finding["summary"]
    assert re.search(rf"at {line_of(*line.split())}\b", finding["summary"])
    if "wrong-tag" in traced_job:
        assert "Rank 0 has sent rank 1 a message with tag 8" in evidence(finding)
        assert f"ranks 2-3 in MPI_Barrier at {line_of('calls.c', 'last-barrier')}" in evidence(
            finding
        )


@pytest.mark.parametrize("traced_job", once_in_ci(MISMATCHES))
def test_a_mismatch_is_proved_with_the_call_at_which_the_ranks_parted(after_sigkill, traced_job):
    source, number = MISMATCHES[traced_job]
    finding = confirmed(after_sigkill[traced_job], "collective-mismatch")
    assert (finding["ranks"], finding["values"]["collective"]) == ("1", number)
    odd, rest = line_of(source, "mismatch-odd"), line_of(source, "mismatch-rest")
    assert f"rank 1 called MPI_Bcast with root 3 at {odd}" in finding["summary"]
    assert f"ranks 0,2-3 called MPI_Allreduce at {rest}" in finding["summary"]


@pytest.mark.parametrize("traced_job", ["openmpi calls roots"])
def test_so_is_a_root_that_differs(after_sigkill, traced_job):
    finding = confirmed(after_sigkill[traced_job], "collective-mismatch")
    assert finding["ranks"] == "2"
    assert "rank 2 called MPI_Bcast with root 1" in finding["summary"]


@pytest.mark.parametrize("traced_job", INNOCENT)
def test_a_wait_that_could_end_is_not_proved_a_deadlock(after_sigkill, traced_job):
    diagnosis = after_sigkill[traced_job]
    assert "Traced 4 ranks" in notes_named(diagnosis, "trace-summary")[0]["text"]
    causes = {cause for cause, confidence in found(diagnosis) if confidence == "confirmed"}
    assert not causes & {"deadlock", "collective-mismatch"}
    assert bool(notes_named(diagnosis, "unproved-cycle")) == ("thread" in traced_job)
    if "loses" in traced_job:
        assert "deadlock" in excluded(diagnosis)
        [lost] = notes_named(diagnosis, "message-undelivered")
        assert lost["text"].index("rank 2 on") < lost["text"].index("tag 7 that rank 1 on")


@pytest.mark.parametrize(
    ("stack", "mode", "cause"),
    [("mpich", "wait-cycle", "deadlock"), ("openmpi", "mismatch", "collective-mismatch")],
)
def test_the_proof_comes_after_a_timeout_too(request, tmp_path, stack, mode, cause):
    mpi = request.getfixturevalue(stack)
    tracer_library()
    ended = timed_out(four_ranks(mpi, mpi.build("hangs"), mode), tmp_path, "--trace")
    confirmed(ended.diagnosis, cause)
    assert "tracer-" not in str(ended.diagnosis["rank_groups"])
    assert {place.partition(":")[0] for _, _, place in ended.groups} == {"hangs.c"}
