"""Run one command on a node made of namespaces, and end it soon if it hangs."""

import contextlib
import os
import select
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

ENTER = (Path(__file__).parent / "enter.sh").read_text()
UNSHARE = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"]
ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/home/user", "USER": "user"}
FLOOD_BYTES = 200_000
# A job that uses less CPU time than this in so many seconds is waiting for what will not come.
PROGRESS_CPU_SECONDS, IDLE_SECONDS = 0.05, 2.5


class Ending(NamedTuple):
    status: "int | None"  # None: it hung, and was ended
    output: str
    cpu_seconds: float


def run(command, *, before, files, uid, cpu_seconds):
    """`before` runs as root in the namespaces, and `files` is copied to the job's folder.

    Patience is counted in CPU time, so that a busy machine does not make a job look hung.
    """
    job = subprocess.Popen(
        [*UNSHARE, "sh", "-c", ENTER, "sh", str(uid), files, before, command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=ENVIRONMENT,
        start_new_session=True,
    )
    output, used, used_at_progress, progress_at = b"", 0.0, 0.0, time.monotonic()
    with job:
        try:
            while used < cpu_seconds and len(output) < FLOOD_BYTES:
                if select.select([job.stdout], [], [], 0.15)[0]:
                    if not (chunk := os.read(job.stdout.fileno(), FLOOD_BYTES)):
                        return Ending(job.wait(), output.decode(errors="replace"), used)
                    output += chunk
                used = max(used, _cpu_seconds(job.pid))
                if used - used_at_progress >= PROGRESS_CPU_SECONDS:
                    used_at_progress, progress_at = used, time.monotonic()
                if time.monotonic() - progress_at > IDLE_SECONDS:
                    break
        finally:
            job.kill()
    return Ending(None, output.decode(errors="replace"), used)


def _cpu_seconds(pid):
    proc = Path(f"/proc/{pid}/root/proc")
    ticks = 0
    with contextlib.suppress(OSError):
        # Until the job has mounted its own, this is the machine's.
        if proc.stat().st_dev != Path("/proc").stat().st_dev:
            for stat in proc.glob("[0-9]*/stat"):
                ticks += sum(map(int, stat.read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")
