"""Two nodes as namespaces (lab/two-nodes), the faults between them, and jobs over TCP."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.facilities import needs, programs
from tests.facilities.guest import lab_part
from tests.support import MPIDOCTOR, ROOT

STACKS = ("openmpi4", "openmpi5", "mpich-ucx", "mpich-ofi")


def on_two_nodes(script, folder, timeout=120):
    """Run bash on node01 of a new pair. It has `mpidoctor`, and `on NODE CODE`."""
    needs.program("nft", "nftables")
    prelude = f'mpidoctor() {{ {shlex.join(MPIDOCTOR)} "$@"; }}\n'
    # unshare ignores SIGTERM.
    command = ["timeout", "-s", "KILL", str(timeout), ROOT / "lab" / "two-nodes", "bash", "-c"]
    done = subprocess.run(
        [*command, prelude + script],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def on_both(code):
    return "".join(f"on {node} {shlex.quote(code)}\n" for node in ("node01", "node02"))


def firewall(rule):
    chain = "add chain ip f in { type filter hook input priority 0; }"
    return f"nft 'add table ip f; {chain}; add rule ip f in {rule}'"


# As Docker has it while a container runs.
BRIDGE = on_both(
    "ip link add docker0 type bridge; ip link add c0 type veth peer name c1;"
    "ip link set c0 master docker0 up; ip link set c1 up;"
    "ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up;"
    "until grep -q up /sys/class/net/docker0/operstate; do sleep 0.05; done"
)
FAULTS = {
    "none": "",
    "bridge": BRIDGE,
    "no-route": "on node02 'ip addr flush eth0; ip addr add 203.0.113.2/24 dev eth0'\n",
    "dropped-port": on_both(firewall("iif eth0 tcp flags == syn drop")),
    "rejected-port": on_both(
        firewall("iif eth0 tcp flags == syn reject with icmp type host-prohibited")
    ),
    "launcher-port": firewall("iif != lo tcp flags == syn drop") + "\n",
    "host-mtus": "ip link set eth0 mtu 9000\n",
    # Without the segment limit, veth would pass large packets whole and unfiltered.
    "switch-mtu": on_both(
        f"ip link set eth0 mtu 9000 gso_max_segs 1; {firewall('iif eth0 meta length > 1500 drop')}"
    ),
    "link-down": "on node02 ip link set eth0 down\n",
}


@dataclass(frozen=True)
class TcpStack:
    launcher: str
    # The option that chooses an interface, with {} for its name.
    choosing: str
    compiler: list[str]
    folder: Path

    def build(self, name):
        return programs.build(name, self.folder, self.compiler)

    def job(self, interface="eth0", arguments="1000000"):
        """A ring of two ranks, one on each node. Without an interface, the stack chooses."""
        choice = self.choosing.format(interface) if interface else ""
        return f"{self.launcher} {choice} {self.build('ring')} {arguments}"


def tcp_stack(name, folder):
    if name.startswith("openmpi"):
        prefix = f"{lab_part('stacks/ompi5')}/bin/" if name == "openmpi5" else ""
        suffix = "" if prefix else ".openmpi"
        options = "--bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl tcp,self"
        launcher = f"{prefix}mpirun{suffix} -H node01,node02 {options}"
        compiler = ["env", "OMPI_CC=gcc", f"{prefix}mpicc{suffix}"]
        return TcpStack(launcher, "--mca btl_tcp_if_include {}", compiler, folder)
    if name == "mpich-ucx":
        # UCX would take the two for one machine, and use shared memory.
        launcher = "mpiexec.mpich -hosts node01,node02 -genv UCX_TLS tcp,self"
        compiler = ["mpicc.mpich", str(ROOT / "tests" / "programs" / "finalize_together.c")]
        return TcpStack(launcher, "-genv UCX_NET_DEVICES {}", compiler, folder)
    prefix = lab_part("stacks/mpich")
    options = "-genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp"
    launcher = f"{prefix}/bin/mpiexec -hosts node01,node02 {options}"
    compiler = ["env", "MPICH_CC=gcc", f"{prefix}/bin/mpicc"]
    return TcpStack(launcher, "-genv FI_TCP_IFACE {}", compiler, folder)
