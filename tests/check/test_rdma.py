"""The RDMA probe on built sysfs trees and a stand-in library, and the verdicts on its reports."""

import os
import subprocess
from dataclasses import replace

import pytest

from mpidoctor.detect.evidence.devices import rdma_components, rdma_facts
from mpidoctor.detect.network import verbs as checks
from mpidoctor.probe.rdma import gather_rdma
from mpidoctor.probe.records.node import UNLIMITED, CgroupLimit, Limit, NodeReport
from mpidoctor.probe.records.rdma import Device, Port, Rdma, VerbsTrial
from mpidoctor.probe.system import System
from mpidoctor.probe.verbs import try_devices
from tests.check.nodes import graded, signals_of, text_of

MIB, GIB = 1 << 20, 1 << 30
# Each device is named after what goes wrong on it.
LIBRARY = r"""
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
static const char *names[] = {"healthy", "hangs", "crashes", "limited", 0}, *name;
static size_t pinned;
void *ibv_get_device_list(int *count) { return names; }
void *ibv_get_device_name(void *device) { return device; }
void *ibv_open_device(void *device) { name = device; return device; }
int ibv_query_device(void *context, void *attributes) { return 0; }
void *ibv_alloc_pd(void *context) { if (!strcmp(name, "hangs")) pause(); return context; }
void *ibv_create_cq(void *context) { if (!strcmp(name, "crashes")) raise(SIGSEGV); return context; }
void *ibv_create_srq(void *domain) { return domain; }
void *ibv_create_qp(void *domain) { return domain; }
int ibv_modify_qp(void *pair, unsigned *attributes) { return attributes[4] >> 31 ? EPERM : 0; }
void *ibv_reg_mr(void *domain, void *address, size_t size) {
    if (!strcmp(name, "limited") && pinned + size > 13 << 20) { errno = ENOMEM; return 0; }
    pinned += size;
    return domain;
}
"""


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")


def add_device(root, name, index=0, driver="mlx5_core", state="4: ACTIVE", layer="InfiniBand"):
    folder = f"sys/class/infiniband/{name}"
    files = {
        f"{folder}/fw_ver": "2.42.5000",
        f"{folder}/device/vendor": "0x15b3",
        f"{folder}/ports/1/state": state,
        f"{folder}/ports/1/link_layer": layer,
        f"{folder}/ports/1/rate": "56 Gb/sec (4X FDR)",
        f"sys/class/infiniband_verbs/uverbs{index}/ibdev": name,
        "sys/class/infiniband_verbs/abi_version": 6,
        f"dev/infiniband/uverbs{index}": "",
    }
    write(root, files)
    (root / folder / "device/driver").symlink_to(f"../../bus/pci/drivers/{driver}")


def node_with(rdma, memlock=UNLIMITED, **fields):
    return NodeReport(name="n1", rdma=rdma, limits={"memlock": Limit(memlock, memlock)}, **fields)


def gathered(root, try_verbs=False, **fields):
    system = System(str(root))
    rdma = gather_rdma(system, try_verbs)
    assert not system.unreadable
    return node_with(rdma, **fields)


def tried(name="mlx5_0", registered=128 * MIB, layer="InfiniBand", **outcomes):
    steps = dict.fromkeys(["open", "alloc_pd", "privileged_qkey", "register"], "ok") | outcomes
    return Device(
        name=name,
        ports=[Port(state="ACTIVE", link_layer=layer)],
        uverbs="/dev/infiniband/uverbs0",
        access="ok",
        trial=VerbsTrial(steps=steps, registered_bytes=registered),
    )


def check_rdma(node):
    return signals_of(("limits.memlock", "network"), node)


def results(node, cause):
    return [found.grade.value for found in check_rdma(node) if found.cause == cause]


def complaints(node):
    return [graded(found) for found in check_rdma(node) if found.grade.value != "clears"]


