"""A QEMU guest with the Soft-RoCE device rxe0, booted once to run many scripts."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from mpidoctor.tracer.build import tracer_library
from tests.facilities import needs
from tests.support import ROOT

LAB = Path(os.environ.get("MPIDOCTOR_LAB") or "/var/tmp/mpidoctor-lab").resolve()
PYTHON = "/usr/bin/python3"
# On a busy host the kernel's test of its timer misses the ticks, and it panics.
# With random addresses, QEMU translates each library anew for every process.
KERNEL_PARAMETERS = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check norandmaps"
BOOT_TIMEOUT_S = 600
# What the agent may take, beyond a script's own timeout, to end processes and run `after`.
CLEANUP_TIMEOUT_S = 120


class GuestError(Exception):
    """The lab failed, as opposed to the script under test."""


class Guest:
    def __init__(self, session, connection, console):
        # Folders below this one have the same path and content on the host and in the guest.
        self.shared = session / "shared"
        self.directory = Path("/home/user")
        self._console = console
        self._connection = connection
        self._replies = connection.makefile("rb")
        self._in_step = False

    def await_boot(self):
        self._receive(BOOT_TIMEOUT_S)

    def run(self, script, root=False, timeout=300, before="", after=""):
        """Runs a bash script, and raises subprocess.TimeoutExpired as subprocess.run does.

        `before` runs as root under `set -e`, in the process that goes on to run the script.
        `after` runs as root once the script's processes are gone, whatever happened.
        """
        if not self._in_step:
            raise GuestError("the guest never answered an earlier script")
        request = {"script": script, "root": root, "before": before, "after": after}
        request.update(directory=str(self.directory), timeout=timeout)
        self._in_step = False
        self._connection.sendall(json.dumps(request).encode() + b"\n")
        reply = self._receive(timeout + CLEANUP_TIMEOUT_S)
        if not reply["prepared"] and reply["status"] is not None:
            raise GuestError(f"`before` failed:\n{reply['stderr']}")
        if after and reply["after"]["status"] != 0:
            raise GuestError(f"`after` failed:\n{reply['after']['stderr']}")
        if reply["status"] is None:
            raise subprocess.TimeoutExpired(script, timeout, reply["stdout"], reply["stderr"])
        return subprocess.CompletedProcess(
            script, reply["status"], reply["stdout"], reply["stderr"]
        )

    def new_folder(self, prefix):
        folder = Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=self.shared))
        folder.chmod(0o755)
        os.chown(folder, *user_ids())
        return folder

    def _receive(self, timeout):
        self._connection.settimeout(timeout)
        with contextlib.suppress(OSError):
            if line := self._replies.readline():
                self._in_step = True
                return json.loads(line)
        console = self._console.read_text(errors="replace")[-4000:]
        raise GuestError(f"the guest does not answer. Its console:\n{console}")


def lab_part(name):
    if not (LAB / name / ".built").exists():
        needs.missing(f"{LAB / name} is not set up: run `make lab`")
    return LAB / name


def user_ids():
    """QEMU run by an ordinary user can create files as that user only."""
    return (os.getuid(), os.getgid()) if os.getuid() else (1000, 1000)


def install_mpidoctor(session):
    """Bytecode and caches are made here, many times faster than under emulation."""
    python = session / "python"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", python], check=True)
    (packages,) = python.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(f"{lab_part('python')}\n")
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "src" / "mpidoctor", packages / "mpidoctor", ignore=skipped)
    command = python / "bin" / "mpidoctor"
    command.write_text(f"#!{python}/bin/python3\nimport mpidoctor.__main__\n")
    command.chmod(0o755)
    # Broken source is for the tests to report, so compiling and loading need not succeed.
    subprocess.run([PYTHON, "-m", "compileall", "-q", packages], capture_output=True)
    # The cache is keyed on the files' change times, so it comes after the last change.
    subprocess.run(["chmod", "-R", "a+rX", session], check=True)
    subprocess.run([command, "causes"], env={"HOME": str(session / "home")}, capture_output=True)
    shutil.copy(tracer_library(), session / "home" / ".cache" / "mpidoctor")


def prepare(session, hosts):
    for name in ("etc", "home", "shared"):
        (session / name).mkdir()
    for name in ("boot", "agent.py"):
        shutil.copy(ROOT / "lab" / name, session)
    uid, gid = user_ids()
    (session / "etc/hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
    (session / "etc/group").write_text(f"root:x:0:\nuser:x:{gid}:\n")
    (session / "etc/passwd").write_text(
        f"root:x:0:0::/root:/bin/bash\nuser:x:{uid}:{gid}::/home/user:/bin/bash\n"
    )
    install_mpidoctor(session)


def share_folders(session, cache):
    """Writes the list that lab/init mounts, and returns the options that make QEMU offer them."""
    read_only = ["/usr", "/etc", LAB, ROOT.resolve()]
    shares = [(f"share{i}", "ro,cache=loose", folder) for i, folder in enumerate(read_only)]
    shares.append(("shared", f"rw,cache={cache}", session / "shared"))
    (session / "shares").write_text("".join("{} {} {}\n".format(*share) for share in shares))
    options = []
    for tag, mode, folder in [("session", "ro", session), *shares]:
        path = str(folder).replace(",", ",,")
        access = "security_model=none,multidevs=remap" + ",readonly=on" * mode.startswith("ro")
        options += ["-virtfs", f"local,path={path},mount_tag={tag},{access}"]
    return options


def qemu_command(session, channel, hardware, parameters):
    qemu = needs.program("qemu-system-x86_64", "qemu-system-x86")
    kernel = lab_part("kernel")
    use_kvm = (kernel / "kvm-works").exists() and os.access("/dev/kvm", os.R_OK | os.W_OK)
    return [
        qemu,
        *("-accel", "kvm" if use_kvm else "tcg,thread=multi", "-cpu", "max"),
        *("-nodefaults", "-nic", "none", "-display", "none"),
        *("-no-reboot", "-serial", "stdio"),
        *("-chardev", f"socket,id=agent,fd={channel}"),
        *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"),
        *("-kernel", kernel / "vmlinuz", "-initrd", kernel / "initrd.cpio"),
        *("-append", f"{KERNEL_PARAMETERS} session={session} {parameters}"),
        *hardware,
    ]


@contextlib.contextmanager
def new_session(hosts):
    lab_part("kernel")
    # Not below /tmp, which tests may cover with a small file system.
    with tempfile.TemporaryDirectory(prefix="mpidoctor-guest-", dir="/var/tmp") as name:
        prepare(Path(name), hosts)
        yield Path(name)


@contextlib.contextmanager
def booting(session, name, hardware, parameters=""):
    ours, theirs = socket.socketpair()
    log = session / f"{name}.log"
    with theirs, open(log, "w") as console:
        machine = subprocess.Popen(
            qemu_command(session, theirs.fileno(), hardware, parameters),
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=console,
            pass_fds=[theirs.fileno()],
        )
    try:
        yield Guest(session, ours, log)
    finally:
        machine.kill()
        machine.wait()
        ours.close()


@contextlib.contextmanager
def running_guest():
    with new_session("192.0.2.1 node01\n") as session:
        # cache=mmap caches mapped pages and nothing else, so each side sees the other's writes.
        hardware = ["-smp", "2", "-m", "4096", *share_folders(session, "mmap")]
        with booting(session, "node01", hardware) as guest:
            guest.await_boot()
            yield guest
