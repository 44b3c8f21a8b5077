"""Time `explain` on large logs beside ripgrep counting one phrase in them."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, NamedTuple

EXAMPLE = Path(__file__).parent.parent / "examples" / "job.log"
EXPLAIN = [sys.executable, "-m", "mpidoctor", "explain", "--json"]
PIECE_BYTES = 16 << 20
PHRASE = "Cannot allocate memory"


def ordinary_line(rng):
    step, value = rng.randrange(10**6), rng.random()
    return rng.choice(
        [
            f"step {step} time {value * 100:.5f} dt {value / 1e3:.3e} energy {-value * 1e4:.8f}",
            f"GAMG:  Solving for p, Initial residual = {value:.6e}, No Iterations {step % 40}",
            f"time step continuity errors : sum local = {value:.5e}, global = {value / 9:.5e}",
            f"{step % 512}: checkpoint /scratch/run/out_{step:06}.h5 ({value * 900:.1f} MB)",
            f"  {step:8} {value:14.8f} {value * 3:14.8f} {value * 7:14.8f} {value * 11:14.8f}",
            f"[rank {step % 512}] halo exchange took {value:.4f} s, memory in use {step % 4000} MB",
        ]
    )


def ucx_error(rng):
    prefix = f"[{1798171235 + rng.random() * 1e3:.6f}] [node{rng.randrange(512):03}:{rng.randrange(99999)}:0]"  # noqa: E501
    return (
        f"{prefix}  ib_md.c:308  UCX  ERROR ibv_reg_mr(address={rng.getrandbits(47):#x}, "
        f"length={rng.randrange(1 << 25)}, access=0xf) failed: Cannot allocate memory : Please set "
        f"max locked memory (ulimit -l) to 'unlimited' (current: 64 kbytes)\n{prefix}  mpool.c:246"
        "  UCX  ERROR Failed to allocate memory pool (name=ud_recv_skb) chunk: Input/output error"
    )


def short_error(rng):
    place = f"[node{rng.randrange(512):03}:{rng.randrange(99999):05}]"
    return f"{place} Read -1, expected {rng.randrange(1 << 22)}, errno = 1"


def worded_line(rng):
    """Healthy output in which every third line has a word of failure."""
    if rng.randrange(3):
        return ordinary_line(rng)
    step = rng.randrange(10**6)
    return rng.choice(
        [
            f"step {step}: failed line searches {step % 3}, rejected steps {step % 7}",
            f"Warning: line search failed at step {step}, retrying",
            f"cell {step} cannot be coarsened, malloc calls so far {step * 3}",
        ]
    )


def word(rng):
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=8))


def distinct_error(rng):
    return f"open /data/{word(rng)}/{word(rng)}.h5 failed: Too many open files"


def cloud_error(rng):
    host = f"ip-10-{rng.randrange(4)}-{rng.randrange(256)}-{rng.randrange(256)}"
    return f"[{host}:{rng.randrange(99999):05}] Read -1, expected 4096, errno = 1"


class Log(NamedTuple):
    name: str
    make_line: Callable[[random.Random], str]
    mebibytes: int
    cause: str
    errors: bytes = b""
    separator: str = "\n"


LOGS = [
    Log("solver output", ordinary_line, 1024, "privileged-qkey", EXAMPLE.read_bytes()),
    Log("words of failure", worded_line, 1024, "privileged-qkey", EXAMPLE.read_bytes()),
    Log("UCX flood", ucx_error, 128, "memlock-limit"),
    Log("short-line flood", short_error, 128, "cma-denied"),
    Log("distinct errors", distinct_error, 128, "open-files-limit"),
    Log("cloud host names", cloud_error, 128, "cma-denied"),
    Log("one giant line", short_error, 128, "cma-denied", separator=" "),
]


def write_log(path, log, size_bytes):
    rng, piece = random.Random(1), bytearray()
    while len(piece) < PIECE_BYTES:
        piece += f"{log.make_line(rng)}{log.separator}".encode()
    pieces = max(1, size_bytes // PIECE_BYTES)
    with path.open("wb") as file:
        for index in range(pieces):
            file.write(piece)
            if index in (pieces // 3, pieces // 2, pieces - 1):
                file.write(log.errors)


def measure(command):
    """Seconds, peak resident megabytes and output. GNU time keeps our own memory out of it."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout


def compare(name, path, cause, repeats):
    ours, theirs = [], []
    for _ in range(repeats):
        theirs.append(measure(["rg", "-c", "-F", PHRASE, path])[0])
        seconds, megabytes, output = measure([*EXPLAIN, path])
        ours.append(seconds)
    assert json.loads(output)["findings"][0]["cause"] == cause
    seconds, baseline, size = (
        statistics.median(ours),
        statistics.median(theirs),
        path.stat().st_size,
    )
    print(
        f"{name:18} {size >> 20:6} MiB {seconds:6.2f} s {size / seconds / 1e6:5.0f} MB/s"
        f" {megabytes:4.0f} MB   rg {baseline:6.2f} s   ratio {seconds / baseline:5.2f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true", help="also at ten times the size")
    parser.add_argument("--mib", type=int, help="make every log this large")
    parser.add_argument("--only", default="", help="only the logs with this in their name")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        print(f"{len(os.sched_getaffinity(0))} cores")
        first = measure([*EXPLAIN, EXAMPLE])[0]
        commands = [*EXPLAIN, EXAMPLE], [sys.executable, "-c", ""]
        pairs = [[measure(command)[0] for command in commands] for _ in range(15)]
        small, bare = map(statistics.median, zip(*pairs))
        print(f"small log: {small:.3f} s ({first:.2f} s with no cache); bare Python {bare:.3f} s")
        path = Path(folder, "job.log")
        for scale in (1, 10) if arguments.tenfold else (1,):
            for log in (each for each in LOGS if arguments.only in each.name):
                write_log(path, log, (arguments.mib or log.mebibytes) * scale << 20)
                compare(log.name, path, log.cause, repeats=3 if scale == 1 else 1)


if __name__ == "__main__":
    main()
