"""The guest does what the other tests rely on."""

import subprocess

import pytest

from tests.facilities.guest import GuestError
from tests.facilities.stacks import PSM3_SYSFS, again_if_mvapich_hangs_at_exit
from tests.support import ROOT


def test_scripts_run_as_an_ordinary_user(guest):
    done = guest.run("id -un; ulimit -l; touch ~/file && echo oops >/dev/stderr; exit 3")
    assert (done.returncode, done.stdout, done.stderr) == (3, "user\nunlimited\n", "oops\n")
    assert guest.run("id -un", root=True).stdout == "root\n"


def test_a_timeout_ends_every_process_and_undoes_the_fault(guest):
    group = "/sys/fs/cgroup/job"
    with pytest.raises(subprocess.TimeoutExpired) as expired:
        guest.run(
            "ulimit -Hl; cat /proc/self/cgroup; setsid sleep 999 & sleep 999",
            before=f"ulimit -l 64; mkdir {group}; echo $$ >{group}/cgroup.procs",
            after=f"rmdir {group}",
            timeout=10,
        )
    assert expired.value.stdout == "64\n0::/job\n"
    assert guest.run(f"pgrep sleep; ls -d {group}; ulimit -Hl").stdout == "unlimited\n"


def test_a_fault_that_cannot_be_injected_is_an_error(guest):
    with pytest.raises(GuestError, match="`before` failed"):
        guest.run("true", before="touch /run/fault; false; true", after="rm /run/fault")
    assert guest.run("test -e /run/fault").returncode == 1


def test_the_folder_is_shared_both_ways(guest, guest_dir):
    for text in ("first", "the second"):
        (guest_dir / "in").write_text(text)
        assert guest.run("cat in | tee out").stdout == text
        assert (guest_dir / "out").read_text() == text
    mapping = "import mmap; file = open('out', 'r+b'); mmap.mmap(file.fileno(), 0)[:3] = b'THE'"
    done = guest.run(f'python3 -c "{mapping}"; flock out flock -n -E 7 out true')
    assert (done.returncode, done.stderr) == (7, "")
    assert (guest_dir / "out").read_text() == "THE second"


def test_gcc_and_mpidoctor_work(guest, guest_dir):
    (guest_dir / "five.c").write_text("int main(void) { return 5; }")
    assert guest.run("gcc five.c && ./a.out").returncode == 5
    done = guest.run(f"mpidoctor explain --json {ROOT}/tests/logs/memlock-limit.ucx.log")
    assert '"memlock-limit"' in done.stdout, done.stderr


@pytest.mark.parametrize("name", ["ompi5", "mvapich", "impi"])
@pytest.mark.long
def test_each_stack_moves_data_over_rdma(guest, request, name):
    stack = request.getfixturevalue(name)
    counter = "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"
    sent = int(guest.run(counter).stdout)
    job = f"{stack.environment} {stack.launcher} {stack.build('faulty')}"
    done = again_if_mvapich_hangs_at_exit(lambda: guest.run(job, timeout=120))
    assert done.returncode == 0, done.stderr
    assert "rank 1 of 2 ok" in done.stdout
    assert int(guest.run(counter).stdout) > sent


def test_psm3_accepts_the_device_under_the_overlay(guest, impi):
    psm3 = (
        "FI_PROVIDER=psm3 PSM3_DEVICES=self,nic FI_PSM3_UUID=ffffffff-ffff-4fff-8fff-ffffffffffff"
    )
    job = f"{psm3} {impi.launcher} {impi.build('faulty')} 2>&1"
    done = guest.run(impi.environment + job, **PSM3_SYSFS)
    assert "UD QP to INIT on rxe0: Operation not permitted" in done.stdout
    assert guest.run("test -e /sys/class/infiniband/rxe0/device").returncode == 1
