"""What Python lines cost: in a traced job, and in a look at a node's ranks.

Run it as: python -m benchmarks.python_lines
"""

import contextlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.trace import PROGRAMS, processor_seconds
from mpidoctor.probe.looks.python_frames import SECONDS, with_python_stacks
from mpidoctor.probe.records.looks import ProcessLooks
from mpidoctor.tracer.build import tracer_library

RANKS, ROUNDS = 128, 5
# Every block is large enough to be traced, and is only filled: the worst case.
LOOP = """
import ctypes, threading
def work(depth=8):
    if depth:
        return work(depth - 1)
    for _ in range(100_000):
        bytearray(64 << 10)
def without_gil(depth=8, libc=ctypes.CDLL(None)):
    if depth:
        return without_gil(depth - 1)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    for _ in range(20_000):
        libc.free(libc.malloc(64 << 10))
def objects():
    for _ in range(1000):
        [{"a": str(each)} for each in range(2000)]
"""
# What to run, and how many blocks it takes.
JOBS = {
    "small objects": ("objects()", 0),
    "blocks, main thread": ("work()", 100_000),
    "blocks, another thread": ("threading.Thread(target=work).start()", 100_000),
    "blocks, another thread without the GIL": (
        "threading.Thread(target=without_gil).start()",
        20_000,
    ),
}


def traced(folder):
    preload = ["env", f"LD_PRELOAD={tracer_library()}", f"MPIDOCTOR_TRACE_DIR={folder}"]
    for name, (start, blocks) in JOBS.items():
        job = [sys.executable, "-c", LOOP + start]
        pairs = [
            (processor_seconds(job, folder), processor_seconds([*preload, *job], folder))
            for _ in range(ROUNDS)
        ]
        bare = statistics.median(bare for bare, _ in pairs)
        added = statistics.median(ours - bare for bare, ours in pairs)
        each = f", {added / blocks * 1e6:.1f} us a block" if blocks else ""
        print(f"{name}: bare {bare:.2f} s, tracer {added / bare:+.0%}{each}", flush=True)


def looked_at():
    command = [sys.executable, "-S", PROGRAMS / "python_places.py", "healthy"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(RANKS)]
        processes = [ProcessLooks(int(rank.stdout.readline())) for rank in ranks]
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        read = sum(each.python_stack is not None for each in with_python_stacks(processes, {}))
        seconds, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(
        f"{read} of {RANKS} ranks read in {seconds:.1f} s, {used / read * 1e3:.0f} ms of CPU each"
    )
    return seconds


def main():
    with tempfile.TemporaryDirectory() as folder:
        traced(folder)
    return 0 if looked_at() < 1.25 * SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
