"""Whether a job would open one of the psm3 providers that ask for a privileged Q_Key."""

from __future__ import annotations

from mpidoctor.detect.evidence.choices import admits
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.evidence.software import chosen_providers, release
from mpidoctor.probe.records.node import NodeReport

_PSM3_FIXED_IN = (1, 21)


def would_use_affected_psm3(node: NodeReport, route: Route) -> bool | None:
    """Whether the job would open psm3 with a privileged Q_Key. None when that cannot be told."""
    stack = node.stack
    if not stack or not stack.mpi or not stack.mpi.product:
        return None
    product, libfabric = stack.mpi.product, stack.libfabric
    choice = chosen_providers(stack, route.settings)
    # The seventh digit holds the top bit of the Q_Key.
    uuid_digit = route.settings.get("FI_PSM3_UUID", "")[6:7]
    if route.library != "libfabric" or not admits(choice, "psm3") or uuid_digit in set("01234567"):
        return False
    if not libfabric:
        return None
    if libfabric.has_psm3 is False or release(libfabric.version) >= _PSM3_FIXED_IN:
        return False
    if product == "intelmpi" and choice != "psm3":
        return False
    if route.provider != "psm3":
        return False if route.is_certain else None
    bundles_affected = product == "mpich" and (4, 1) <= release(stack.mpi.version) <= (4, 2, 0)
    is_affected = libfabric.version or (libfabric.embedded and bundles_affected)
    if not (is_affected and libfabric.has_psm3 and route.is_certain):
        return None
    # Intel MPI makes up its own UUID, and how is not known.
    return True if uuid_digit or product != "intelmpi" else None
