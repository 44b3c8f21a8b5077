"""The queries of NVML that we need, after nvml.h. None creates a context or changes a GPU."""

from __future__ import annotations

import contextlib
import ctypes
import struct
from collections.abc import Iterator
from ctypes import byref, c_uint, c_void_p
from typing import NamedTuple

LIBRARY = "libnvidia-ml.so.1"
_INSUFFICIENT_SIZE, _FUNCTION_NOT_FOUND = 7, 13
_REASONS = {
    3: "the GPU does not support the query",
    4: "the user has no permission",
    9: "the driver is not loaded",
    _FUNCTION_NOT_FOUND: "the library is too old",
    15: "the GPU has fallen off the bus",
    16: "the GPU needs a reset",
    17: "the system or a cgroup blocks the device",
    18: "the library's version is not the driver's",
}
_NOT_AVAILABLE = 2**64 - 1
_MIG_ENABLED, _TEXT_BYTES = 1, 96
# nvmlProcessInfo_v2_t and _v1_t. _v2 goes first, since the entry of _v3 had 8 more bytes for a
# while in 2023. The buffer has room for those.
_WITH_INSTANCES, _PLAIN = struct.Struct("I4xQ8x"), struct.Struct("I4xQ")
_VERSIONS = {"_v2": _WITH_INSTANCES, "_v3": _WITH_INSTANCES, "": _PLAIN}
_LARGEST_ENTRY_BYTES, _SPARE_ENTRIES, _TRIES = 32, 64, 3


class NvmlError(Exception):
    def __init__(self, function: str, code: int) -> None:
        super().__init__(f"{_REASONS.get(code, 'the driver failed')} ({function} gave {code})")
        self.code = code


class Device(NamedTuple):
    handle: c_void_p
    label: str
    model: str
    uuid: str

    @property
    def is_mig(self) -> bool:
        return ":" in self.label


class Nvml:
    def __init__(self, library: str = LIBRARY) -> None:
        """Raises OSError without the library, and NvmlError when it does not start."""
        self._library = ctypes.CDLL(library)
        self._call("nvmlInit_v2")

    def devices(self) -> list[Device]:
        """Those that we may open. A GPU under MIG stands as its instances."""
        found: list[Device] = []
        count, refusal = c_uint(), None
        self._call("nvmlDeviceGetCount_v2", byref(count))
        for index in range(count.value):
            handle = c_void_p()
            try:
                self._call("nvmlDeviceGetHandleByIndex_v2", index, byref(handle))
                if self._has_mig(handle):
                    found += self._instances(handle, index)
                else:
                    found.append(self._device(handle, str(index)))
            except NvmlError as error:  # A scheduler keeps us from the GPUs of other jobs.
                refusal = error
        if refusal and not found:
            raise refusal
        return found

    def memory(self, device: Device) -> tuple[int, int]:
        """Its total and its free bytes. What the driver reserves is not free."""
        total_free_used = (ctypes.c_ulonglong * 3)()
        self._call("nvmlDeviceGetMemoryInfo", device.handle, total_free_used)
        total, free, _ = total_free_used
        if not free <= total < _NOT_AVAILABLE or not total:
            raise NvmlError("nvmlDeviceGetMemoryInfo", 3)
        return total, free

    def processes(self, device: Device) -> list[tuple[int, int | None]] | None:
        """The pid and bytes of each compute process and MPS client; None if they are not told."""
        try:
            found = self._listed("nvmlDeviceGetComputeRunningProcesses", device)
        except NvmlError:
            return None
        with contextlib.suppress(NvmlError):  # Only from Volta on.
            clients = self._listed("nvmlDeviceGetMPSComputeRunningProcesses", device)
            pids = {pid for pid, _ in found}
            found += [each for each in clients if each[0] not in pids]
        return found

    def _listed(self, query: str, device: Device) -> list[tuple[int, int | None]]:
        version = next((each for each in _VERSIONS if hasattr(self._library, query + each)), "")
        count, entry = c_uint(), _VERSIONS[version]
        for _ in range(_TRIES):
            count.value += _SPARE_ENTRIES
            entries = ctypes.create_string_buffer(count.value * _LARGEST_ENTRY_BYTES)
            try:
                self._call(query + version, device.handle, byref(count), entries)
            except NvmlError as error:
                if error.code != _INSUFFICIENT_SIZE:
                    raise
            else:
                pairs = entry.iter_unpack(entries.raw[: count.value * entry.size])
                return [(pid, None if used == _NOT_AVAILABLE else used) for pid, used in pairs]
        raise NvmlError(query, _INSUFFICIENT_SIZE)

    def _has_mig(self, handle: c_void_p) -> bool:
        current, pending = c_uint(), c_uint()
        with contextlib.suppress(NvmlError):
            self._call("nvmlDeviceGetMigMode", handle, byref(current), byref(pending))
        return current.value == _MIG_ENABLED

    def _instances(self, parent: c_void_p, index: int) -> Iterator[Device]:
        slots = c_uint()
        self._call("nvmlDeviceGetMaxMigDeviceCount", parent, byref(slots))
        for slot in range(slots.value):
            handle = c_void_p()
            with contextlib.suppress(NvmlError):  # It is empty, or another job's.
                self._call("nvmlDeviceGetMigDeviceHandleByIndex", parent, slot, byref(handle))
                yield self._device(handle, f"{index}:{slot}")

    def _device(self, handle: c_void_p, label: str) -> Device:
        model, uuid = (self._text(x, handle) for x in ("nvmlDeviceGetName", "nvmlDeviceGetUUID"))
        return Device(handle, label, model, uuid)

    def _text(self, function: str, handle: c_void_p) -> str:
        text = ctypes.create_string_buffer(_TEXT_BYTES)
        with contextlib.suppress(NvmlError):
            self._call(function, handle, text, _TEXT_BYTES)
        return text.value.decode(errors="replace")

    def _call(self, function: str, *arguments: object) -> None:
        found = getattr(self._library, function, None)
        if code := found(*arguments) if found else _FUNCTION_NOT_FOUND:
            raise NvmlError(function, code)
