"""The Slurm of slurm.py with slurmdbd and MariaDB, in Debian 12's release or in 24.11."""

import getpass
import os
import socket

from tests.facilities.guest import lab_part
from tests.facilities.slurm import (
    Slurm,
    free_ports,
    own_loopback_address,
    running_slurm,
    with_settings,
)

RELEASES = ("22.05", "24.11")
LIBRARIES = "usr/lib/x86_64-linux-gnu"
DATABASE_CONFIGURATION = """\
DbdHost={host}
DbdAddr={address}
DbdPort={port}
CommunicationParameters=NoInAddrAny
SlurmUser={user}
AuthInfo=socket={folder}/munge.socket
PidFile={folder}/slurmdbd.pid
PluginDir={plugins}
StorageType=accounting_storage/mysql
StorageHost=localhost
"""
UNFINISHED = {"PENDING", "RUNNING", "REQUEUED"}


class AccountedSlurm(Slurm):
    def __init__(self, folder, release, n2_limits):
        super().__init__(folder)
        self.release = release
        self.limits["n2"] = list(n2_limits)
        self._database = lab_part("slurm/accounting")
        self._own = None if release == RELEASES[0] else lab_part(f"slurm/{release}")

    @property
    def env(self):
        environment = super().env
        if self._own:
            environment["PATH"] = f"{self._own}/usr/bin:{environment['PATH']}"
        return environment

    def program(self, name, package=None):
        if self._own or name == "slurmdbd":
            return (self._own or self._database) / "usr/sbin" / name
        return super().program(name, package)

    def configure(self):
        super().configure()
        address, configuration = own_loopback_address(), self.folder / "slurm.conf"
        # The other daemons' ports are chosen, but not taken yet.
        (port, *_) = [x for x in free_ports(address, 4) if f"={x}" not in configuration.read_text()]
        roots = [self._own] if self._own else ["", self._database]
        plugins = ":".join(f"{root}/{LIBRARIES}/slurm-wlm" for root in roots)
        settings = {
            "PluginDir": plugins,
            "AccountingStorageType": "accounting_storage/slurmdbd",
            "AccountingStorageHost": address,
            "AccountingStoragePort": port,
            "AccountingStoragePass": self.folder / "munge.socket",
            "JobAcctGatherType": "jobacct_gather/linux",
            "JobAcctGatherFrequency": 1,
            "JobAcctGatherParams": "OverMemoryKill",
            "DefMemPerCPU": 200,
            # Heterogeneous jobs are started by the backfill scheduler only.
            "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,bf_interval=1",
        }
        configuration.write_text(with_settings(configuration.read_text(), settings))
        if self._own:
            (self.folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
        (self.folder / "slurmdbd.conf").touch(0o600)
        (self.folder / "slurmdbd.conf").write_text(
            DATABASE_CONFIGURATION.format(
                host=socket.gethostname().partition(".")[0],
                address=address,
                port=port,
                user=getpass.getuser(),
                folder=self.folder,
                plugins=plugins,
            )
        )

    def start_services(self, stack):
        super().start_services(stack)
        # It has no passwords and no port: only our user can reach its socket.
        data = self.folder / "database"
        data.mkdir(0o700)
        libraries = f"LD_LIBRARY_PATH={self._database}/{LIBRARIES}"
        server = ["env", libraries, self._database / "usr/sbin/mariadbd", "--no-defaults"]
        server += [f"--basedir={self._database}/usr", f"--datadir={data}", f"--tmpdir={data}"]
        server += [f"--socket={data}/socket", "--skip-networking", "--skip-grant-tables"]
        server += ["--innodb-log-file-size=8M", "--innodb-flush-method=nosync", "--debug-no-sync"]
        stack.enter_context(self.daemon("mariadbd", *server, *["--user=root"] * (not os.getuid())))
        self.wait_until(lambda: "ready for connections" in self._log("mariadbd"), "start MariaDB")
        slurmdbd = ["env", libraries, f"MYSQL_UNIX_PORT={data}/socket", self.program("slurmdbd")]
        stack.enter_context(self.daemon("slurmdbd", *slurmdbd, "-D"))
        self.wait_until(
            lambda: self.run("sacctmgr", "-i", "add", "cluster", "lab").returncode == 0,
            "start slurmdbd",
        )

    def submit(self, *options, **more):
        """Returns the id of a new batch job."""
        done = self.run("sbatch", "--parsable", *options, **more)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def await_accounts(self, *jobs):
        """Waits until these jobs and their steps have ended, and the database has been told."""

        def have_ended():
            listed = self.run("sacct", "-nPo", "JobID,State", "-j", ",".join(jobs)).stdout
            rows = [line.split("|") for line in listed.splitlines()]
            is_listed = all(any(name.startswith(job) for name, _ in rows) for job in jobs)
            return is_listed and not UNFINISHED & {state for _, state in rows}

        self.wait_until(lambda: not self.run("squeue", "-hj", ",".join(jobs)).stdout, "end jobs")
        self.wait_until(have_ended, "account for its jobs")

    def forget_jobs(self):
        """Ends all jobs. slurmctld drops them, and later ones soon after they end."""
        self._restart(with_settings((self.folder / "slurm.conf").read_text(), {"MinJobAge": 2}))
        self.wait_until(lambda: not self.run("squeue", "-ht", "all").stdout, "forget its jobs")


def running_accounted_slurm(release=RELEASES[0], n2_limits=()):
    """`n2_limits` are options of prlimit, such as --memlock=65536, for the node n2."""
    return running_slurm(lambda folder: AccountedSlurm(folder, release, n2_limits))
