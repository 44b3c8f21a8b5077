"""RDMA devices, their drivers, and the GPUs that they may have to reach."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from .bonds import bond_of
from .records.rdma import Contexts, Device, Port, Rdma, VerbsTrial
from .slingshot import gather_slingshot
from .system import System

_DEVICES = "/sys/class/infiniband"
_UVERBS = "/sys/class/infiniband_verbs"
_PCI = "/sys/bus/pci/devices"
# A host with virtual functions can show hundreds of devices.
_MAX_TRIALS = 16
_OFED_NAMES = (r"MLNX_OFED_LINUX-\d[\w.-]*", r"OFED-(?:internal-)?\d[\w.-]*")
_OTHER_ADAPTER = re.compile(r"(?:cxi|kgni|bxi|tofu)\d*")
_GPU_MAKERS = {"0x10de": "nvidia", "0x1002": "amd", "0x8086": "intel"}
_PEER_MEMORY_MODULES = ("nvidia_peermem", "nv_peer_mem", "efa_nv_peermem")


def gather_rdma(system: System, try_verbs: bool = True) -> Rdma:
    files = {
        system.text(f"{_UVERBS}/{name}/ibdev"): f"/dev/infiniband/{name}"
        for name in system.names(_UVERBS)
    }
    devices = [_device(system, name, files.get(name)) for name in system.names(_DEVICES)]
    trials = _try_verbs(devices) if try_verbs else {}
    modules = [name for name in system.names("/sys/module") if name in _PEER_MEMORY_MODULES]
    return Rdma(
        devices=[replace(device, trial=trials.get(device.name)) for device in devices],
        mlx4_registrable_bytes=_mlx4_registrable_bytes(system),
        ofed=_ofed(system),
        gpus=_gpus(system),
        peer_memory_modules=modules + system.names("/sys/kernel/mm/memory_peers"),
        other_adapters=list(filter(_OTHER_ADAPTER.fullmatch, system.names("/dev"))),
        slingshot=gather_slingshot(system, list_services=try_verbs),
    )


def _device(system: System, name: str, uverbs: str | None) -> Device:
    folder = f"{_DEVICES}/{name}"
    numbers = sorted(int(port) for port in system.names(f"{folder}/ports") if port.isdecimal())
    ports = [_port(system, f"{folder}/ports/{number}", number) for number in numbers]
    is_ethernet = any(port.link_layer == "Ethernet" for port in ports)
    return Device(
        name=name,
        driver=_driver(system, f"{folder}/device"),
        firmware=system.text(f"{folder}/fw_ver") or None,
        ports=ports,
        uverbs=uverbs,
        access=system.access(uverbs) if uverbs else None,
        pci_id=system.text(f"{folder}/device/device"),
        contexts=_contexts(system, name) if name.startswith("hfi1_") else None,
        bond=bond_of(system, folder) if is_ethernet else None,
    )


def _contexts(system: System, name: str) -> Contexts | None:
    total, free = (system.number(f"{_DEVICES}/{name}/{x}") for x in ("nctxts", "nfreectxts"))
    # Opening the file takes no context.
    return None if total is None else Contexts(total, free, system.access(f"/dev/{name}"))


def _port(system: System, folder: str, number: int) -> Port:
    def word(name: str) -> str | None:
        """States read like "4: ACTIVE"."""
        return (system.text(f"{folder}/{name}") or "").rpartition(": ")[2] or None

    state = word("state")
    return Port(
        number=number,
        state=state,
        physical_state=word("phys_state"),
        link_layer=word("link_layer"),
        # A port with no link may refuse to give one.
        rate=word("rate") if state != "DOWN" else None,
    )


def _driver(system: System, folder: str) -> str | None:
    try:
        return os.path.basename(os.readlink(system.path(f"{folder}/driver")))
    except OSError:
        return None


def _try_verbs(devices: list[Device]) -> dict[str, VerbsTrial]:
    """The trials by device name, of those with an active port first."""

    def active(device: Device) -> list[int]:
        return [port.number for port in device.ports if port.state == "ACTIVE"]

    # libibverbs would wait for seconds on a device file that it cannot open.
    usable = [device for device in devices if device.access == "ok"]
    chosen = sorted(usable, key=lambda device: not active(device))[:_MAX_TRIALS]
    if not chosen:
        return {}
    try:
        from .verbs import try_devices
    except ImportError as error:
        # A Python built without libffi has no ctypes.
        trial = VerbsTrial(steps={"load": "failed"}, load_error=str(error))
        return {device.name: trial for device in chosen}
    return try_devices({device.name: min(active(device), default=1) for device in chosen})


def _mlx4_registrable_bytes(system: System) -> int | None:
    segments = system.number("/sys/module/mlx4_core/parameters/log_num_mtt")
    entries = system.number("/sys/module/mlx4_core/parameters/log_mtts_per_seg")
    # Absent or 0 leaves the size to the driver, which does not tell it.
    if not segments or entries is None or not 0 < segments + entries < 40:
        return None
    return os.sysconf("SC_PAGE_SIZE") << (segments + entries)


def _ofed(system: System) -> str | None:
    """ofed_info is a script that holds the release's name, so it need not be run."""
    script = system.text("/usr/bin/ofed_info") or ""
    for pattern in _OFED_NAMES:
        if found := re.search(pattern, script):
            return found.group()
    return None


def _gpus(system: System) -> dict[str, int] | None:
    addresses = system.names(_PCI)
    counts: dict[str, int] = {}
    for address in addresses:
        folder = f"{_PCI}/{address}"
        kind = system.text(f"{folder}/class")
        if kind is None:
            return None
        # Display controllers and processing accelerators.
        if not kind.startswith(("0x03", "0x12")):
            continue
        maker = _GPU_MAKERS.get(system.text(f"{folder}/vendor") or "", "other")
        # Nearly every server has a VGA chip for its console.
        if kind.startswith("0x0300") and maker == "other":
            continue
        counts[maker] = counts.get(maker, 0) + 1
    return counts if addresses else None
