"""Which parts for a fast network an MPI installation has, read from its files."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping

from .elf import Elf
from .libraries import Installation, named
from .mpi_library import openmpi_plugins
from .network_libraries import has_libfabric_plugin
from .records.stack import FastPaths, Mpi

_OPENMPI_COMPONENTS = ("pml_ucx", "mtl_ofi", "mtl_psm2", "mtl_psm", "btl_openib")
_PROVIDER = re.compile(r"lib(\w+)-rdmav\d+\.so")


def gather_fast_paths(installation: Installation, mpi: Mpi, libraries: dict[str, str]) -> FastPaths:
    libuct, libfabric = (named(libraries, name) for name in ("libuct", "libfabric"))
    modules = _beside(libuct, "ucx/libuct_*.so*") if libuct else []
    for_verbs = [path for path in modules if os.path.basename(path).startswith("libuct_ib.")]
    libibverbs, is_missing = named(libraries, "libibverbs"), False
    # A container's files, which are seen through /proc, are not for the host's loader.
    if not libibverbs and for_verbs and not for_verbs[0].startswith("/proc/"):
        found, missing = installation.resolve(for_verbs[0]) or ({}, [])
        libibverbs, is_missing = named(found, "libibverbs"), "libibverbs.so.1" in missing
    return FastPaths(
        openmpi_components=_openmpi_components(mpi.path) if mpi.product == "openmpi" else None,
        # Before 1.6, and in a static build, UCX has no modules.
        ucx_has_verbs=bool(for_verbs) if modules else None,
        libfabric_has_verbs=_has_verbs(libfabric, installation.environment) if libfabric else None,
        lacks_libibverbs=is_missing,
        verbs_providers=_verbs_providers(libibverbs) if libibverbs else None,
    )


def _openmpi_components(library: str) -> list[str] | None:
    elf = Elf(library)

    def has(name: str) -> bool:
        return elf.mentions(f"mca_{name}_component") or bool(openmpi_plugins(library, name))

    # Every build has ob1, so without it the plugins are somewhere else.
    return list(filter(has, _OPENMPI_COMPONENTS)) if has("pml_ob1") else None


def _has_verbs(libfabric: str, environment: Mapping[str, str]) -> bool | None:
    elf = Elf(libfabric)
    # Of the providers, only verbs connects through librdmacm.
    if elf.mentions("rdma_create_id") or has_libfabric_plugin(libfabric, "verbs", environment):
        return True
    # Intel's providers are all plugins, and its MPI may yet say where they are.
    is_open = b"-impi" in elf.constants and "FI_PROVIDER_PATH" not in environment
    return None if is_open or not elf.valid else False


def _verbs_providers(libibverbs: str) -> list[str]:
    files = _beside(libibverbs, "libibverbs/*.so") + _beside(libibverbs, "*-rdmav*.so")
    names = (_PROVIDER.fullmatch(os.path.basename(path)) for path in files)
    return sorted({name[1] for name in names if name})


def _beside(library: str, pattern: str) -> list[str]:
    return sorted(glob.glob(f"{glob.escape(os.path.dirname(library))}/{pattern}"))
