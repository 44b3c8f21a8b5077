"""Time `jobs` on folders of outputs, beside ripgrep counting one phrase in the same files."""

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.outputs import FILLERS, Outputs, failures

JOBS = [sys.executable, "-m", "mpidoctor", "jobs", "--json"]
PHRASE = "Cannot allocate memory"
SAMPLE_SECONDS = 0.2


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: bytes


def write_outputs(folder, count, size_bytes, failed_share, fillers):
    """A failure ends its output, but for one in ten, after which the other ranks go on."""
    folder.mkdir()
    outputs, recorded = Outputs(seed=1, stock_lines=max(50_000, size_bytes // 20)), failures()
    rng = outputs.rng
    for number in range(count):
        failure = rng.choice(recorded) if rng.random() < failed_share else ""
        share_after = rng.random() if failure and rng.random() < 0.1 else 0
        text = outputs.output(rng.choice(fillers), size_bytes, failure, share_after)
        (folder / f"slurm-{100_000 + number}.out").write_text(text)


def tree_bytes(pid):
    """Return the memory of a process and its children, with each shared page counted once."""
    with contextlib.suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return own * 1024 + sum(tree_bytes(x) for each in lists for x in each.read_text().split())
    return 0


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(command):
    with tempfile.TemporaryFile() as output:
        start, cpu, peak = time.perf_counter(), cpu_of_children(), 0
        process = subprocess.Popen(command, stdout=output)
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
            peak = max(peak, tree_bytes(process.pid))
        seconds = time.perf_counter() - start
        assert process.returncode in (0, 1), command
        output.seek(0)
        return Measured(seconds, cpu_of_children() - cpu, peak / 1e6, output.read())


def compare(name, count, size_bytes, failed_share, fillers):
    """Print a row, and return the seconds of the first run."""
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "outputs")
        write_outputs(folder, count, size_bytes, failed_share, fillers)
        os.sync()
        baseline = measure(["rg", "-c", "-F", PHRASE, folder])
        first, second = measure([*JOBS, folder]), measure([*JOBS, folder])
    jobs = json.loads(first.output)["jobs"]
    assert len(jobs) == count
    assert json.loads(second.output)["jobs"] == jobs
    print(
        f"{name:22} {count:7,} jobs {first.seconds:6.1f} s {first.megabytes:4.0f} MB"
        f" {first.cpu_seconds / count * 1e3:5.1f} ms of CPU a job   again {second.seconds:5.2f} s"
        f" {second.megabytes:4.0f} MB   rg {baseline.seconds:5.2f} s",
        flush=True,
    )
    return first.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="jobs in a folder")
    parser.add_argument("--kb", type=int, default=100, help="the size of each output")
    parser.add_argument("--each", action="store_true", help="also each filler alone, at a tenth")
    arguments = parser.parse_args()
    count, size_bytes, mixed = arguments.count, arguments.kb * 1000, list(FILLERS)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        print(f"{len(os.sched_getaffinity(0))} cores")
        compare("first use", max(1, count // 100), size_bytes, 0.2, mixed)
        tenth = compare("a fifth failed", count // 10, size_bytes, 0.2, mixed)
        whole = compare("a fifth failed", count, size_bytes, 0.2, mixed)
        print(f"ten times as many jobs take {whole / tenth:.1f} times as long")
        compare("all failed", count, size_bytes, 1, mixed)
        for filler in mixed if arguments.each else []:
            compare(f"a fifth failed, {filler}", count // 10, size_bytes, 0.2, [filler])


if __name__ == "__main__":
    main()
