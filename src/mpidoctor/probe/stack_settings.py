"""Settings from MCA and UCX files, and the settings that a build does not know."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from .elf import Elf
from .environment import kept_value
from .libraries import prefixes
from .records.stack import Setting
from .system import System

_FAMILIES = ("OMPI_MCA_", "UCX_", "FI_", "PSM2_", "PSM3_", "MPIR_CVAR_", "I_MPI_", "MV2_", "MVP_")
# Other frameworks may be the launcher's, which sets parameters that ompi_info does not list.
_CHECKED_MCA = re.compile(r"OMPI_MCA_(btl|pml|mtl|osc|coll|mpool|rcache|mpi)_")
# Set by mpirun, or registered only while a job starts.
_UNLISTED_MCA = re.compile(
    r"OMPI_MCA_(mpi_(oversubscribe|initial_errhandler|memory_alloc_kinds)"
    r"|btl_tcp_(bandwidth|latency)_.*)"
)
# Module files describe the installation with such names.
_NOT_UCX_SETTINGS = re.compile(
    r"UCX_(\w+_)?(HOME|ROOT|DIR|PATH|PREFIX|VERSION|LIBS?|INC|INCLUDE|BIN)"
)
# These providers also read variables that they do not declare.
_UNLISTED_LIBFABRIC = ("FI_PSM3_", "FI_OPX_", "FI_CXI_")


def assigned_settings(assigned: Mapping[str, str]) -> list[Setting]:
    return [
        _setting(name, value, "the env command", beats_environment=True)
        for name, value in assigned.items()
        if name.startswith(_FAMILIES)
    ]


def mca_settings(
    system: System, environment: Mapping[str, str], library: str, open_pal: str | None
) -> list[Setting]:
    """The settings in Open MPI's parameter files, weakest first."""
    folder = _openmpi_folder(system, environment, library, open_pal)
    chosen = environment.get("OMPI_MCA_mca_base_param_files")
    if chosen:
        files = re.split("[,:]", chosen)[::-1]
    else:
        files = [f"{folder}/openmpi-mca-params.conf"] if folder else []
        if "HOME" in environment:
            files.append(f"{environment['HOME']}/.openmpi/mca-params.conf")
    override = f"{folder}/openmpi-mca-params-override.conf"
    return [
        _setting(f"OMPI_MCA_{name}", value, file, beats_environment=file == override)
        for file in files + ([override] if folder else [])
        for name, value in _assignments(system.text(file) or "")
        if re.fullmatch(r"\w+", name)
    ]


def ucx_settings(system: System, environment: Mapping[str, str], libucs: str) -> list[Setting]:
    """The settings in ucx.conf files, weakest first, but for those of certain hardware only."""
    elf = Elf(libucs)
    if b"ucx.conf\0" not in elf.constants:
        return []
    relative = elf.search(rb"(\.\./etc/[\w/]*ucx\.conf)\0")
    folders = [
        elf.search(rb"\0((?:/[^\0]*)?/etc/ucx)/?\0"),
        relative and os.path.join(os.path.dirname(libucs), os.path.dirname(relative)),
        environment.get("HOME"),
        environment.get("UCX_CONFIG_DIR"),
        ".",
    ]
    settings = []
    for file in (os.path.normpath(f"{folder}/ucx.conf") for folder in folders if folder):
        for section in re.split(r"(?m)^\s*\[.*", system.text(file) or ""):
            pairs = list(_assignments(section))
            if all(name.startswith("UCX_") for name, _ in pairs):
                settings += [_setting(name, value, file) for name, value in pairs]
    return settings


def is_checked_mca(name: str) -> bool:
    return bool(_CHECKED_MCA.match(name)) and not _UNLISTED_MCA.fullmatch(name)


def unaccepted_mca(names: list[str], ompi_info: str | None) -> list[str]:
    known = set(re.findall(r"^mca:\w+:\w+:param:(\w+):", ompi_info or "", re.M))
    if "btl" not in known:
        return []
    # Open MPI 5 renamed vader and honours the old name.
    known |= {name.replace("btl_sm_", "btl_vader_") for name in known}
    return [n for n in names if is_checked_mca(n) and n.removeprefix("OMPI_MCA_") not in known]


def unaccepted_ucx(names: list[str], ucx_info: str | None) -> list[str]:
    # A general name, such as UCX_IB_ALLOC, appears only where a specific one inherits from it.
    lines = re.findall(r"^(?:UCX_\w+|# (?:inherits|alias of):.*)", ucx_info or "", re.M)
    known = set(re.findall(r"UCX_\w+", "\n".join(lines)))
    if "UCX_TLS" not in known:
        return []
    return [
        name
        for name in names
        if name.startswith("UCX_")
        and not _NOT_UCX_SETTINGS.fullmatch(name)
        # Open MPI reads a copy of each setting under its own prefix.
        and not {name, re.sub(r"^UCX_(MPI|OSHMEM)_", "UCX_", name)} & known
    ]


def is_checked_libfabric(name: str) -> bool:
    well_known = name in ("FI_PROVIDER", "FI_PROVIDER_PATH")
    return name.startswith("FI_") and not well_known and not name.startswith(_UNLISTED_LIBFABRIC)


def unaccepted_libfabric(names: list[str], fi_info: str | None) -> list[str]:
    known = set(re.findall(r"^# (FI_\w+):", fi_info or "", re.M))
    # A provider that does not start here lists nothing, so nothing is known about its names.
    groups = {_libfabric_group(name) for name in known}
    return [
        name
        for name in names
        if is_checked_libfabric(name) and name not in known and _libfabric_group(name) in groups
    ]


def _libfabric_group(name: str) -> str:
    return name.replace("FI_OFI_", "FI_OFI-", 1).split("_")[1]


def _openmpi_folder(
    system: System, environment: Mapping[str, str], library: str, open_pal: str | None
) -> str | None:
    if "OPAL_SYSCONFDIR" in environment:
        return environment["OPAL_SYSCONFDIR"]
    folders = [f"{environment['OPAL_PREFIX']}/etc"] if "OPAL_PREFIX" in environment else []
    if open_pal:
        compiled_in = re.findall(
            rb"\0((?:/[^\0]*)?/etc(?:/[^\0]*)?)(?=\0)", Elf(open_pal).constants
        )
        folders += map(os.fsdecode, compiled_in)
    folders += [f"{prefix}/etc" for prefix in prefixes(library)]
    for folder in folders:
        if os.path.isfile(system.path(f"{folder}/openmpi-mca-params.conf")):
            return folder
    return None


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    for name, value in re.findall(r"^[ \t]*(\w[\w ]*)\t*=(.*)", text, re.M):
        yield name.strip(), value.strip()


def _setting(name: str, value: str, source: str, beats_environment: bool = False) -> Setting:
    return Setting(name, kept_value(name, value), source, beats_environment)
