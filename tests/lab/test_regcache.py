"""A registration cache that misses unmaps, over Soft-RoCE. The jobs exit with 0."""

import dataclasses
import json
import shutil

import pytest

from mpidoctor.tracer.build import tracer_library
from tests.facilities import programs
from tests.facilities.guest import lab_part
from tests.support import explained, found, notes_named

STALE = [("regcache-stale", "confirmed")]
OVER_RDMA = "-x UCX_RNDV_THRESH=8192"


@pytest.fixture(scope="module", autouse=True)
def built_tracer(guest):
    """Compiled on the host, which is many times faster than under emulation."""
    library = shutil.copy(tracer_library(), guest.new_folder("tracer"))
    assert guest.run(f"install -D -t ~/.cache/mpidoctor {library}").returncode == 0


@pytest.fixture(scope="module")
def ompi411(guest, ompi5):
    folder = guest.new_folder("ompi411")
    return dataclasses.replace(ompi5, prefix=lab_part("stacks/ompi411"), folder=folder)


@pytest.fixture(scope="module")
def deaf(ompi411):
    """The option that preloads the founding defect."""
    prefix = ompi411.prefix
    ucx = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,--no-as-needed,-rpath,{prefix}/lib"]
    compiler = ["gcc", "-shared", "-fPIC", *ucx, "-lucs", "-lucm"]
    library = programs.build("deaf_cache", ompi411.folder, compiler)
    return f"-x LD_PRELOAD={library}"


@pytest.fixture
def traced(guest, guest_dir):
    def run(stack, arguments, options=""):
        """The number of wrong messages of 8, and the diagnosis."""
        job = f"{stack.launcher} {OVER_RDMA} {options} {stack.build('remapped')} {arguments}"
        done = guest.run(f"{stack.environment}mpidoctor run --trace --out record -- {job}")
        assert done.returncode == 0, done.stderr
        result = explained(guest_dir / "record")
        assert not notes_named(result, "trace-incomplete")
        return int(done.stdout.partition(" of 8 messages")[0].split()[-1]), result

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


def test_check_passes_the_same_stack_without_the_defect(checked, ompi411):
    result = checked(ompi411)
    assert found(result) == []
    assert "also arrived intact" in notes_named(result, "mpi-trial")[0]["text"]


def test_the_founding_defect_is_confirmed(traced, ompi411, deaf):
    wrong, result = traced(ompi411, "munmap bcast", deaf)
    assert (wrong, found(result)) == (4, STALE)
    (finding,) = result["findings"]
    assert finding["summary"].startswith("The job's results may be wrong")
    assert "MPI_Bcast, called at remapped.c:" in finding["summary"]
    assert finding["values"]["transfers"] == 2 * wrong


def test_the_tracer_does_not_defeat_the_hooks(traced, ompi411):
    wrong, result = traced(ompi411, "munmap bcast")
    assert (wrong, found(result)) == (0, [])


def test_data_that_the_adapter_writes_to_old_pages_is_seen(traced, ompi5):
    wrong, result = traced(ompi5, "receiver isend")
    assert (wrong, found(result)) == (4, STALE)
    (finding,) = result["findings"]
    assert (finding["ranks"], finding["values"]["transfers"]) == ("1", wrong)
    assert "the adapter wrote the data of MPI_Irecv" in finding["summary"]


def test_a_bare_system_call_is_confirmed_and_cured(guest, guest_dir, ompi5):
    job = f"{ompi5.launcher} {OVER_RDMA} {ompi5.build('remapped')} raw bcast"
    done = guest.run(f"{ompi5.environment}mpidoctor fix --yes --json -- {job}", timeout=900)
    result = json.loads(done.stdout)
    assert (done.returncode, result["outcome"], found(result)) == (0, "fixed", STALE)
    assert result["changes"] == ["UCX_RCACHE_ENABLE=n"]
    assert "slower" in result["costs"][0]
    assert not result["leaves_fast_network"]
    assert "0 of 8 messages were wrong" in guest.run(ompi5.environment + result["command"]).stdout


@pytest.mark.long
def test_the_founding_defect_is_cured(guest, guest_dir, ompi411, deaf):
    job = f"{ompi411.launcher} {OVER_RDMA} {deaf} {ompi411.build('remapped')} munmap bcast"
    done = guest.run(f"{ompi411.environment}mpidoctor fix --yes --json -- {job}", timeout=900)
    result = json.loads(done.stdout)
    assert (result["outcome"], result["leaves_fast_network"]) == ("fixed", False)
    assert "0 of 8 messages were wrong" in guest.run(ompi411.environment + result["command"]).stdout


@pytest.mark.long
@pytest.mark.parametrize("arguments", ["raw send", "raw isend", "raw allreduce", "discard send"])
def test_other_calls_and_releases_are_confirmed(traced, ompi5, arguments):
    wrong, result = traced(ompi5, arguments)
    assert (wrong > 0, found(result)) == (True, STALE)


@pytest.mark.parametrize(
    "arguments",
    [
        # UCX keeps the registration until the next large message, and a small one comes first.
        "munmap small",
        *(
            pytest.param(each, marks=pytest.mark.long)
            for each in ("once bcast", "munmap isend", "free allreduce", "kept send")
        ),
    ],
)
def test_jobs_that_only_look_like_it_are_clean(traced, ompi5, arguments):
    wrong, result = traced(ompi5, arguments)
    assert (wrong, found(result)) == (0, [])
