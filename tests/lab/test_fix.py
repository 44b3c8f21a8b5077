import json

import pytest

from tests.facilities.stacks import PSM3_SYSFS
from tests.lab import faults

# Each takes minutes under emulation. In CI, tests/live has `fix`.
pytestmark = pytest.mark.long

SOFT_MEMLOCK = {"before": "ulimit -S -l 64"}


@pytest.fixture
def fix(guest, guest_dir):
    def run(stack, command, prelude="", seconds=90, **fault):
        """The result, once its command has been seen to pass by itself under the same fault."""
        setting = f"{stack.environment}\n{prelude}\n"
        command = command.format(launcher=stack.launcher, app=stack.build("faulty"))
        options = f"--yes --json --timeout {seconds} --max-trials 8 --out record"
        script = f"mpidoctor fix {options} -- {command}"
        done = guest.run(setting + script, timeout=10 * seconds, **fault)
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        assert result["outcome"] == "fixed"
        assert "rank 1 of 2 ok" in guest.run(setting + result["command"], **fault).stdout
        (result["cure"],) = [t for t in result["trials"] if t["changes"] == result["changes"]]
        return result

    return run


def test_a_low_soft_memlock_is_raised(fix, ompi5):
    result = fix(ompi5, "{launcher} {app}", **SOFT_MEMLOCK)
    assert result["changes"] == ["raise the soft limit (ulimit -l)"]
    assert (result["cure"]["transport"], result["leaves_fast_network"]) == ("rdma", False)


def test_a_low_hard_memlock_gets_an_honest_fallback(fix, ompi5):
    result = fix(ompi5, "{launcher} {app}", **faults.LOW_MEMLOCK)
    assert (result["leaves_fast_network"], result["cure"]["transport"] != "rdma") == (True, True)
    assert any("memlock" in cure["command"] for cure in result["lasting_cures"])


def test_cache_growth_is_cured_by_a_cap(fix, ompi5):
    # A trial that passes takes up to 100 s on a busy host, and must not count as a hang.
    command = "{launcher} -x UCX_RNDV_THRESH=8192 {app} new-buffers 1200 4"
    result = fix(ompi5, command, seconds=240)
    assert "UCX_RCACHE_MAX_REGIONS" in result["command"]
    assert result["cure"]["transport"] == "rdma"


def test_the_qkey_is_avoided_by_another_provider(fix, impi):
    result = fix(impi, "{launcher} {app}", faults.PSM3, **PSM3_SYSFS)
    # Over Soft-RoCE, rxm sometimes crashes in MPI_Finalize, and the search then goes on to TCP.
    assert result["trials"][0]["changes"] == ["FI_PROVIDER=verbs"]
    assert result["changes"] in (["FI_PROVIDER=verbs"], ["FI_PROVIDER=tcp"])


def test_a_small_dev_shm_and_a_second_fault_are_both_cured(fix, ompi5):
    command = "mpirun -np 2 --oversubscribe --mca pml ob1 --mca btl self,sm {app} descriptors 400"
    result = fix(ompi5, command, "ulimit -S -n 300", **faults.SMALL_SHM)
    assert len(result["changes"]) == 2
    assert "backing_directory" in result["command"]
    assert "ulimit -S -n" in result["command"]
