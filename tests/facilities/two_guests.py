"""Two guests with a RoCE link between them, the faults of that link, and jobs that cross it."""

import contextlib
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.facilities import guest, stacks
from tests.facilities.two_nodes import firewall
from tests.support import ROOT

ROCE_STACKS = ("openmpi4", "openmpi5", "mpich-ucx", "mpich-ofi", "mvapich")
HOSTS = "198.51.100.1 node01\n198.51.100.2 node02\n"
# The launchers keep to the management link, as they would on a cluster.
LAUNCHING = """
export PRTE_MCA_plm_ssh_agent=$(command -v on) PRTE_MCA_prte_if_include=eth1
export OMPI_MCA_plm_rsh_agent=$(command -v on) OMPI_MCA_oob_tcp_if_include=eth1
export HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=$(command -v on) HWLOC_PLUGINS_PATH=/none
"""
# UCX's own retries take minutes.
OVER_UCX = {
    "UCX_TLS": "rc,self",
    "UCX_RC_TIMEOUT": "200ms",
    "UCX_RC_RETRY_COUNT": 3,
    "UCX_UD_TIMEOUT": "10s",
}
# Debian's UCX 1.13 otherwise drops every datagram that Soft-RoCE brings to an IPv4 GID.
OVER_OLD_UCX = {**OVER_UCX, "UCX_UD_ETH_DGID_CHECK": "n"}
OVER_LIBFABRIC = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "verbs", **stacks.RXM_ON_RXE}
DROP_ALL = (
    "add table netdev f;"
    "add chain netdev f in { type filter hook ingress device eth0 priority 0; policy drop; }"
)
# After a killed job, ip has been seen to report an error although the link came up.
PORT_UP = """
    ip link set eth0 up || true
    until grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state; do sleep 0.1; done
"""
RDMA_CGROUP = "/sys/fs/cgroup/rdma-job"
# Its limit is ample until the job lowers it.
JOIN_RDMA_CGROUP = f"""
    echo +rdma >/sys/fs/cgroup/cgroup.subtree_control; mkdir -p {RDMA_CGROUP}
    echo rxe0 hca_object=1000 >{RDMA_CGROUP}/rdma.max
    chown user {RDMA_CGROUP}/rdma.max; echo $$ >{RDMA_CGROUP}/cgroup.procs
"""


class Fault(NamedTuple):
    """Root's commands on each node, and those that undo them."""

    node01: tuple[str, str] = ("", "")
    node02: tuple[str, str] = ("", "")


def filtered(rule):
    return firewall(rule), "nft flush ruleset"


def with_address(address):
    return f"ip address add {address} dev eth0", f"ip address del {address} dev eth0"


FAULTS = {
    "none": Fault(),
    "rdma-cgroup": Fault((JOIN_RDMA_CGROUP, f"echo rxe0 hca_object=max >{RDMA_CGROUP}/rdma.max")),
    # GID 2 is in another subnet on each node, as after a VLAN was added to some nodes only.
    "gid-differs": Fault(with_address("203.0.113.1/25"), with_address("203.0.113.130/25")),
    "firewall": Fault(node02=filtered("udp dport 4791 drop")),
    "host-mtus": Fault(node02=("ip link set eth0 mtu 1500", "ip link set eth0 mtu 4200")),
    "switch-mtu": Fault(node02=filtered("iif eth0 meta length > 1500 drop")),
    "port-down": Fault(node02=("ip link set eth0 down", PORT_UP)),
    # Only IPv4 is cut, so the nodes still know each other's Ethernet addresses.
    "cable-cut": Fault(node02=filtered("iif eth0 drop")),
    "dead-link": Fault(node02=(f"nft '{DROP_ALL}'", "nft flush ruleset")),
}


