"""The builds of UCX and libfabric."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping

from .elf import Elf
from .libraries import prefixes
from .records.stack import Libfabric, Ucx


def describe_ucx(path: str, version_output: str | None, config_output: str | None) -> Ucx:
    """UCX's build, from libucp and, where they were asked, `ucx_info -v` and `ucx_info -fa`."""
    version = re.search(
        r"^# (?:Library version:|Version|UCT version=) ?(\d\S*)", version_output or "", re.M
    )
    configure = re.search(r"^# [Cc]onfigured with: (.*)", version_output or "", re.M)
    transports = re.findall(r"^# (\w+) transport configuration$", config_output or "", re.M)
    return Ucx(
        path=path,
        version=version.group(1) if version else _only_version(Elf(path), rb"1\.\d+\.\d+"),
        configure=configure.group(1) if configure else None,
        # Every build has self, so a list without it was not understood.
        transports=sorted(set(transports)) if "self" in transports else None,
    )


def describe_libfabric(
    path: str, list_output: str | None, environment: Mapping[str, str]
) -> Libfabric:
    """libfabric's build, from the library and, where it was asked, `fi_info -l`."""
    elf = Elf(path)
    plugged_in = has_libfabric_plugin(path, "psm3", environment)
    providers = sorted(set(re.findall(r"^(\w+):$", list_output or "", re.M)))
    has_psm3: bool | None = plugged_in or _holds_psm3(elf) or "psm3" in providers
    if b"-impi" in elf.constants and "FI_PROVIDER_PATH" not in environment:
        # Intel's providers are all plugins, and its MPI may yet say where they are.
        providers, has_psm3 = [], None
    return Libfabric(
        path=path,
        version=_only_version(elf, rb"(?<=\0)[12]\.\d+\.\d+(?:[a-z]+\d*(?:\.\d+)?)?(?:-impi)?"),
        providers=providers or None,
        has_psm3=has_psm3 if elf.valid else None,
    )


def has_libfabric_plugin(path: str, provider: str, environment: Mapping[str, str]) -> bool:
    search_path = environment.get("FI_PROVIDER_PATH") or f"{os.path.dirname(path)}/libfabric"
    folders = [folder.lstrip("@") for folder in search_path.split(":")]
    return any(glob.glob(f"{glob.escape(folder)}/lib{provider}*-fi.so") for folder in folders)


def embedded_libfabric(mpi_path: str, elf: Elf) -> Libfabric | None:
    if b"fi_prov_ini\0" not in elf.constants:
        return None
    return Libfabric(mpi_path, embedded=True, has_psm3=_holds_psm3(elf))


def intel_libfabric(mpi_path: str, environment: Mapping[str, str]) -> str | None:
    """Intel MPI opens libfabric at run time, so the loader does not list it."""
    if environment.get("I_MPI_OFI_LIBRARY"):
        candidates = [environment["I_MPI_OFI_LIBRARY"]]
    else:
        folders = [folder for folder in environment.get("LD_LIBRARY_PATH", "").split(":") if folder]
        if environment.get("I_MPI_OFI_LIBRARY_INTERNAL", "1").lower() in (
            "1",
            "yes",
            "on",
            "enable",
        ):
            places = ("lib/libfabric", "libfabric/lib", "opt/mpi/libfabric/lib")
            folders += [f"{prefix}/{place}" for prefix in prefixes(mpi_path) for place in places]
        candidates = [f"{folder}/libfabric.so.1" for folder in folders]
    return next((os.path.realpath(path) for path in candidates if os.path.isfile(path)), None)


def _holds_psm3(elf: Elf) -> bool:
    return b"PSM3_DEVICES" in elf.constants


def _only_version(elf: Elf, pattern: bytes) -> str | None:
    """The version has no symbol, so it is believed only when nothing else looks like one."""
    versions = set(re.findall(b"(" + pattern + rb")\0", elf.constants))
    return versions.pop().decode() if len(versions) == 1 else None
