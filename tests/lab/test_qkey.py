"""MPICH 4.1.2 with psm3, which tells of a refused Q_Key as "Cannot allocate memory"."""

import json
import re

import pytest

from tests.facilities.guest import lab_part
from tests.facilities.stacks import PSM3_SYSFS, Stack
from tests.support import excluded, explained, found

CONFIRMED = [("privileged-qkey", "confirmed")]
ERROR_STACK = """\
Abort(CODE): Fatal error in internal_Init: Other MPI error, error stack:
internal_Init(66)........: MPI_Init(argc=ADDRESS, argv=ADDRESS) failed
MPII_Init_thread(234)....:
MPID_Init(513)...........:
MPIDI_OFI_init_local(604):
create_vni_context(982)..: OFI endpoint open failed \
(ofi_init.c:982:create_vni_context:Cannot allocate memory)
"""
ORDINARY_QKEY = "export FI_PSM3_UUID=00FF007F-0000-0000-0000-00FF00FF00FF"


@pytest.fixture(scope="module")
def mpich41(guest):
    """This build's own libfabric lacks psm3, so it loads the plugin that Intel MPI brings."""
    folder, libfabric = guest.new_folder("mpich41"), lab_part("stacks/impi") / "lib" / "libfabric"
    (folder / "libpsm3-fi.so").symlink_to(libfabric / "prov" / "libpsm3-fi.so")
    return Stack(
        lab_part("stacks/mpich41"),
        folder,
        # The plugin needs fi_log and others, which libmpi hides.
        f"mpiexec -np 2 -genv LD_PRELOAD {libfabric}/libfabric.so.1",
        {
            "MPICH_CC": "gcc",
            "FI_PROVIDER_PATH": str(folder),
            # On one node psm3 would leave the adapter alone.
            "PSM3_DEVICES": "self,nic",
            # It cannot connect over Soft-RoCE, and need not: MPICH has its own shared memory.
            "FI_PSM3_LAZY_CONN": "1",
        },
    )


@pytest.fixture
def start(guest, guest_dir, mpich41):
    def run(before_the_job, job=None):
        job = job or f"{mpich41.launcher} {mpich41.build('faulty')}"
        return guest.run(f"{mpich41.environment}{before_the_job} {job}", timeout=900, **PSM3_SYSFS)

    return run


@pytest.mark.reproduces("privileged-qkey")
def test_the_job_prints_the_error_stack_and_run_confirms_the_qkey(start, guest_dir):
    done = start("mpidoctor run --out record --")
    printed = (done.stdout + done.stderr).partition("mpidoctor: the job ended")[0]
    assert "Failed to modify UD QP to INIT on rxe0: Operation not permitted" in printed
    plain = re.sub(r"Abort\(\d+\)", "Abort(CODE)", re.sub(r"0x\w+", "ADDRESS", printed))
    assert ERROR_STACK in plain.replace(" \n", "\n")

    result = explained(guest_dir / "record")
    assert (found(result), result["job_failed"]) == (CONFIRMED, True)

    (guest_dir / "job.log").write_text(printed)
    from_the_log = explained(guest_dir / "job.log")
    assert found(from_the_log)[0] == ("privileged-qkey", "likely")
    assert {"memlock-limit", "out-of-memory"} <= excluded(from_the_log)


@pytest.mark.long
def test_check_confirms_it_before_the_job(start):
    assert found(json.loads(start("mpidoctor check --json --").stdout)) == CONFIRMED


@pytest.mark.long
def test_fix_cures_it(start):
    done = start("mpidoctor fix --yes --json --timeout 90 --out record --")
    result = json.loads(done.stdout)
    assert (result["outcome"], found(result)) == ("fixed", CONFIRMED), done.stderr
    assert "rank 1 of 2 ok" in start("", result["command"]).stdout


@pytest.mark.long
def test_with_an_ordinary_qkey_the_same_job_is_clean(start, guest_dir):
    done = start(f"{ORDINARY_QKEY}\nmpidoctor run --timeout 90 --out record --")
    assert (done.returncode, done.stdout.count("of 2 ok")) == (0, 2), done.stderr
    assert found(explained(guest_dir / "record")) == []
