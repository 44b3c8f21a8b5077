"""The watcher's reading of a cgroup, on file trees of both versions."""

import os

import pytest

from mpidoctor.probe.records.watch import CgroupMemory
from mpidoctor.probe.watch.footprint import CgroupMeter

VERSIONS = {
    "v2": ("current", "peak", "anon 9\nshmem 3072\ninactive_file 1024\nactive_file 4096\n"),
    "v1": (
        "usage_in_bytes",
        "max_usage_in_bytes",
        "shmem 0\ntotal_shmem 3072\ntotal_inactive_file 1024\ntotal_active_file 4096\n",
    ),
}


def write_cgroup(folder, version, used_kib, peak_kib):
    used, peak, stat = VERSIONS[version]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"memory.{used}").write_text(f"{used_kib << 10}\n")
    (folder / "memory.stat").write_text(stat)
    if peak_kib:
        (folder / f"memory.{peak}").write_text(f"{peak_kib << 10}\n")
    return str(folder)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("peak", [90, None])
def test_a_slurm_task_is_measured_by_its_jobs_cgroup(tmp_path, version, peak):
    task = write_cgroup(tmp_path / "job_7/step_0/user/task_0", version, 10, 10)
    job = write_cgroup(tmp_path / "job_7", version, 50, peak)
    assert CgroupMeter([task, job]).read() == CgroupMemory(45, 5, 3, peak, True)


def test_another_cgroup_is_read_only_once_its_peak_has_risen(tmp_path):
    meter = CgroupMeter([write_cgroup(tmp_path, "v2", 50, 90)])
    assert (meter.read().peak_kib, meter.read()) == (90, None)
    write_cgroup(tmp_path, "v2", 50, 95)
    assert meter.read() == CgroupMemory(45, 5, 3, 95, False)


@pytest.mark.parametrize(("measured", "is_read"), [("self", True), ("no-such-process", False)])
def test_a_cgroup_that_a_rank_has_left_is_not_read(tmp_path, measured, is_read):
    meter = CgroupMeter([write_cgroup(tmp_path, "v2", 50, 90)], measured)
    meter.check_member(os.getpid())
    assert (meter.read() is not None) is is_read


def test_without_a_memory_cgroup(tmp_path):
    assert CgroupMeter([str(tmp_path)]).read() is None
