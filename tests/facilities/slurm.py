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
CLIENT_VARIABLES = ("SLURM", "SRUN_", "SBATCH_", "SALLOC_", "SQUEUE_", "SINFO_", "SCANCEL_")
PATIENCE_S = 60


class Slurm:
    def __init__(self, folder):
        self.folder = folder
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
        lines = [line for line in original.splitlines() if line.partition("=")[0] not in settings]
        lines += [f"{name}={value}" for name, value in settings.items()]
        try:
            self._restart("\n".join(lines) + "\n")
            yield
        finally:
            self._restart(original)

    def _restart(self, configuration):
        # `scontrol reconfigure` would return before the nodes have read the file.
        self.stop()
        (self.folder / "slurm.conf").write_text(configuration)
        self.start()

    def start(self):
        low_memlock = ["prlimit", f"--memlock={64 * 1024}"]
        slurmd = needs.program("slurmd", "slurmd")
        for name, *command in (
            ("slurmctld", needs.program("slurmctld", "slurmctld"), "-D"),
            ("n1", slurmd, "-D", "-N", "n1"),
            ("n2", *low_memlock, slurmd, "-D", "-N", "n2"),
        ):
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
def running_slurm():
    munged = needs.program("munged", "munge")
    needs.program("srun", "slurm-client")
    with contextlib.ExitStack() as stack:
        # munged wants a socket that everyone can reach, which rules out pytest's own folders.
        temporary = tempfile.TemporaryDirectory(prefix="mpidoctor-slurm-", dir="/tmp")
        folder = Path(stack.enter_context(temporary))
        folder.chmod(0o755)
        write_configuration(folder)
        slurm = Slurm(folder)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge_socket = folder / "munge.socket"
        stack.enter_context(slurm.daemon("munged", munged, "-F", "-S", munge_socket, *files))
        slurm.wait_until(munge_socket.exists, "start munged")
        stack.callback(slurm.stop)
        slurm.start()
        yield slurm
