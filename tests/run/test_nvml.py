"""Reading GPUs through the stand-in for NVML, and thinning the readings."""

import os

import pytest

from mpidoctor.probe.gpus import meter
from mpidoctor.probe.gpus.meter import GpuMeter, visible_labels
from mpidoctor.probe.gpus.nvml import Device, Nvml, NvmlError
from mpidoctor.probe.gpus.thinning import Thinning
from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.gpus import OTHER_USER, SAME_USER, UNKNOWN, Gpu, GpuProcess
from mpidoctor.probe.records.watch import Gpus
from mpidoctor.probe.watch import sockets
from tests.facilities.gpus import DENIED, GIB, MIB, StandIn

ME, NOBODY = os.getpid(), 2**22 + 1


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("gpus"))


@pytest.fixture
def gpus(built, monkeypatch):
    monkeypatch.setattr(meter, "_has_hosts_pids", lambda: True)
    built.reset()
    return built


def read(gpus, **environment):
    return GpuMeter(Nvml(str(gpus.library)), environment).read()


@pytest.mark.parametrize("flags", [[], ["-DOLDEST"], ["-DNEWEST"]])
def test_each_version_of_the_list_with_more_processes_than_first_fit(tmp_path, flags):
    gpus, expected = StandIn(tmp_path, *flags), [(NOBODY + n, n * MIB) for n in range(100)]
    for pid, size in expected:
        gpus.hold(1, -pid, size // MIB)
    gpus.hold(1, ME, -1, is_client=True)
    nvml = Nvml(str(gpus.library))
    assert [nvml.processes(each) for each in nvml.devices()] == [[], [*expected, (ME, None)]]


def test_mig_instances_stand_for_their_gpu_and_another_jobs_gpu_is_left_out(gpus):
    gpus.reset((DENIED, 2))
    gpus.hold(1, ME, 1024, instance=1)
    first, second = read(gpus, CUDA_VISIBLE_DEVICES="MIG-12c0")
    assert (first.label, first.processes, first.is_visible) == ("1:0", [], False)
    assert (second.label, second.total_bytes, second.is_visible) == ("1:1", 8 * GIB, True)
    assert [each[:3] for each in second.processes] == [(SAME_USER, GIB, ME)]


@pytest.mark.parametrize(
    ("function", "code", "words"),
    [
        ("nvmlInit_v2", 18, "not the driver's"),
        ("nvmlInit_v2", 9, "not loaded"),
        ("nvmlDeviceGetHandleByIndex_v2", 4, "no permission"),
        ("nvmlDeviceGetMemoryInfo", 15, "off the bus"),
        ("nvmlDeviceGetMemoryInfo", 999, "gave 999"),
    ],
)
def test_a_refusal_has_its_reason(gpus, function, code, words):
    gpus.fail(function, code)
    with pytest.raises(NvmlError, match=words):
        read(gpus)


def test_memory_is_read_where_processes_are_not_told(gpus):
    gpus.fail("nvmlDeviceGetComputeRunningProcesses_v2", 4)
    assert read(gpus)[0] == Gpu("0", "Stand-in", 16 * GIB, 16 * GIB - 400 * MIB, None, True)


def test_of_another_users_process_only_the_size_is_kept(gpus, monkeypatch):
    gpus.hold(0, ME, 1024)
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    assert read(gpus)[0].processes == [GpuProcess(OTHER_USER, GIB)]


def test_a_hosts_pid_is_not_taken_for_the_process_that_has_it_in_a_container(gpus, monkeypatch):
    gpus.hold(0, ME, 1024)
    monkeypatch.setattr(meter, "_has_hosts_pids", lambda: False)
    assert read(gpus)[0].processes == [GpuProcess(UNKNOWN, GIB)]


@pytest.mark.parametrize(
    ("models", "stated", "order", "labels"),
    [
        ("aaa", None, "", "012"),
        ("aaa", "2,0", "", "20"),
        ("aaa", "", "", ""),
        ("aaa", "1,-1,2", "", "1"),
        ("aaa", "1,7,2", "", "1"),
        ("aaa", "GPU-2,GPU-", "", "2"),
        ("aab", "0", "", ""),
        ("aab", "0", "PCI_BUS_ID", "0"),
    ],
)
def test_visible_gpus(models, stated, order, labels):
    devices = [Device(None, str(n), model, f"GPU-{n}f") for n, model in enumerate(models)]
    environment = {"CUDA_VISIBLE_DEVICES": stated} if stated is not None else {}
    assert visible_labels(devices, {**environment, "CUDA_DEVICE_ORDER": order}) == list(labels)


@pytest.mark.parametrize(("path", "user"), [("/dev/nvidia3", 7), ("/dev/nvidiactl", None)])
def test_an_open_gpu_is_noticed(monkeypatch, path, user):
    monkeypatch.setattr(sockets, "_open_files", lambda pid: [path])
    traffic = sockets.TrafficMeter()
    traffic.read([7])
    assert traffic.gpu_user == user


def test_a_restless_day_stays_small_and_keeps_its_peak_and_its_last_spike():
    thinning, kept, processes = Thinning(), [], [GpuProcess(SAME_USER, GIB, ME, "app", ["0"])]
    for seconds in range(0, 86400, 2):
        free = {40000: 1, 86392: 2}.get(seconds, 4 + seconds % 12)
        row = Gpus(seconds, [Gpu("0", "Stand-in", 16 * GIB, free * GIB, processes)])
        kept += thinning.add(row, has_rank_ended=seconds % 1000 == 0, is_last=seconds == 86398)
    assert {40000, 86392, 86398} <= {row.seconds for row in kept}
    assert len(kept) < 400 and sum(len(to_json(row)) for row in kept) < 64 << 10
