"""Whether a job would open one of the psm3 providers that ask for a privileged Q_Key."""

from __future__ import annotations

import re

from mpidoctor.detect.evidence.software import (
    chosen_providers,
    network_in_use,
    release,
    settings_in_effect,
)
from mpidoctor.probe.records.node import NodeReport

_PSM3_FIXED_IN = (1, 21)


def would_use_affected_psm3(node: NodeReport) -> bool | None:
    """Whether the job would open psm3 with a privileged Q_Key. None when that cannot be told."""
    stack = node.stack
    if not stack or not stack.mpi or not stack.mpi.product:
        return None
    settings = settings_in_effect(node)
    product, libfabric = stack.mpi.product, stack.libfabric
    network = network_in_use(stack, settings)
    choice = chosen_providers(stack, settings)
    # The seventh digit holds the top bit of the Q_Key.
    uuid_digit = settings.get("FI_PSM3_UUID", "")[6:7]
    if network in ("ucx", "mrail") or not _allows(choice, "psm3") or uuid_digit in set("01234567"):
        return False
    if not libfabric:
        return None if network == "libfabric" else False
    if libfabric.has_psm3 is False or release(libfabric.version) >= _PSM3_FIXED_IN:
        return False
    if product == "intelmpi" and choice != "psm3":
        return False
    if product == "openmpi" and not _openmpi_may_use_libfabric(settings):
        return False
    bundles_affected = product == "mpich" and (4, 1) <= release(stack.mpi.version) <= (4, 2, 0)
    is_affected = libfabric.version or (libfabric.embedded and bundles_affected)
    if not is_affected or not libfabric.has_psm3 or network != "libfabric":
        return None
    if product == "mpich":
        # MPICH ranks psm3 above verbs, unless it was built for one other provider.
        return not re.search(r"ofi:(?!psm3)", stack.mpi.device or "")
    # Intel MPI makes up its own UUID, and how is not known.
    return True if choice == "psm3" and (uuid_digit or product != "intelmpi") else None


def _allows(choice: str, name: str) -> bool:
    """For lists that include or, after one leading ^, exclude."""
    return not choice or (name in re.split(r"[\^,;\s]", choice)) != choice.startswith("^")


def _openmpi_may_use_libfabric(settings: dict[str, str]) -> bool:
    pml, mtl, btl = (settings.get(f"OMPI_MCA_{name}", "") for name in ("pml", "mtl", "btl"))
    return (_allows(pml, "cm") and _allows(mtl, "ofi")) or _allows(btl, "ofi")