def test_a_trial_tells_how_far_it_got_and_spares_the_others(tmp_path):
    library = str(tmp_path / "libverbs.so")
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=LIBRARY, text=True, check=True)
    ports = dict.fromkeys(["hangs", "crashes", "healthy", "limited", "unlisted"], 1)
    trials = try_devices(ports, library, 3)
    assert {name: list(trial.steps.items())[-1] for name, trial in trials.items()} == {
        "hangs": ("alloc_pd", "timeout"),
        "crashes": ("create_cq", "SIGSEGV"),
        "healthy": ("register", "ok"),
        "limited": ("register", "ENOMEM"),
        "unlisted": ("find", "ENODEV"),
    }
    assert trials["healthy"].registered_bytes == 128 * MIB
    assert trials["limited"].registered_bytes == 13 * MIB
    assert trials["healthy"].steps["ordinary_qkey"] == "ok"
    assert trials["healthy"].steps["privileged_qkey"] == "EPERM"


def test_a_missing_library_is_no_pass(tmp_path):
    report = try_devices({"mlx5_0": 1}, str(tmp_path / "absent.so"))["mlx5_0"]
    device = replace(tried(), trial=report)
    node = node_with(Rdma([device]))
    assert complaints(node) == [("note", "verbs-untested")]
    assert results(node, "device-unavailable") == results(node, "privileged-qkey") == []


def test_a_device_that_the_real_library_does_not_list(tmp_path):
    add_device(tmp_path, "imaginary0")
    node = gathered(tmp_path, try_verbs=True)
    assert node.rdma.devices[0].trial.steps["load"] == "ok"
    assert node.rdma.devices[0].trial.steps["find"] != "ok"
    assert results(node, "device-unavailable") == []


def test_no_device_is_not_ill(tmp_path):
    node = gathered(tmp_path, try_verbs=True, memlock=65536)
    [found] = check_rdma(node)
    assert graded(found) == ("note", "memlock-limit")
    assert "no harm" in text_of(found)
    assert rdma_facts(node) == {}


def test_unread_devices_do_not_make_a_low_limit_harmless():
    [found] = check_rdma(node_with(None, memlock=65536))
    assert "no harm" not in text_of(found)


@pytest.mark.parametrize(
    ("log_bytes", "expected"), [(35, ["strong"]), (36, ["supports"]), (37, ["clears"]), (None, [])]
)
def test_mlx4_table_against_memory(tmp_path, log_bytes, expected):
    add_device(tmp_path, "mlx4_0", driver="mlx4_core")
    log_page = os.sysconf("SC_PAGE_SIZE").bit_length() - 1
    segments = log_bytes - 3 - log_page if log_bytes else 0
    parameters = {"log_num_mtt": segments, "log_mtts_per_seg": 3}
    write(tmp_path / "sys/module/mlx4_core/parameters", parameters)
    node = gathered(tmp_path, memory={"MemTotal": 63 * GIB})
    assert results(node, "mtt-limit") == expected
    assert rdma_components(node.rdma.devices) == ["mlx4"]
    assert node.rdma.devices[0].ports == [
        Port(1, "ACTIVE", None, "InfiniBand", "56 Gb/sec (4X FDR)")
    ]


@pytest.mark.parametrize(
    ("release", "facts"),
    [
        ("MLNX_OFED_LINUX-4.2-1.2.0.0", {"mofed": "4.2"}),
        ("OFED-internal-24.10-1.1.4", {"mofed": "24.10"}),
        ("OFED-4.8-2", {}),
    ],
)
def test_ofed_release(tmp_path, release, facts):
    write(tmp_path, {"usr/bin/ofed_info": f"#!/bin/bash\necho {release}:"})
    node = gathered(tmp_path)
    assert (node.rdma.ofed, rdma_facts(node)) == (release, facts)


