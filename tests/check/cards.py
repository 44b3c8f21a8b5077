"""Made-up adapters and MPI installations, and nodes built of them."""

from dataclasses import replace

from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.records.rdma import Device, Port, Rdma, VerbsTrial
from mpidoctor.probe.records.stack import FastPaths, Libfabric, Mpi, Stack, Ucx
from tests.check.nodes import node

MIB = 1 << 20
_STEPS = {"find": "ok", "open": "ok", "alloc_pd": "ok", "privileged_qkey": "EPERM"}


def card(name, driver, layer, gigabits, state="ACTIVE"):
    rate = f"{gigabits} Gb/sec" if gigabits and state != "DOWN" else None
    port = Port(1, state, "Polling" if state == "DOWN" else "LinkUp", layer, rate)
    trial = VerbsTrial({**_STEPS, "register": "ok"}, registered_bytes=128 * MIB)
    uverbs = f"/dev/infiniband/uverbs-{name}"
    return Device(name, driver, ports=[port], uverbs=uverbs, access="ok", trial=trial)


def ib(number=0, state="ACTIVE", gigabits=200):
    return card(f"mlx5_{number}", "mlx5_core", "InfiniBand", gigabits, state)


def roce(name="mlx5_bond_0", state="ACTIVE", gigabits=100):
    return card(name, "mlx5_core", "Ethernet", gigabits, state)


def opa(state="ACTIVE"):
    return card("hfi1_0", "hfi1", "InfiniBand", 100, state)


def efa(state="ACTIVE"):
    return card("rdmap16s27", "efa", "Unknown", 100, state)


MANAGEMENT = card("irdma0", "ice", "Ethernet", 10)
CXI = "cxi0"


def denied(device):
    return replace(device, access="EACCES", trial=None)


def failing(device, **steps):
    return replace(device, trial=VerbsTrial(steps))


def openmpi(version="5.0.7", ucx="1.18.0", built=("pml_ucx", "mtl_ofi", "mtl_psm2")):
    return Stack(
        origin="program",
        mpi=Mpi("/opt/mpi/lib/libmpi.so.40", "openmpi", version, pmi=["pmix"]),
        ucx=Ucx(version=ucx),
        libfabric=libfabric("1.22.0"),
        fast_paths=FastPaths(list(built)),
    )


def libfabric(version, providers="efa psm2 opx verbs cxi psm3 tcp ofi_rxm shm"):
    return Libfabric(version=version, providers=providers.split(), has_psm3="psm3" in providers)


def mpich(device="ch4:ofi", product="mpich", version="4.1.2", **parts):
    parts = {"libfabric": libfabric("1.22.0"), "ucx": Ucx(version="1.22.0"), **parts}
    return Stack(origin="program", mpi=Mpi("libmpi.so.12", product, version, device), **parts)


def node_of(stack, cards, settings="", name="n1", memlock=None):
    """With `memlock`, the trials stop at that limit."""
    devices = [each for each in cards if each != CXI]
    limits = {"memlock": Limit(memlock, memlock)} if memlock else {}
    if memlock:
        refused = VerbsTrial({**_STEPS, "register": "ENOMEM"}, registered_bytes=memlock)
        devices = [replace(each, trial=refused) for each in devices]
    return node(
        name,
        stack=stack,
        rdma=Rdma(devices, gpus={}, other_adapters=[each for each in cards if each == CXI]),
        interfaces=["lo", "eno1", "ib0"],
        environment=dict(each.split("=", 1) for each in settings.split()),
        limits=limits,
    )
