"""What an MPI library is, read from its own file."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import replace

from .elf import Elf
from .records.stack import Mpi

_VERSION = r"\d+\.\d+[\w.]*"
_PMI_OF_PLUGIN = {"s1": "libpmi", "s2": "pmi2", r"(pmix|ext)\d+x?": "pmix"}
# How far from the device's name the compiler puts the other strings of MPICH's version file.
_NEARBY_BYTES = 16384


def describe_mpi(path: str, elf: Elf, environment: Mapping[str, str]) -> Mpi:
    """The product, version and PMIs of a library; only the path of an unknown one."""
    if elf.mentions("ompi_mpi_comm_world"):
        return _openmpi(path, elf)
    build = _mpich_build(path, elf)
    if b"Intel(R) MPI Library" in elf.constants:
        # The version among the build's strings is that of the MPICH it derives from.
        version = elf.search(rb"Intel\(R\) MPI Library (20\d\d[.\d]*) ") or elf.search(
            rb"Intel\(R\) MPI Library %s for Linux\* OS\n?\0+(20\d\d[.\d]*)"
        )
        chosen = os.path.basename(environment.get("I_MPI_PMI_LIBRARY", ""))
        pmi = [_pmi_of_library(chosen) if chosen else "pmi1"]
        return replace(build, product="intelmpi", version=version, pmi=pmi)
    if b"CRAY MPICH" in elf.constants:
        version = elf.search(rb"CRAY MPICH version (\d[.\d]*)")
        return replace(build, product="craympich", version=version)
    for product, title in (
        ("mvapich", rb"(MVAPICH)[\w-]* Version"),
        ("mpich", rb"(MPICH)2? Version"),
    ):
        if elf.search(title):
            return replace(build, product=product, pmi=_mpich_pmi(elf))
    return Mpi(path)


def openmpi_plugins(library: str, pattern: str) -> list[str]:
    folder = glob.escape(os.path.dirname(library))
    places = (f"{folder}/openmpi", f"{folder}/openmpi/lib/openmpi*")
    return sorted(path for place in places for path in glob.glob(f"{place}/mca_{pattern}.so"))


def built_for_ofed(*texts: str | None) -> str | None:
    """Binary packages tell it only through their paths and configure options."""
    pattern = r"(?:mofed|MLNX_OFED_LINUX)[-_]?(\d+\.\d+)"
    found = re.search(pattern, " ".join(filter(None, texts)))
    return found.group(1) if found else None


def _openmpi(path: str, elf: Elf) -> Mpi:
    version = elf.exported_text("ompi_version_string")
    if not re.fullmatch(_VERSION, version or ""):
        # A packager may replace the identity string.
        version = elf.search(rb"MCA component version (\d+\.\d+\.\d+)")
    plugins = [os.path.basename(plugin) for plugin in openmpi_plugins(path, "pmix_*")]
    pmi = [
        kind
        for pattern, kind in _PMI_OF_PLUGIN.items()
        if any(re.fullmatch(rf"mca_pmix_{pattern}\.so", plugin) for plugin in plugins)
    ]
    if not pmi and elf.mentions("PMIx_Init"):
        pmi = ["pmix"]
    return Mpi(path, product="openmpi", version=version, pmi=pmi)


def _mpich_build(path: str, elf: Elf) -> Mpi:
    """The version, device and configure options that MPICH and its relatives compile in."""
    for prefix in ("MPII", "MPIR"):
        version = elf.exported_text(f"{prefix}_Version_string")
        if version:
            return Mpi(
                path,
                version=version,
                device=elf.exported_text(f"{prefix}_Version_device"),
                configure=elf.exported_text(f"{prefix}_Version_configure"),
            )
    # Most builds hide those symbols, but the strings stay together: version, date and ABI in a
    # row, in either direction, then the options and the device.
    for device in re.finditer(rb"\0(ch[34]:[\w :,;]+)(?=\0)", elf.constants):
        nearby = elf.constants[
            max(0, device.start() - _NEARBY_BYTES) : device.end() + _NEARBY_BYTES
        ]
        texts = [text for text in nearby.decode(errors="replace").split("\0") if text]
        for index, text in enumerate(texts[2:-2], start=2):
            if not re.fullmatch(r"\d+:\d+:\d+", text):
                continue
            for step in (1, -1):
                if re.fullmatch(_VERSION, texts[index + 2 * step]):
                    options = texts[index - step]
                    return Mpi(
                        path,
                        version=texts[index + 2 * step],
                        device=device.group(1).decode(),
                        configure=options if "--" in options else None,
                    )
    return Mpi(path)


def _mpich_pmi(elf: Elf) -> list[str]:
    names = ("libpmi.so", "libpmi2.so", "libpmix.so")
    linked = [_pmi_of_library(name) for name in names if elf.mentions(name)]
    if b"PMI_FD\0" not in elf.constants:
        return linked
    return ["pmi1", *(["pmi2"] if b"fullinit" in elf.constants and not linked else []), *linked]


def _pmi_of_library(name: str) -> str:
    return {"libpmix": "pmix", "libpmi2": "pmi2"}.get(name.partition(".")[0], "libpmi")
