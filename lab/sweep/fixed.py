"""Faults that need no search: a job that cannot start, and a program's own bugs."""

from lab.sweep import labels
from lab.sweep.faults import Fault
from lab.sweep.labels import innocent
from lab.sweep.stacks import STACKS

LONG_FOLDER = "/tmp" + "/scratch-of-the-project" * 6


def _options(options, label):
    return Fault(f"launcher options {options}", label, options=options)


def _setting(settings, label):
    return Fault(settings, label, settings)


def _mode(mode, label):
    return Fault(f"the program's bug '{mode}'", label, f"MODE={mode}")


def _as_root(description, label, command):
    return Fault(description, label, "MODE=window", as_root=command)


def _arguments(arguments, label):
    return Fault(f"program arguments {arguments}", label, arguments=arguments)


ANY_LAUNCHER = [
    Fault("a missing program", labels.PROGRAM, program="./solvr"),
    Fault("a program that is not on PATH", labels.PROGRAM, program="solver"),
    _as_root("a program that is not executable", labels.PROGRAM, "chmod -x solver"),
    Fault("a missing shared library", labels.LIBRARY, program="./mesher"),
    _options("-n 2 --ntasks-per-node 2", labels.USAGE),
    _options(
        "-n 2 --bind-to cores", labels.USAGE._replace(causes=("launcher-usage", "cpu-binding"))
    ),
    Fault("no program", labels.USAGE, program=" "),
    Fault(
        "a long TMPDIR",
        labels.SESSION,
        f"TMPDIR={LONG_FOLDER}",
        as_root=f"mkdir -pm 777 {LONG_FOLDER}",
    ),
    _setting("TMPDIR=/scratch/job", labels.SESSION),
    _as_root("a read-only /tmp", labels.SESSION, "mount -o remount,ro /tmp"),
    _as_root(
        "a full /tmp",
        labels.SHM_SPACE._replace(causes=("shm-space", "session-folder")),
        "mount -o remount,size=4k /tmp; echo >/tmp/filler",
    ),
    _as_root("the node's name is unknown", labels.HOST, "echo 127.0.0.1 localhost >/run/hosts"),
    # Names are looked up in the job's own /etc/hosts alone, where node02 is a loopback address.
    _options("-n 2 -host node03", labels.HOST._replace(causes=("host-unresolved", "remote-start"))),
    _options("-n 2 -host node02", labels.REMOTE),
]

OPEN_MPI = [
    _options("-n 512", labels.SLOTS),
    _options("-n 2 --host node01", labels.SLOTS),
    _options("-n 2 --map-by ppr:1:node", labels.SLOTS._replace(sign="more processes than")),
    _options(
        "-n 2 --map-by slot:pe=512",
        labels.BINDING._replace(causes=("cpu-binding", "not-enough-slots")),
    ),
    _options("-n 2 --cpu-set 510,511 --bind-to core", labels.BINDING),
    _options("-n 512 --host node01:512 --bind-to core", labels.BINDING),
    _options("-n 2 --hostfile nodes.txt", labels.USAGE._replace(sign="open the hostfile")),
    _options("-n 2 --mca btl self --mca btl tcp", labels.USAGE),
    Fault("started by root", labels.USAGE, as_root="become="),
    _options("-n 2 --mca btl self,tcp --mca btl_tcp_if_include ib0", labels.INTERFACE),
    _options("-n 2 --mca btl self,tcp --mca btl_tcp_if_include 192.168.7.0/24", labels.INTERFACE),
    _options("-n 2 --mca oob_tcp_if_include ib0", labels.INTERFACE._replace(sign="interface")),
    _options("-n 2 --mca pml cm --mca mtl psm2", labels.PROVIDER),
    _options("-n 2 --mca btl self,ugni", labels.PROVIDER),
]

HYDRA = [
    _options("-n 2 -iface ib0", labels.INTERFACE),
    _options("-n 2 --oversubscribe", labels.USAGE),
    _options("-n 2 -f nodes.txt", labels.USAGE._replace(sign="open host file")),
]

