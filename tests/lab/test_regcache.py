"""A registration cache that misses unmaps, over Soft-RoCE. The jobs exit with 0."""

import dataclasses
import json
import shutil

import pytest

from mpidoctor.tracer.build import tracer_library
from mpidoctor.tracer.tables import MISSED_BUFFERS, read_trace
from tests.facilities import programs
from tests.facilities.guest import lab_part
from tests.support import explained, found, notes_named

STALE = [("regcache-stale", "confirmed")]
OVER_RDMA = "-x UCX_RNDV_THRESH=8192"


@pytest.fixture(scope="module", autouse=True)
def library(guest):
    """Compiled on the host, which is many times faster than under emulation."""
    path = shutil.copy(tracer_library(), guest.new_folder("tracer"))
    assert guest.run(f"install -D -t ~/.cache/mpidoctor {path}").returncode == 0
    return path


@pytest.fixture(scope="module")
def ompi411(guest, ompi5):
    folder = guest.new_folder("ompi411")
    return dataclasses.replace(ompi5, prefix=lab_part("stacks/ompi411"), folder=folder)


@pytest.fixture(scope="module")
def deaf(ompi411):
    """The option that preloads a library which hides unmaps from UCX."""
    prefix = ompi411.prefix
    ucx = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,--no-as-needed,-rpath,{prefix}/lib"]
    compiler = ["gcc", "-shared", "-fPIC", *ucx, "-lucs", "-lucm"]
    library = programs.build("deaf_cache", ompi411.folder, compiler)
    return f"-x LD_PRELOAD={library}"


def wrong_messages(done):
    assert done.returncode == 0, done.stderr
    return int(done.stdout.partition(" of 8 messages")[0].split()[-1])


@pytest.fixture
def preloaded(guest, guest_dir, library):
    """The tracer alone, in a fraction of the time that `run` takes under emulation."""

    def run(stack, arguments, options=""):
        """The number of wrong messages, and for each rank its (times, was_written)."""
        tracer = f"env LD_PRELOAD={library} MPIDOCTOR_TRACE_DIR={guest_dir}"
        job = f"{OVER_RDMA} {options} {tracer} {stack.build('remapped')} {arguments}"
        wrong = wrong_messages(guest.run(f"{stack.environment}{stack.launcher} {job}"))
        traces = sorted(map(read_trace, guest_dir.glob("*.trace")), key=lambda each: each.rank)
        assert not any(each.flags & MISSED_BUFFERS for each in traces)
        return wrong, [[(x.times, x.was_written) for x in each.stale_uses] for each in traces]

    return run


@pytest.fixture
def checked(guest, guest_dir):
    def run(stack, options=""):
        command = f"mpidoctor check --mpi --no-paths --json -- {stack.launcher} {options}"
        return json.loads(guest.run(stack.environment + command).stdout)

    return run


def test_check_confirms_a_cache_that_hears_of_no_unmap(checked, ompi411, deaf):
    result = checked(ompi411, deaf)
    assert found(result) == STALE
    assert "wrong results without any message" in result["findings"][0]["summary"]


@pytest.mark.long
def test_check_passes_the_same_stack_without_the_defect(checked, ompi411):
    result = checked(ompi411)
    assert found(result) == []
    assert "also arrived intact" in notes_named(result, "mpi-trial")[0]["text"]


@pytest.mark.reproduces("regcache-stale")
def test_a_cache_that_misses_unmaps_is_confirmed(guest, guest_dir, ompi411, deaf):
    job = f"{ompi411.launcher} {OVER_RDMA} {deaf} {ompi411.build('remapped')} munmap bcast"
    done = guest.run(f"{ompi411.environment}mpidoctor run --trace --out record -- {job}")
    wrong, result = wrong_messages(done), explained(guest_dir / "record")
    assert (wrong, found(result)) == (4, STALE)
    (finding,) = result["findings"]
    assert finding["summary"].startswith("The job's results may be wrong")
    assert "MPI_Bcast, called at remapped.c:" in finding["summary"]
    assert finding["values"]["transfers"] == 2 * wrong


def test_ucx_1_9_with_its_own_hooks_is_innocent(preloaded, ompi411):
    assert preloaded(ompi411, "munmap bcast") == (0, [[], []])


def test_a_bare_system_call_is_seen_on_both_sides(preloaded, ompi5):
    assert preloaded(ompi5, "raw bcast") == (4, [[(4, False)], [(4, False)]])


@pytest.mark.long
def test_data_that_the_adapter_writes_to_old_pages_is_seen(preloaded, ompi5):
    assert preloaded(ompi5, "receiver isend") == (4, [[], [(4, True)]])


def test_a_late_deregistration_is_innocent(preloaded, ompi5):
    """UCX keeps the registration until the next large message, and a small one comes first."""
    assert preloaded(ompi5, "munmap small") == (0, [[], []])


@pytest.mark.long
def test_the_remedy_cures_it(preloaded, ompi5):
    assert preloaded(ompi5, "raw bcast", "-x UCX_RCACHE_ENABLE=n") == (0, [[], []])


@pytest.mark.long
@pytest.mark.parametrize("arguments", ["raw allreduce", "discard send"])
def test_other_calls_and_releases_are_seen(preloaded, ompi5, arguments):
    wrong, uses = preloaded(ompi5, arguments)
    assert wrong > 0 and any(uses)


@pytest.mark.long
@pytest.mark.parametrize("arguments", ["once bcast", "munmap isend", "free allreduce"])
def test_jobs_that_only_look_like_it_are_innocent(preloaded, ompi5, arguments):
    assert preloaded(ompi5, arguments) == (0, [[], []])


@pytest.mark.long
@pytest.mark.parametrize("defect", ["deaf", "raw"])
def test_fix_proves_a_cure(guest, guest_dir, ompi411, ompi5, deaf, defect):
    stack, options, release = (ompi5, "", "raw") if defect == "raw" else (ompi411, deaf, "munmap")
    job = f"{stack.launcher} {OVER_RDMA} {options} {stack.build('remapped')} {release} bcast"
    done = guest.run(f"{stack.environment}mpidoctor fix --yes --json -- {job}", timeout=1800)
    result = json.loads(done.stdout)
    assert (done.returncode, result["outcome"], found(result)) == (0, "fixed", STALE)
    assert result["costs"] and not result["leaves_fast_network"]
    assert wrong_messages(guest.run(stack.environment + result["command"])) == 0
