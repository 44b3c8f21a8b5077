"""Time `explain` on large logs beside ripgrep searching them for the same literals."""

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

from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader

EXAMPLE = Path(__file__).parent.parent / "examples" / "job.log"
EXPLAIN = [sys.executable, "-m", "mpidoctor", "explain", "--json"]
PIECE_BYTES = 16 << 20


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


def write_log(path, make_line, size_bytes, errors=b""):
    rng, piece = random.Random(1), bytearray()
    while len(piece) < PIECE_BYTES:
        piece += f"{make_line(rng)}\n".encode()
    pieces = max(1, size_bytes // PIECE_BYTES)
    with path.open("wb") as file:
        for index in range(pieces):
            file.write(piece)
            if index in (pieces // 3, pieces // 2, pieces - 1):
                file.write(errors)


def measure(command):
    """Seconds, peak resident megabytes and output. GNU time keeps our own memory out of it."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout


def compare(name, path, literals, cause, repeats):
    ours, theirs = [], []
    for _ in range(repeats):
        theirs.append(measure(["rg", "-c", "-i", "-F", "-f", literals, path])[0])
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
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        first = measure([*EXPLAIN, EXAMPLE])[0]
        small = statistics.median(measure([*EXPLAIN, EXAMPLE])[0] for _ in range(15))
        bare = statistics.median(measure([sys.executable, "-c", ""])[0] for _ in range(15))
        print(f"small log: {small:.3f} s ({first:.2f} s with no cache); bare Python {bare:.3f} s")
        literals, log = Path(folder, "literals"), Path(folder, "job.log")
        literals.write_bytes(b"\n".join(LogReader(load_knowledge()).search.literals))
        for scale in (1, 10) if arguments.tenfold else (1,):
            for name, make_line, size, errors, cause in [
                (
                    "ordinary output",
                    ordinary_line,
                    1 << 30,
                    EXAMPLE.read_bytes(),
                    "privileged-qkey",
                ),
                ("UCX flood", ucx_error, 128 << 20, b"", "memlock-limit"),
                ("short-line flood", short_error, 128 << 20, b"", "cma-denied"),
            ]:
                write_log(log, make_line, size * scale, errors)
                compare(name, log, literals, cause, repeats=3 if scale == 1 else 1)


if __name__ == "__main__":
    main()