def test_gpus_and_their_peer_memory_module(tmp_path):
    add_device(tmp_path, "mlx5_0")
    bus = tmp_path / "sys/bus/pci/devices"
    write(bus / "0000:03:00.0", {"class": "0x030000", "vendor": "0x1a03"})
    assert rdma_facts(gathered(tmp_path)) == {"gpus": "0"}
    write(bus / "0000:17:00.0", {"class": "0x030200", "vendor": "0x10de"})
    assert rdma_facts(gathered(tmp_path)) == {"gpus": "1"}
    assert complaints(gathered(tmp_path)) == [("supports", "gpu-registration")]
    write(tmp_path, {"sys/module/nvidia_peermem/version": "550.54"})
    assert complaints(gathered(tmp_path)) == []


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        ([("2: INIT", "InfiniBand")], [("proof", "device-unavailable")]),
        ([("1: DOWN", "Ethernet")], [("supports", "device-unavailable")]),
        ([("4: ACTIVE", "InfiniBand"), ("1: DOWN", "InfiniBand")], [("note", "rdma-port-down")]),
        ([("4: ACTIVE", "InfiniBand"), ("1: DOWN", "Ethernet")], []),
    ],
)
def test_ports_that_are_down(tmp_path, ports, expected):
    for index, (state, layer) in enumerate(ports):
        add_device(tmp_path, f"mlx5_{index}", index, state=state, layer=layer)
    assert complaints(gathered(tmp_path)) == expected


@pytest.mark.parametrize(("other", "expected"), [("InfiniBand", "supports"), ("Ethernet", "proof")])
def test_an_absent_device_file_beside_a_working_device(tmp_path, other, expected):
    add_device(tmp_path, "mlx5_0")
    add_device(tmp_path, "mlx5_1", 1, layer=other)
    (tmp_path / "dev/infiniband/uverbs0").unlink()
    assert complaints(gathered(tmp_path)) == [(expected, "device-unavailable")]


@pytest.mark.parametrize(
    ("limit", "device", "expected"),
    [
        (0, tried(registered=0, register="EPERM"), "proof"),
        (65536, tried(registered=0, create_cq="ENOMEM", register="ENOMEM"), "proof"),
        (8 * MIB, tried(registered=8 * MIB, register="ENOMEM"), "proof"),
        (8 * MIB, replace(tried(), trial=None), "strong"),
        (100 * MIB, tried(registered=100 * MIB, register="ENOMEM"), "strong"),
        (4 * GIB, tried(), "supports"),
    ],
)
def test_memlock(limit, device, expected):
    assert complaints(node_with(Rdma([device]), limit)) == [(expected, "memlock-limit")]


def test_the_capability_lifts_memlock():
    node = node_with(Rdma([tried()]), 65536, capabilities=["ipc_lock"])
    assert results(node, "memlock-limit") == ["clears", "note"]


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        (tried(), []),
        (tried("efa_0", create_rc_qp="ENOTSUP"), []),
        (tried(registered=0, open="EAGAIN"), [("proof", "adapter-limit")]),
        (tried(registered=48 * MIB, register="EAGAIN"), [("strong", "adapter-limit")]),
        (tried(start="EAGAIN"), [("note", "verbs-untested")]),
        (tried(find="ENODEV"), [("proof", "driver-mismatch")]),
        (tried(register="EINVAL"), [("strong", "driver-mismatch")]),
        (tried(register="ENOMEM"), [("supports", "adapter-limit")]),
        (tried(register="timeout"), [("note", "verbs-call-failed")]),
    ],
)
def test_failed_calls(device, expected):
    assert complaints(node_with(Rdma([device]))) == expected


@pytest.mark.parametrize(
    ("limit", "used", "expected"), [(2, 0, "proof"), (8, 6, "strong"), (8, 0, "supports")]
)
def test_cgroup_handles_against_ranks(limit, used, expected):
    cgroups = [CgroupLimit("rdma mlx5_0 hca_handle", "/job", limit, used)]
    node = node_with(Rdma([tried()]), cgroups=cgroups, local_ranks=4)
    assert complaints(node) == [(expected, "adapter-limit")]


@pytest.mark.parametrize("affected", [True, False, None])
def test_a_refused_qkey_is_a_fault_only_for_an_affected_stack(monkeypatch, affected):
    monkeypatch.setattr(checks, "would_use_affected_psm3", lambda *_: affected)
    expected = ("proof", "privileged-qkey") if affected else ("note", "privileged-qkey-refused")
    assert complaints(node_with(Rdma([tried(privileged_qkey="EPERM")]))) == [expected]
    assert results(node_with(Rdma([tried()])), "privileged-qkey") == ["clears"]
