"""What a job's settings say about its transport, under each stack's names."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from mpidoctor.detect.evidence.software import network_in_use, release, settings_in_effect
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.stack import Stack
from mpidoctor.record.watch import Watch

Settings = Mapping[str, str]

UCX_FAST = re.compile(r"all|ib|ugni\w*|srd|(?:rc|ud|dc)(?:_\w+)?")
_UCX_SHARED = ("sm", "shm", "mm")
_IP_PROVIDERS = {"tcp", "sockets", "net", "udp"}
_FAST_PROVIDERS = {"verbs", "mlx", "ucx", "efa", "cxi", "opx", "psm2", "psm3"}
_PROVIDER_LISTS = (
    "FI_PROVIDER",
    "I_MPI_OFI_PROVIDER",
    "MPIR_CVAR_OFI_USE_PROVIDER",
    "MPICH_OFI_USE_PROVIDER",
    "OMPI_MCA_mtl_ofi_provider_include",
    "OMPI_MCA_opal_common_ofi_provider_include",
)
FAST_BTLS = ("openib", "uct", "ofi", "usnic", "ugni")
_TCP_VALUES = {
    "I_MPI_FABRICS": r"(shm:)?tcp",
    "I_MPI_FABRICS_LIST": r"tcp\b.*",
    "I_MPI_DEVICE": r"sock|ssm",
    "MPIR_CVAR_NEMESIS_NETMOD": "tcp",
    "MPICH_NEMESIS_NETMOD": "tcp",
    "PSM3_HAL": "sockets",
    "NCCL_IB_DISABLE": "1",
    "NCCL_NET": "socket",
}
_NO_LOCAL = ("MPIR_CVAR_NOLOCAL", "MPIR_CVAR_NO_LOCAL", "MPICH_NOLOCAL", "MPICH_NO_LOCAL")
_YES, _NO = ("1", "yes", "on", "true", "enable"), ("0", "no", "off", "false", "disable")


def settings_of_ranks(watch: Watch) -> dict[str, str]:
    """Return the node's settings, and what a script in front of the program added."""
    return {**(settings_in_effect(watch.report) if watch.report else {}), **watch.rank_settings}


def admits(choice: str | None, *names: str) -> bool:
    """Whether a list such as "a,b" or "^a,b" lets one of the names through."""
    listed = set(_items(choice))
    if not listed:
        return True
    return bool(set(names) - listed if _excludes(choice) else set(names) & listed)


def choosing_tcp(settings: Settings, devices: Collection[str]) -> list[str]:
    """The settings that leave their own library only TCP. `devices` are the RDMA devices."""
    btl = settings.get("OMPI_MCA_btl", "")
    found = {
        # Excluding BTLs is how sites make way for UCX, so only a list with tcp is a choice.
        "OMPI_MCA_btl": "tcp" in _items(btl) and not (_excludes(btl) or admits(btl, *FAST_BTLS)),
        "OMPI_MCA_pml": not admits(settings.get("OMPI_MCA_pml"), "ucx", "cm", "yalla", "pami"),
    }
    for prefix in ("UCX_", "UCX_MPI_"):
        found[f"{prefix}TLS"] = lacks_rdma(settings.get(f"{prefix}TLS", ""))
        found[f"{prefix}NET_DEVICES"] = _lacks_devices(
            settings.get(f"{prefix}NET_DEVICES"), devices
        )
    found.update({name: _lacks_fast_provider(settings.get(name, "")) for name in _PROVIDER_LISTS})
    for name, pattern in _TCP_VALUES.items():
        found[name] = bool(re.fullmatch(pattern, settings.get(name, ""), re.IGNORECASE))
    return [name for name, chooses in found.items() if chooses]


def is_shared_memory_off(node: NodeReport | None, settings: Settings) -> bool | None:
    """Whether the settings turn it off. None if that depends on the layer that MPI took."""
    stack = (node and node.stack) or Stack()
    in_ucx = lacks_shared_memory(settings.get("UCX_MPI_TLS") or settings.get("UCX_TLS", ""))
    if stack.mpi and stack.mpi.product == "openmpi":
        return _is_off_in_openmpi(release(stack.mpi.version), settings, in_ucx)
    in_library = (
        any(settings.get(name, "").lower() in _YES for name in _NO_LOCAL)
        or any(settings.get(x, "").lower() in _NO for x in ("I_MPI_SHM", "MV2_USE_SHARED_MEM"))
        or "shm" not in settings.get("I_MPI_FABRICS", "shm")
    )
    network = network_in_use(stack, settings)
    if network == "ucx":
        # Most builds of MPICH for UCX leave shared memory to it.
        return in_ucx and (in_library or None)
    if stack.mpi:
        return in_library
    in_btls = not admits(settings.get("OMPI_MCA_btl"), "sm", "vader")
    return None if in_library or in_ucx or in_btls else False


def _is_off_in_openmpi(version: tuple[int, ...], settings: Settings, in_ucx: bool) -> bool | None:
    btl, pml = settings.get("OMPI_MCA_btl"), settings.get("OMPI_MCA_pml")
    # Version 5 renamed vader to sm, and honours both names.
    allowed = [admits(btl, name) for name in (("vader", "sm") if version >= (5,) else ("vader",))]
    in_btls = not (all(allowed) if _excludes(btl) else any(allowed))
    layers = {off for name, off in (("ob1", in_btls), ("ucx", in_ucx)) if admits(pml, name)}
    return layers.pop() if len(layers) == 1 else None


def _items(choice: str | None) -> list[str]:
    return re.findall(r"[^,\s^\\]+", (choice or "").lower())


def _excludes(choice: str | None) -> bool:
    return (choice or "").lstrip().startswith("^")


def lacks_rdma(choice: str) -> bool:
    names = _items(choice)
    if _excludes(choice):
        kinds = {name.partition("_")[0] for name in names}
        # Most adapters have no DC, and UCX's RC needs UD to connect.
        return "ib" in kinds or "ud" in names or {"rc", "ud"} <= kinds
    return bool(names) and not any(map(UCX_FAST.fullmatch, names))


def lacks_shared_memory(choice: str) -> bool:
    names = set(_items(choice))
    if _excludes(choice):
        return bool(names & set(_UCX_SHARED)) or {"posix", "sysv"} <= names
    return bool(names) and not names & {"all", "posix", "sysv", "xpmem", *_UCX_SHARED}


def _lacks_devices(choice: str | None, devices: Collection[str]) -> bool:
    names = {name.partition(":")[0] for name in _items(choice)}
    ours = {device.lower() for device in devices}
    if _excludes(choice):
        return bool(ours) and ours <= names
    return bool(names) and not names & {"all", *ours}


def _lacks_fast_provider(choice: str) -> bool:
    names = {layer for name in _items(choice) for layer in name.split(";")}
    if _excludes(choice):
        # Keeping psm3 from adapters that it does not suit is no wish for TCP.
        return bool(names & (_FAST_PROVIDERS - {"psm3"}))
    return bool(names & _IP_PROVIDERS) and not names & _FAST_PROVIDERS