# For every transport, since each has its own words for them.
TRANSPORT = [
    _as_root("kernel.shmmni=1", labels.SYSV, "sysctl -q kernel.shmmni=1"),
    _as_root("kernel.shmmax=65536", labels.SYSV, "sysctl -q kernel.shmmax=65536"),
    _as_root("kernel.shmall=64", labels.SYSV, "sysctl -q kernel.shmall=64"),
    _mode("huge-window", labels.OVERSIZED),
    _mode("truncate", innocent("truncat")),
]
UCX = [
    _setting(
        "UCX_NET_DEVICES=ib0 UCX_TLS=tcp",
        labels.INTERFACE._replace(causes=("wrong-interface", "device-unavailable")),
    ),
    _setting("UCX_TLS=rc", labels.PROVIDER),
]
OFI = [
    _setting("FI_PROVIDER=verbs OMPI_MCA_mtl_ofi_provider_include=verbs", labels.PROVIDER),
    _setting("FI_TCP_IFACE=ib0", labels.INTERFACE),
]

BUGS = {
    "c": [
        _mode("large-frame", labels.STACK),
        _mode("huge-malloc", labels.OVERSIZED),
        _mode("overflowed-size", labels.OVERSIZED),
        _mode("huge-alloc-mem", labels.OVERSIZED),
        _mode("overflowed-count", labels.OVERSIZED),
        _mode("null", innocent(r"address:? \(nil\)")),
        _mode("divide", innocent("floating.point exception")),
        _mode("assert", innocent("assertion")),
        _mode("abort", innocent("residual is nan")),
        _mode("bad-rank", innocent("invalid rank")),
        _mode("bad-path", innocent("no.such.file|does not exist")),
        _mode("before-init", innocent("before (MPI_)?init")),
        _mode("exit", innocent(r"(code|status):? +3")),
        Fault("the launcher is killed", innocent("signal|ctrl-c"), "MODE=wait", "timeout 2"),
    ],
    "fortran": [
        _mode("large-frame", labels.STACK),
        _mode("huge-malloc", labels.OVERSIZED),
        _mode("bounds", innocent("upper bound")),
        _mode("bad-path", innocent("cannot open file")),
        _mode("abort", innocent("error stop")),
    ],
    "mpi4py": [
        _mode("large-frame", labels.STACK),
        _mode("huge-malloc", labels.OVERSIZED),
        _mode("exception", innocent("KeyError")),
        _mode("bad-rank", innocent("invalid rank")),
        _mode("truncate", innocent("truncat")),
    ],
    "lammps": [
        _arguments("-var cells 2000", labels.OVERSIZED._replace(sign="too (many|big)")),
        _arguments("-var style lj/cutt", innocent("unrecognized pair style")),
        _arguments("-var cells many", innocent("expected floating")),
        _arguments("-var step 5", innocent("lost atoms|unstable")),
        _arguments("-in melt.lmp", innocent("cannot open input")),
    ],
    "gromacs": [
        _arguments("-dd 3 1 1", innocent("fatal error")),
        _arguments("-nb gpu", innocent("fatal error|inconsistency")),
        _arguments("-steps 5", innocent("invalid command-line")),
    ],
    "espresso": [
        _as_root(
            "a missing pseudopotential", innocent("not found"), "sed -i s/pz-vbc/pz/ silicon.in"
        ),
        _as_root("a bad keyword", innocent("namelist"), "sed -i s/ecutwfc/ecut/ silicon.in"),
    ],
}


def start_faults(stack):
    is_open_mpi = stack.family == "openmpi"
    foreign = [other for other in STACKS if (other.family == "openmpi") != is_open_mpi][:2]
    return [
        *ANY_LAUNCHER,
        *(OPEN_MPI if is_open_mpi else HYDRA),
        *(
            Fault(f"started by {other.name}", labels.LAUNCHER, launcher=other.tool("mpiexec"))
            for other in foreign
        ),
    ]


def transport_faults(transport):
    return [*TRANSPORT, *(UCX if "ucx" in transport else OFI if "ofi" in transport else [])]
