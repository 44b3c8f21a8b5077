"""Signs of the networks that have drivers of their own: Slingshot, EFA and Omni-Path."""

from __future__ import annotations

import re

from mpidoctor.detect.evidence.choices import choosing_tcp, settings_of_ranks
from mpidoctor.detect.evidence.devices import rdma_summary
from mpidoctor.detect.evidence.software import JOB_SIZE_VARIABLES
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.slingshot import CxiDevice
from mpidoctor.record.watch import Watch

_CXI_FILE, _PSM_FILE = "/dev/cxi", ("/dev/hfi1", "/dev/ipath")


def cxi_devices(node: NodeReport) -> list[CxiDevice]:
    return node.rdma.slingshot.devices if node.rdma and node.rdma.slingshot else []


def has_slingshot(node: NodeReport) -> bool:
    """Whether it has an adapter. Older records show that only by file names or variables."""
    others = node.rdma.other_adapters if node.rdma else []
    is_listed = any(name.startswith("cxi") for name in others)
    return bool(cxi_devices(node)) or is_listed or "SLINGSHOT_DEVICES" in node.environment


def fabric_components(node: NodeReport) -> list[str]:
    """The components for the node's hardware, by which remedies are chosen."""
    devices = node.rdma.devices if node.rdma else []
    found = {"slingshot": has_slingshot(node), "nitro": any(x.driver == "efa" for x in devices)}
    return [name for name, is_present in found.items() if is_present]


def fabric_traits(node: NodeReport) -> dict[str, str]:
    """What should be the same on every node, and a port's state does not show."""
    devices = node.rdma.devices if node.rdma else []
    adapters = [f"{x.name} {_link(x.has_link, x.megabits)}" for x in cxi_devices(node)]
    traits = {
        "rdma": adapters and adapters + ([rdma_summary(node) or ""] if devices else []),
        "efa": sorted({x.pci_id for x in devices if x.driver == "efa" and x.pci_id}),
        "contexts": [str(x.contexts.total) for x in devices if x.contexts],
    }
    return {name: " + ".join(parts) for name, parts in traits.items() if parts}


def is_on_one_node(node: NodeReport) -> bool:
    """Whether the launcher's variables say that this node has all of the job's ranks."""
    size = next(filter(None, map(node.environment.get, JOB_SIZE_VARIABLES)), None)
    return size == str(node.local_ranks)


def is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "y", "yes", "on", "true")


def held_files(watch: Watch) -> list[str]:
    return watch.traffic.devices if watch.traffic else []


def holds_slingshot(watch: Watch) -> bool:
    return any(name.startswith(_CXI_FILE) for name in held_files(watch))


def holds_context(watch: Watch) -> bool:
    """Whether the ranks had a device open that, unlike a verbs one, is only kept open for use."""
    return any(name.startswith((_CXI_FILE, *_PSM_FILE)) for name in held_files(watch))


def hides_pinning(watch: Watch) -> bool:
    """Whether the ranks pin through Slingshot's driver, which ignores VmPin and memlock."""
    if held_files(watch):
        return holds_slingshot(watch)
    node = watch.report
    has_no_other = node and has_slingshot(node) and not (node.rdma and node.rdma.devices)
    return bool(has_no_other) or names_slingshot(watch)


def names_slingshot(watch: Watch) -> bool:
    """Whether the ranks' settings ask for the cxi provider alone."""
    settings = {**(watch.report.environment if watch.report else {}), **watch.rank_settings}
    lists = (
        name for name in settings if re.search(r"(?:FI|USE)_PROVIDER$|provider_include$", name)
    )
    return any(settings[name].lower() == "cxi" for name in lists)


def has_chosen_tcp(watch: Watch) -> bool:
    """Whether a setting chose TCP. An open device does not tell, as cxi opens all at first."""
    chosen = choosing_tcp(settings_of_ranks(watch), [])
    # A list of BTLs says nothing against an MTL, and the rest are other libraries' settings.
    return any("provider" in name.lower() or name == "OMPI_MCA_pml" for name in chosen)


def passed_with_only_cxi(watch: Watch) -> bool:
    """Whether a job too short to be seen with its device had no other way than cxi."""
    node = watch.report
    mpi = node and node.stack and node.stack.mpi
    if not (node and mpi and watch.exits) or any(x.code != 0 for x in watch.exits.values()):
        return False
    if mpi.product == "openmpi":
        # It falls back to ob1 when libfabric has nothing.
        return settings_of_ranks(watch).get("OMPI_MCA_pml") == "cm" and names_slingshot(watch)
    is_cray = mpi.product == "craympich" and has_slingshot(node) and not has_chosen_tcp(watch)
    return is_cray or (names_slingshot(watch) and "ucx" not in (mpi.device or ""))


def _link(is_up: bool | None, megabits: int | None) -> str:
    if not is_up:
        return "unknown" if is_up is None else "down"
    return f"up {megabits // 1000} Gb/s" if megabits else "up"
