import time

import pytest

from tests.lab import faults
from tests.support import excluded, explained, found, notes_named

MMAP_CAUSES = {"map-count-limit", "address-space-limit", "overcommit-limit"}
REGISTER_BUFFERS = "-x UCX_RNDV_THRESH=8192"


@pytest.fixture
def watched(guest, guest_dir):
    def run(stack, arguments, options="", launcher=None, **fault):
        command = f"{launcher or stack.launcher} {arguments.format(stack.build('faulty'))}"
        script = f"{stack.environment}\nmpidoctor run --out record {options} -- {command}"
        return guest.run(script, **fault), explained(guest_dir / "record")

    return run


@pytest.mark.reproduces
@pytest.mark.parametrize(
    ("cause", "program", "fault"),
    [
        ("map-count-limit", "{} no-mappings", faults.sysctl(vm__max_map_count=4000)),
        pytest.param(
            *("address-space-limit", "{} no-memory", {"before": "ulimit -d 600000"}),
            marks=pytest.mark.long,
        ),
        pytest.param(
            *("overcommit-limit", "{} no-memory", faults.strict_overcommit(1200)),
            marks=pytest.mark.long,
        ),
    ],
    ids=["map-count", "data-limit", "overcommit"],
)
def test_one_message_is_traced_to_each_of_its_three_causes(watched, ompi5, cause, program, fault):
    done, result = watched(ompi5, f"{REGISTER_BUFFERS} {program}", **fault)
    assert "Failed to allocate page table directory" in done.stdout + done.stderr
    assert found(result)[0] == (cause, "confirmed")
    assert MMAP_CAUSES - {cause} <= excluded(result)


@pytest.mark.reproduces("memlock-limit")
@pytest.mark.long
def test_a_low_memlock_hang_is_told_at_once_and_confirmed(guest, watched, ompi5):
    # A healthy job shows how long this guest takes to get through MPI_Init and to judge.
    healthy = f"mpidoctor run --out healthy -- {ompi5.launcher} {ompi5.build('faulty')}"
    started = time.monotonic()
    assert guest.run(ompi5.environment + healthy).returncode == 0
    seconds = 25 + round(time.monotonic() - started)
    done, result = watched(ompi5, "{}", f"--timeout {seconds}", timeout=600, **faults.LOW_MEMLOCK)
    assert (done.returncode, found(result)) == (124, [("memlock-limit", "confirmed")])
    assert "keeps repeating an error" in done.stderr


@pytest.mark.reproduces("out-of-memory")
@pytest.mark.long
def test_a_cgroup_kill_is_confirmed(watched, mvapich):
    _, result = watched(mvapich, "{} leak 2000", **faults.cgroup("memory.max", "600M"))
    assert found(result)[0] == ("out-of-memory", "confirmed")
    assert "600 MiB" in result["findings"][0]["summary"]


@pytest.mark.reproduces("shm-space")
def test_a_bare_bus_error_is_traced_to_dev_shm(watched, mvapich):
    done, result = watched(mvapich, "{}", launcher="mpiexec -np 2", **faults.SMALL_SHM)
    assert "Bus error" in done.stdout + done.stderr
    assert found(result) == [("shm-space", "confirmed")]


@pytest.mark.reproduces("regcache-growth")
def test_ever_new_buffers_grow_the_registration_cache(watched, ompi5):
    done, result = watched(ompi5, f"{REGISTER_BUFFERS} {{}} new-buffers 1500 5")
    assert (done.returncode, found(result)) == (0, [("regcache-growth", "confirmed")])


@pytest.mark.long
def test_a_healthy_job_has_no_finding(watched, ompi5):
    done, result = watched(ompi5, "{} exchange 50 50")
    assert (done.returncode, found(result)) == (0, [])
    assert "were pinned" in notes_named(result, "peak-use")[0]["text"]


@pytest.mark.parametrize(("scope", "confidence"), [(1, "confirmed"), (2, "likely")])
@pytest.mark.long
def test_yama_is_asked_or_else_less_is_claimed(watched, mvapich, scope, confidence):
    arguments = "sh -c 'ulimit -n 100; \"$0\" descriptors 200; exit 1' {}"
    _, result = watched(mvapich, arguments, **faults.sysctl(kernel__yama__ptrace_scope=scope))
    assert dict(found(result)).get("open-files-limit") == confidence
    assert bool(notes_named(result, "not-traced")) == (confidence == "likely")


def test_a_full_disk_does_not_stop_the_job(guest, guest_dir):
    full = {
        "before": "mkdir -p /run/full; mount -t tmpfs -o size=4k,mode=777 full /run/full\n"
        "head -c 4096 /dev/zero >/run/full/filler",
        "after": "umount /run/full",
    }
    done = guest.run("mpidoctor run --out /run/full/record -- sh -c 'echo hello; exit 3'", **full)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (3, "hello\n", False)


@pytest.mark.long
@pytest.mark.parametrize(("scope", "expected"), [(1, [("deadlock", "likely")]), (2, [])])
def test_a_hang_under_yama(guest, guest_dir, mvapich, scope, expected):
    job = f"{mvapich.launcher} {mvapich.build('hangs')} recv-cycle"
    script = f"{mvapich.environment}\nmpidoctor run --out record --timeout 45 -- {job}"
    guest.run(script, **faults.sysctl(kernel__yama__ptrace_scope=scope))
    result = explained(guest_dir / "record")
    assert found(result) == expected
    assert bool(notes_named(result, "no-stacks")) == (scope == 2)
