"""The guest's process 1: runs the host's scripts, one JSON line in and one out for each."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

BEFORE, SCRIPT, PREPARED = (Path("/run", name) for name in ("before", "script", "prepared"))
AS_USER = "setpriv --reuid user --regid user --clear-groups env HOME=/home/user USER=user"
AFTER_TIMEOUT_S = 60
LOGIN_PORT = 514
ENVIRONMENT = {
    "PATH": f"{sys.argv[1]}:/usr/bin:/usr/sbin",
    "HOME": "/root",
    "USER": "root",
    "LANG": "C.UTF-8",
}


def descendants(pid):
    found = []
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            for child in Path(f"/proc/{pid}/task/{task}/children").read_text().split():
                found += [int(child), *descendants(child)]
    return found


def reap(shell):
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == shell.pid:
                shell.returncode = os.waitstatus_to_exitcode(ended[1])


def end_all(shell):
    """Orphans become our children, so none escapes through a new session or cgroup."""
    while left := descendants(os.getpid()):
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
        reap(shell)


def execute(script, directory, timeout):
    with subprocess.Popen(
        ["/bin/bash", "-c", script],
        cwd=directory,
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as shell:
        output = {shell.stdout: bytearray(), shell.stderr: bytearray()}
        for pipe in output:
            # Lets the ordinary user open /dev/stderr.
            os.fchmod(pipe.fileno(), 0o666)
        unfinished = list(output)
        deadline = time.monotonic() + timeout
        while shell.returncode is None and time.monotonic() < deadline:
            for pipe in select.select(unfinished, [], [], 0.05)[0]:
                chunk = os.read(pipe.fileno(), 1 << 16)
                output[pipe] += chunk
                if not chunk:
                    unfinished.remove(pipe)
            reap(shell)
        status = shell.returncode
        end_all(shell)
        stdout, stderr = ((output[pipe] + pipe.read()).decode(errors="replace") for pipe in output)
    return {"status": status, "stdout": stdout, "stderr": stderr}


def serve(script, root, before, after, directory, timeout):
    BEFORE.write_text(before)
    SCRIPT.write_text(script)
    PREPARED.unlink(missing_ok=True)
    start = f"set -e; . {BEFORE}; : >{PREPARED}; exec {'' if root else AS_USER} bash {SCRIPT}"
    reply = execute(start, directory, timeout)
    reply["prepared"] = PREPARED.exists()
    if after:
        # One step that fails must not keep the others from being undone.
        undo = f"failed=0; trap failed=1 ERR\n{after}\nexit $failed"
        reply["after"] = execute(undo, directory, AFTER_TIMEOUT_S)
    return reply


def serve_logins(listener):
    """The other end of lab/on. What it starts lives until the next script here has ended."""
    while True:
        connection, _ = listener.accept()
        with connection, connection.makefile("rb") as request, contextlib.suppress(OSError):
            words = b""
            while words.count(b"\0") < 3 and (more := request.read1()):
                words += more
            if words.count(b"\0") < 3:
                continue
            user, directory, code, _ = words.split(b"\0")
            become = [] if user == b"root" else AS_USER.split()
            command = ["env", "-C", directory, *become, "bash", "-c", code]
            streams = [(os.POSIX_SPAWN_DUP2, connection.fileno(), each) for each in (0, 1, 2)]
            os.posix_spawn(
                "/usr/bin/env",
                command,
                ENVIRONMENT,
                file_actions=streams,
                setsid=True,
                setsigdef=[signal.SIGPIPE],
            )


def main():
    for address in sys.argv[2:]:
        listener = socket.create_server((address, LOGIN_PORT))
        threading.Thread(target=serve_logins, args=[listener], daemon=True).start()
    (device,) = Path("/dev").glob("vport*")
    port = os.open(device, os.O_RDWR)
    with open(port, closefd=False) as requests, open(port, "w", closefd=False) as replies:
        print(json.dumps("ready"), file=replies, flush=True)
        # The input ends when the host is gone. Our exit then panics the kernel, which ends QEMU.
        for line in requests:
            print(json.dumps(serve(**json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main()
