import pytest

from tests.facilities import stacks
from tests.lab import faults
from tests.support import explained, found, notes_named


@pytest.fixture
def traced(guest, guest_dir):
    def run(stack, arguments, setup="", **fault):
        command = f"{stack.launcher} {arguments.format(stack.build('faulty'))}"
        script = f"{stack.environment}\n{setup}\nmpidoctor run --trace --out record -- {command}"
        return guest.run(script, **fault), explained(guest_dir / "record")

    return run


@pytest.mark.long
def test_ever_new_buffers_are_counted_exactly(traced, ompi5):
    done, result = traced(ompi5, "-x UCX_RNDV_THRESH=8192 {} new-buffers 1000 5")
    assert (done.returncode, found(result)) == (0, [("regcache-growth", "confirmed")])
    summary = result["findings"][0]["summary"]
    assert "62.5 MiB pinned in 1,000 live registrations" in summary
    assert "under MPI_Bcast, called at faulty.c:" in summary
    assert "in broadcast_from" in summary
    assert "ucs_rcache_create_region" in result["findings"][0]["evidence"][1]["text"]


@pytest.mark.parametrize("name", ["ompi5", pytest.param("mvapich", marks=pytest.mark.long)])
def test_a_healthy_job_has_its_queues_counted_and_no_finding(request, traced, guest_dir, name):
    stack = request.getfixturevalue(name)
    done, result = stacks.again_if_mvapich_hangs_at_exit(
        lambda: traced(stack, "{} exchange 50 50"), guest_dir / "record"
    )
    assert (done.returncode, found(result)) == (0, [])
    assert "QPs" in notes_named(result, "trace-summary")[0]["text"]
    assert not notes_named(result, "failed-call")


@pytest.mark.reproduces("privileged-qkey")
@pytest.mark.long
def test_the_refused_qkey_is_confirmed_from_the_failed_call(traced, impi):
    _, result = traced(impi, "{}", faults.PSM3, **stacks.PSM3_SYSFS)
    assert found(result) == [("privileged-qkey", "confirmed")]
    summary = result["findings"][0]["summary"]
    assert summary.startswith("ibv_modify_qp(")
    assert "qkey=0xffffffff" in summary
    assert "EPERM" in summary