class TwoGuests:
    def __init__(self, node01, node02):
        self.node01, self.node02 = node01, node02

    def run(self, script, folder, fault="none", timeout=300):
        """Runs bash on node01 while the fault lasts. It has `on [--root] NODE CODE`."""
        return self._run(script, folder, FAULTS[fault], timeout)

    def run_and_break(self, script, folder, fault, timeout=300):
        """The fault comes to node02 once the script has printed that the ranks are connected."""
        start, undo = FAULTS[fault].node02
        breaking = f"""
            : >/tmp/output
            (until grep -aq connected /tmp/output; do sleep 0.5; done
             on --root node02 {shlex.quote(start)}) &
            set -o pipefail; ({script}) | tee /tmp/output
        """
        return self._run(breaking, folder, Fault(node02=("", undo)), timeout)

    def _run(self, script, folder, fault, timeout):
        self.node01.directory = folder
        try:
            self.node02.run("", root=True, before=fault.node02[0])
            before, after = fault.node01
            return self.node01.run(LAUNCHING + script, timeout=timeout, before=before, after=after)
        finally:
            # The end of a script there also ends what the launcher left behind.
            self.node02.run("", root=True, after=fault.node02[1])


@dataclass(frozen=True)
class RoceStack:
    stack: stacks.Stack
    launcher: str
    # The option that gives the ranks a variable, with {} for its name and its value.
    forwarding: str
    settings: dict[str, object]

    def job(self, arguments="1000000", **settings):
        """A ring of two ranks, one on each node."""
        settings = {**self.settings, **settings}
        options = " ".join(self.forwarding.format(*each) for each in settings.items())
        program = self.stack.build("ring")
        return f"{self.stack.prefix}/bin/{self.launcher} {options} {program} {arguments}"


def roce_stacks(pair):
    def built(name, prefix, mpicc):
        return stacks.Stack(prefix, pair.node01.new_folder(name), "", {"MPICH_CC": "gcc"}, mpicc)

    ompi4 = built("ompi4", Path("/usr"), "mpicc.openmpi")
    ompi5 = stacks.ompi5(pair.node01.new_folder("ompi5"))
    mpich_ucx = built("mpich-ucx", Path("/usr"), "mpicc.mpich")
    mpich_ofi = built("mpich-ofi", guest.lab_part("stacks/mpich"), "mpicc")
    mvapich = stacks.mvapich(pair.node01.new_folder("mvapich"))
    ucx = "-H node01,node02 --mca pml ucx --mca btl self"
    ucx += " --mca pml_ucx_tls any --mca pml_ucx_devices any"
    hosts, x, genv = "-hosts node01,node02", "-x {}={}", "-genv {} {}"
    return {
        "openmpi4": RoceStack(ompi4, f"mpirun.openmpi {ucx}", x, OVER_OLD_UCX),
        "openmpi5": RoceStack(ompi5, f"mpirun {ucx}", x, OVER_UCX),
        "mpich-ucx": RoceStack(mpich_ucx, f"mpiexec.mpich {hosts}", genv, OVER_OLD_UCX),
        "mpich-ofi": RoceStack(mpich_ofi, f"mpiexec {hosts}", genv, OVER_LIBFABRIC),
        "mvapich": RoceStack(mvapich, f"mpiexec {hosts}", genv, OVER_UCX),
    }


def network_cards(session, node):
    """eth0 and eth1, each joined to the other guest's by a pair of sockets in the session."""
    options = []
    for link in (0, 1):
        ours, theirs = (session / f"eth{link}.{each}" for each in (node, 3 - node))
        ends = f"local.type=unix,local.path={ours},remote.type=unix,remote.path={theirs}"
        card = f"virtio-net-pci,netdev=eth{link},mac=52:54:00:00:0{link}:0{node},romfile="
        options += ["-netdev", f"dgram,id=eth{link},{ends}", "-device", card]
    return options


@contextlib.contextmanager
def running_pair():
    with guest.new_session(HOSTS) as session, contextlib.ExitStack() as running:
        shutil.copy(ROOT / "lab" / "on", session / "python" / "bin")
        # With any cache, one guest would miss a file that the other has replaced.
        common = ["-smp", "1", "-m", "2048", *guest.share_folders(session, "none")]
        nodes = []
        for node in (1, 2):
            hardware = [*common, *network_cards(session, node)]
            machine = guest.booting(session, f"node0{node}", hardware, f"node={node}")
            nodes.append(running.enter_context(machine))
        for each in nodes:
            each.await_boot()
        yield TwoGuests(*nodes)
