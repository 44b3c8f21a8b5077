"""File trees of nodes on Slingshot, EFA, Omni-Path and a RoCE bond, as their drivers make them.

After HewlettPackard/shs-cxi-driver and shs-libcxi 12.0 and 14.0, amzn/amzn-drivers,
cornelisnetworks/opa-hfi1, and the bonding and mlx5 drivers of Linux 6.1.
"""

import os
from dataclasses import replace

from mpidoctor.probe.environment import kept_variables
from mpidoctor.probe.rdma import gather_rdma
from mpidoctor.probe.records.stack import FastPaths, Libfabric, Mpi, Stack
from mpidoctor.probe.system import System
from tests.check.nodes import node
from tests.check.test_identify import script
from tests.check.test_rdma import add_device, write

PROVIDERS = ["efa", "psm2", "opx", "verbs", "cxi", "ofi_rxm", "shm", "tcp"]
ME = f"uid={os.geteuid()}"


def stack(product="mpich", version="4.2.3", device="ch4:ofi", providers=PROVIDERS, built=None):
    return Stack(
        origin="program",
        mpi=Mpi("/x/libmpi.so", product, version, device),
        libfabric=Libfabric("/x/libfabric.so", version="2.3.0", providers=providers),
        fast_paths=FastPaths(built),
    )


MPICH, CRAY = stack(), stack("craympich", "8.1.28")
OPENMPI = stack("openmpi", "5.0.8", None, built=["mtl_ofi", "mtl_psm2"])


def report(root, settings="", name="n1", stack=MPICH, ranks=4, nodes=2, trial=None, **fields):
    """What the probe reads under the root, for a job with these settings."""
    system = System(str(root))
    rdma = gather_rdma(system, try_verbs=not (root / "sys/class/infiniband").exists())
    assert not system.unreadable
    rdma = replace(rdma, devices=[replace(each, trial=trial) for each in rdma.devices])
    given = dict(each.split("=") for each in f"PMI_SIZE={ranks * nodes} {settings}".split())
    environment = kept_variables(given)
    return node(name, rdma=rdma, stack=stack, local_ranks=ranks, environment=environment, **fields)


def add_cxi(root, unit=0, **changes):
    """A change to None leaves that file out."""
    folder, net = f"sys/class/cxi/cxi{unit}/device", f"net/hsn{unit}"
    properties = {"pct_eq": 2047, "platform": 0, "speed": 200000, "rgids_avail": 255}
    interface = {"operstate": "up", "carrier": 1, "addr_assign_type": 3}
    interface["address"] = f"02:00:00:00:08:1{unit}"
    files = {f"{folder}/properties/{x}": changes.get(x, y) for x, y in properties.items()}
    if changes.get("interface", True):
        files |= {f"{folder}/{net}/{x}": changes.get(x, y) for x, y in interface.items()}
    files[f"dev/cxi{unit}"] = changes.get("file", "")
    files["sys/module/cxi_ss1/parameters/disable_default_svc"] = changes.get("default_off", "Y")
    write(root, {path: text for path, text in files.items() if text is not None})


def service(number, enabled="Yes", members=ME, vnis="4034", system="No", acs=1022, release=14):
    """One entry of `cxi_service list -v`."""
    is_open = members == "All uids/gids"
    lines = [
        " --------------------------",
        f" ID: {number}{' (DEFAULT)' * (number == 1)}",
        "   LNIs/RGID          : 1",
        f"   Enabled            : {enabled}",
        f"   System Service     : {system}",
        f"   Restricted Members : {'No' if is_open else 'Yes'}",
        f"   ---> Valid Members : {members}",
        f"   VNIs               : {vnis}"
        if release > 12
        else f"   Restricted VNIs    : Yes\n   ---> Valid VNIs    : {vnis}",
        "   Restricted TCs     : No",
        "   ---> Valid TCs     : All",
        "   Resource Limits    : Yes",
        "          ---------------------------------",
        "          |  Max    |  Reserved |  In Use |",
        "          ---------------------------------",
        f"     ACs  |  {acs:<5}  |   2       |  0      |",
        "     CTs  |  0      |   0       |  0      |",
        "     EQs  |  2047   |   8       |  0      |",
        "          ---------------------------------",
    ]
    return "\n".join(lines)


DEFAULT_OFF = service(1, "No", "All uids/gids", "1 10")
DEFAULT_ON = service(1, "Yes", "All uids/gids", "1 10")


def add_services(root, *services):
    (root / "usr/bin").mkdir(parents=True)
    head = "$4\n----\n Total Device Resources\n ----------------------\n ACs:  1022"
    listing = "\n".join([head, *services])
    script(root / "usr/bin/cxi_service", f"cat <<END\n{listing}\nEND")


def add_efa(root, name="rdmap16s27", index=0, pci_id="0xefa1"):
    add_device(root, name, index, "efa", layer="Unknown")
    write(root / "sys/class/infiniband" / name, {"device/device": pci_id})


def add_hfi(root, unit=0, total=40, free=None, state="4: ACTIVE", has_file=True):
    add_device(root, f"hfi1_{unit}", unit, "hfi1", state)
    counts = {"nctxts": total, "nfreectxts": total if free is None else free}
    write(root / f"sys/class/infiniband/hfi1_{unit}", counts)
    write(root, {f"dev/hfi1_{unit}": ""} if has_file else {})


def add_bond(root, mode="802.3ad 4", links=("up", "up"), speeds=(100000,) * 2, groups=(1, 1)):
    state = "4: ACTIVE" if "up" in links else "1: DOWN"
    add_device(root, "mlx5_bond_0", state=state, layer="Ethernet")
    (root / "sys/class/infiniband/mlx5_bond_0/device/net/ens1f0").mkdir(parents=True)
    net, is_lacp = root / "sys/class/net", mode.startswith("802.3ad")
    bond = {"mode": mode, "slaves": "ens1f0 ens1f1", "ad_aggregator": 1 if is_lacp else ""}
    write(net / "bond0/bonding", bond)
    for index, (link, speed, group) in enumerate(zip(links, speeds, groups)):
        files = {"bonding_slave/mii_status": link, "speed": speed if link == "up" else -1}
        files["bonding_slave/ad_aggregator_id"] = group if is_lacp else "N/A"
        write(net / f"ens1f{index}", files)
        (net / f"ens1f{index}/master").symlink_to("../bond0")


def deny(path):
    """Nobody, not even root, can open a folder for writing."""
    path.unlink()
    path.mkdir()
