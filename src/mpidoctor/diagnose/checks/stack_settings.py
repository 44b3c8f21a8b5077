"""What the settings in effect choose, and whether the build can honour them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.stack import Stack
from mpidoctor.record.diagnosis import Remedy

# The starts of the transports' names that each of UCX's aliases stands for.
_UCX_ALIASES = {
    "mm": ("posix", "sysv", "xpmem"),
    "sm": ("posix", "sysv", "xpmem", "cma", "knem"),
    "shm": ("posix", "sysv", "xpmem", "cma", "knem"),
    "ib": ("rc", "ud", "dc", "srd"),
    "rc_v": ("rc_verbs",),
    "rc_x": ("rc_mlx5",),
    "ud_v": ("ud_verbs",),
    "ud_x": ("ud_mlx5",),
    "dc_x": ("dc_mlx5",),
    **{
        name: (f"{name}_",)
        for name in ("rc", "ud", "dc", "ugni", "cuda", "rocm", "ze", "gaudi", "gga")
    },
}
_NOT_UCX_TRANSPORTS = ("all", "rdmacm", "sockcm")


def settings_in_effect(node: NodeReport) -> dict[str, str]:
    """Files, then the environment, then what overrides it. MCA parameters are OMPI_MCA_name."""
    weak: dict[str, str] = {}
    strong: dict[str, str] = {}
    for setting in node.stack.settings if node.stack else ():
        if setting.value is not None:
            (strong if setting.beats_environment else weak)[setting.name] = setting.value
    return {**weak, **node.environment, **strong}


def is_certain(stack: Stack) -> bool:
    """Whether the MPI described is the program's own, and not a stand-in."""
    return stack.origin in ("program", "rank")


def release(version: str | None) -> tuple[int, ...]:
    found = re.match(r"\d{1,9}(\.\d{1,9})*", version or "")
    return tuple(map(int, found.group().split("."))) if found else ()


def network_in_use(stack: Stack, settings: dict[str, str]) -> str | None:
    """The component that carries the messages, where the build or a setting decides it."""
    if not stack.mpi:
        return None
    if stack.mpi.product == "openmpi":
        pml = settings.get("OMPI_MCA_pml")
        if pml == "ucx" and stack.ucx:
            return "ucx"
        chosen = pml == "cm" and settings.get("OMPI_MCA_mtl") == "ofi"
        return "libfabric" if chosen and stack.libfabric else None
    if stack.mpi.product == "intelmpi" and settings.get("I_MPI_FABRICS") == "shm":
        return None
    device = stack.mpi.device or ""
    if device.startswith("ch3:mrail"):
        return "mrail"
    netmods = re.findall(r"\b(?:ofi|ucx)\b", device) if device.startswith("ch4:") else []
    chosen_netmod = settings.get("MPIR_CVAR_CH4_NETMOD", "").lower()
    netmod = chosen_netmod if chosen_netmod in netmods else next(iter(netmods), "")
    return {"ofi": "libfabric", "ucx": "ucx"}.get(netmod)


def chosen_providers(stack: Stack, settings: dict[str, str]) -> str:
    """libfabric's provider filter, in lower case."""
    is_intel = stack.mpi and stack.mpi.product == "intelmpi"
    intel_choice = settings.get("I_MPI_OFI_PROVIDER") if is_intel else None
    return (intel_choice or settings.get("FI_PROVIDER", "")).lower()


def check_settings(node: NodeReport, stack: Stack) -> Iterator[Measurement]:
    settings = settings_in_effect(node)
    network = network_in_use(stack, settings)
    if stack.libfabric and stack.libfabric.providers and network in ("libfabric", None):
        offered = stack.libfabric.providers
        choice = chosen_providers(stack, settings)
        is_plain = choice == settings.get("FI_PROVIDER", "").lower()
        yield from _check_choice(
            "FI_PROVIDER" if is_plain else "I_MPI_OFI_PROVIDER",
            {name: _has_provider(name, offered) for name in _included(choice)},
            f"{stack.libfabric.path} offers here",
            offered,
            "fault" if network and is_certain(stack) else "suspect",
        )
    if stack.ucx and stack.ucx.transports and network in ("ucx", None):
        offered = stack.ucx.transports
        yield from _check_choice(
            "UCX_TLS",
            {
                name: _has_transport(name, offered)
                for name in _included(settings.get("UCX_TLS", ""))
            },
            f"{stack.ucx.path} can load",
            offered,
            "fault" if network and is_certain(stack) else "suspect",
        )
    for setting in stack.unaccepted:
        library = {"OMPI": "Open MPI", "UCX": "UCX"}.get(setting.name.split("_")[0], "libfabric")
        yield Measurement(
            "note",
            "setting-ignored",
            f"{setting.name}, set in {setting.source}, has no effect: this build of {library} "
            "does not know it.",
        )


def _check_choice(
    variable: str, present: dict[str, bool], whose: str, offered: list[str], result: Result
) -> Iterator[Measurement]:
    lacking = [name for name, is_present in present.items() if not is_present]
    if not lacking:
        return
    text = f"{variable} names {', '.join(lacking)}, but {whose} only {', '.join(offered)}."
    if any(present.values()):
        yield Measurement("note", "setting-ignored", text)
        return
    remedy = Remedy(
        f"Unset {variable}, or name one that this build has.",
        "user",
        "The library may then choose a slower path, such as TCP.",
    )
    yield Measurement(result, "wrong-provider", text, (remedy,))


def _included(choice: str) -> list[str]:
    return [] if choice.startswith("^") else re.findall(r"[^,\s]+", choice)


def _has_provider(name: str, offered: list[str]) -> bool:
    known = {provider.lower().removeprefix("ofi_") for provider in offered}
    return all(layer.removeprefix("ofi_") in known for layer in name.split(";") if layer)


def _has_transport(name: str, offered: list[str]) -> bool:
    name = name.lstrip("\\").partition(":")[0]
    starts = _UCX_ALIASES.get(name, ())
    return name in (*offered, *_NOT_UCX_TRANSPORTS) or any(t.startswith(starts) for t in offered)
