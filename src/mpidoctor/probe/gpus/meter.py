"""Read each GPU's memory, and find out whose its processes are."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping

from ..records.gpus import MPS_SERVER, OTHER_USER, SAME_USER, UNKNOWN, Gpu, GpuProcess
from ..system import read_bytes
from ..watch.family import environment_of
from .nvml import Device, Nvml, NvmlError

# PROC_PID_INIT_INO, the same in every kernel.
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
# As the kernel cuts nvidia-cuda-mps-server short.
_MPS_SERVER_COMMAND = "nvidia-cuda-mps"


class GpuMeter:
    def __init__(self, nvml: Nvml, rank_environment: Mapping[str, str]) -> None:
        self._nvml, self._devices = nvml, nvml.devices()
        self._visible = visible_labels(self._devices, rank_environment)
        self._last: dict[str, Gpu] = {}
        self._changing: set[str] = set()
        self._known: dict[str, dict[int, GpuProcess]] = {}

    def read(self) -> list[Gpu]:
        """Those that answer. Raises NvmlError if none does."""
        gpus, failure = [], None
        for device in self._devices:
            try:
                gpus.append(self._read(device))
            except NvmlError as error:
                failure = error
        if failure and not gpus:
            raise failure
        return gpus

    def _read(self, device: Device) -> Gpu:
        total, free = self._nvml.memory(device)
        last = self._last.get(device.label)
        has_changed = last is None or last.free_bytes != free
        # The list costs the driver more, and changes only with the memory, or just after it.
        if last is None or has_changed or device.label in self._changing:
            self._changing.discard(device.label)
            self._changing.update([device.label] if has_changed else [])
            is_visible = device.label in self._visible
            last = Gpu(device.label, device.model, total, free, self._processes(device), is_visible)
            self._last[device.label] = last
        return last

    def _processes(self, device: Device) -> list[GpuProcess] | None:
        listed, known = self._nvml.processes(device), self._known.get(device.label, {})
        if listed is None:
            return None
        known = {pid: known.get(pid) or identify(pid, self._devices) for pid, _ in listed}
        self._known[device.label] = known
        return [known[pid]._replace(used_bytes=used) for pid, used in listed]


def identify(pid: int, devices: list[Device]) -> GpuProcess:
    """Whose it is. Inside a pid namespace, some drivers give the pids of the host."""
    is_sure = _has_hosts_pids()
    if not is_sure and b"/libcuda.so" not in read_bytes(f"/proc/{pid}/maps"):
        return GpuProcess(UNKNOWN)
    command = os.fsdecode(read_bytes(f"/proc/{pid}/comm")).strip()
    if command == _MPS_SERVER_COMMAND:
        return GpuProcess(MPS_SERVER)
    with contextlib.suppress(OSError):
        if os.stat(f"/proc/{pid}").st_uid == os.getuid():
            environment = environment_of(pid)
            visible = visible_labels(devices, environment) if environment else None
            return GpuProcess(SAME_USER, None, pid, command, visible)
    with contextlib.suppress(OSError):
        if pid and os.getpgid(pid) >= 0:  # Unlike /proc, this answers under hidepid.
            return GpuProcess(OTHER_USER)
    return GpuProcess(UNKNOWN, None, pid if is_sure else None)


def _has_hosts_pids() -> bool:
    try:
        return os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE
    except OSError:
        return False


def visible_labels(devices: list[Device], environment: Mapping[str, str]) -> list[str]:
    """The GPUs that CUDA surely shows a process with this environment."""
    has_mig = any(each.is_mig for each in devices)
    stated = environment.get("CUDA_VISIBLE_DEVICES")
    if stated is None:
        return [] if has_mig and len(devices) > 1 else [each.label for each in devices]
    # CUDA numbers the fastest first, and NVML by the bus. Among equals that is the same.
    is_by_bus = environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    are_numbers_ours = not has_mig and (is_by_bus or len({each.model for each in devices}) == 1)
    labels = []
    for word in map(str.strip, stated.split(",")):
        if word.isdecimal():
            named = devices[int(word) :][:1] if are_numbers_ours or len(devices) == 1 else []
        else:
            named = [each for each in devices if word and each.uuid.startswith(word)]
        if len(named) != 1:
            break  # CUDA ignores a bad entry and all that follow it.
        labels.append(named[0].label)
    return labels
