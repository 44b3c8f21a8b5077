"""A real Slurm on loopback, with the nodes n1 and n2. Only n2 has a low memlock limit."""

import contextlib
import getpass
import ipaddress
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.facilities import needs

CONFIGURATION = """\
ClusterName=lab
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1024
SchedulerParameters=batch_sched_delay=0,sched_interval=1
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/completed-jobs
MailProg=/bin/true
MpiDefault=none
MinJobAge=3600
KillWait=2
ReturnToService=2
NodeName=n1 NodeHostname={host} NodeAddr={address} Port={ports[1]} CPUs=4 RealMemory=4096
NodeName=n2 NodeHostname={host} NodeAddr={address} Port={ports[2]} CPUs=4 RealMemory=4096
PartitionName=main Nodes=n1,n2 Default=YES State=UP
"""
CLIENT_VARIABLES = ("SLURM", "SRUN_", "SBATCH_", "SALLOC_", "SQUEUE", "SINFO", "SCANCEL", "SACCT")
PATIENCE_S = 60


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        # prlimit's options for each node's slurmd, whose hard limits no job there can pass.
        self.limits = {"n1": [], "n2": [f"--memlock={64 * 1024}"]}
        self._daemons = []
        self._cluster = contextlib.ExitStack()

    @property
    def env(self):
        """This process's environment, with any other cluster's variables replaced by ours."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith(CLIENT_VARIABLES)}
        return {**kept, "SLURM_CONF": str(self.folder / "slurm.conf")}

    def run(self, *command, **options):
        options = {"env": self.env, "cwd": self.folder, "timeout": 120, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)

    @contextlib.contextmanager
    def reconfigured(self, **settings):
        """Other lines in slurm.conf for a while. Entering and leaving both end all jobs."""
        original = (self.folder / "slurm.conf").read_text()
        try:
            self._restart(with_settings(original, settings))
            yield
        finally:
            self._restart(original)

    def _restart(self, configuration):
        # `scontrol reconfigure` would return before the nodes have read the file.
        self.stop()
        (self.folder / "slurm.conf").write_text(configuration)
        self.start()

    def program(self, name, package=None):
        return needs.program(name, package or name)

    def configure(self):
        write_configuration(self.folder)

    def start_services(self, stack):
        """Starts what outlasts a restart of the cluster. Closing the stack ends it."""
        munged, munge_socket = needs.program("munged", "munge"), self.folder / "munge.socket"
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        stack.enter_context(self.daemon("munged", munged, "-F", "-S", munge_socket, *files))
        self.wait_until(munge_socket.exists, "start munged")

    def start(self):
        slurmd = [self.program("slurmd"), "-D", "-d", self.program("slurmstepd", "slurmd")]
        nodes = [(x, "prlimit", *limits, *slurmd, "-N", x) for x, limits in self.limits.items()]
        for name, *command in [("slurmctld", self.program("slurmctld"), "-D"), *nodes]:
            self._cluster.enter_context(self.daemon(name, *command))
            self.wait_until(lambda name=name: "started on" in self._log(name), f"start {name}")
        self.wait_until(
            lambda: self.run("sinfo", "-Nho", "%t").stdout.split() == ["idle", "idle"],
            "bring up both nodes",
        )
        self._cluster.callback(self.cancel_jobs)

    def stop(self):
        self._cluster.close()

    def _log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def cancel_jobs(self):
        self.run("scancel", "--partition=main")
        self.wait_until(lambda: not self.run("squeue", "--noheader").stdout, "end its jobs")

    def wait_until(self, condition, goal):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if time.monotonic() > deadline or any(d.poll() is not None for d in self._daemons):
                logs = (f"{p.name}:\n{p.read_text()[-2000:]}" for p in self.folder.glob("*.log"))
                raise RuntimeError("\n".join([f"Slurm did not {goal}", *logs]))
            time.sleep(0.1)

    @contextlib.contextmanager
    def daemon(self, name, *command):
        with open(self.folder / f"{name}.log", "w") as log:
            process = subprocess.Popen(
                command,
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C must leave the daemons up for long enough to cancel their jobs.
                start_new_session=True,
            )
        self._daemons.append(process)
        try:
            yield
        finally:
            self._daemons.remove(process)
            process.terminate()
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def with_settings(configuration, settings):
    lines = [line for line in configuration.splitlines() if line.partition("=")[0] not in settings]
    return "\n".join([*lines, *(f"{name}={value}" for name, value in settings.items()), ""])


def own_loopback_address():
    """Slurm binds either to every address or to that of the host's name."""
    host = socket.gethostname()
    with contextlib.suppress(OSError):
        address = socket.gethostbyname(host)
        if ipaddress.ip_address(address).is_loopback:
            return address
    return needs.missing(
        f"Slurm would listen beyond loopback: map {host} to 127.0.0.1 in /etc/hosts"
    )


def free_ports(address, count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((address, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def write_configuration(folder):
    address = own_loopback_address()
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(
            folder=folder,
            host=socket.gethostname().partition(".")[0],
            address=address,
            ports=free_ports(address, 3),
            user=getpass.getuser(),
        )
    )
    for name in ("state", "n1", "n2"):
        (folder / name).mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))


@contextlib.contextmanager
def running_slurm(new_cluster=Slurm):
    needs.program("srun", "slurm-client")
    with contextlib.ExitStack() as stack:
        # munged wants a socket that everyone can reach, which rules out pytest's own folders.
        temporary = tempfile.TemporaryDirectory(prefix="mpidoctor-slurm-", dir="/tmp")
        folder = Path(stack.enter_context(temporary))
        folder.chmod(0o755)
        slurm = new_cluster(folder)
        slurm.configure()
        slurm.start_services(stack)
        stack.callback(slurm.stop)
        slurm.start()
        yield slurm
