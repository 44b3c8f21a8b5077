"""What the preload library costs beside the bare job and heaptrack.

First run: scripts/install-packages openmpi-bin libopenmpi-dev heaptrack valgrind
"""

import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from mpidoctor.tracer.build import tracer_library

PROGRAMS = Path(__file__).parent.parent / "tests" / "programs"
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
# On one processor a rank that waits yields to its peer, so that spinning is not what is measured.
MPIRUN += ["--mca", "mpi_yield_when_idle", "1", "-np", "2"]


def build(compiler, name, folder):
    program = Path(folder, name)
    source = PROGRAMS / f"{name}.c"
    subprocess.run([compiler, "-O2", "-g", "-pthread", "-o", program, source], check=True)
    return program


def processor_seconds(command, folder):
    """Of the whole tree of processes, which for heaptrack includes its reader and compressor."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def median_with_interval(values):
    """The median, and its 95% interval by the bootstrap."""
    rng = random.Random(1)
    medians = sorted(statistics.median(rng.choices(values, k=len(values))) for _ in range(1000))
    return f"{statistics.median(values):+.1%} ({medians[25]:+.1%} to {medians[974]:+.1%})"


def compare(name, launcher, job, folder, rounds):
    """The overhead of the tracer and of heaptrack, each as a share of the bare job."""
    prefixes = {
        "bare": ["env"],
        "tracer": ["env", f"LD_PRELOAD={tracer_library()}", f"MPIDOCTOR_TRACE_DIR={folder}"],
        "heaptrack": ["heaptrack"],
    }
    seconds, rng = {tool: [] for tool in prefixes}, random.Random(1)
    for _ in range(rounds):
        for tool in rng.sample(list(prefixes), len(prefixes)):
            seconds[tool].append(processor_seconds([*launcher, *prefixes[tool], *job], folder))
    ours, theirs = (
        [with_tool / bare - 1 for with_tool, bare in zip(seconds[tool], seconds["bare"])]
        for tool in ("tracer", "heaptrack")
    )
    print(
        f"{name}: bare {statistics.median(seconds['bare']):.2f} s, "
        f"tracer {median_with_interval(ours)}, heaptrack {median_with_interval(theirs)}",
        flush=True,
    )
    return statistics.median(ours), statistics.median(theirs)


def instructions(job, folder, **variables):
    """Of one rank that exchanges with itself: it never waits, so the count repeats."""
    counts = Path(folder, "counts")
    settings = [f"{name}={value}" for name, value in variables.items()]
    valgrind = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        f"--cachegrind-out-file={counts}",
    ]
    command = [*MPIRUN[:-1], "1", "env", *settings, *valgrind, *job]
    subprocess.run(command, capture_output=True, check=True)
    return int(counts.read_text().rpartition("summary:")[2])


def extra_instructions(job, folder):
    """The shares of the bare job that the rest of the tracer adds, and the recording of calls."""
    tracer = {"LD_PRELOAD": tracer_library(), "MPIDOCTOR_TRACE_DIR": folder}
    bare = instructions(job, folder)
    rest = instructions(job, folder, **tracer, MPIDOCTOR_TRACE_CALLS=0) - bare
    calls = instructions(job, folder, **tracer) - bare - rest
    print(
        f"MPI exchange, 1 rank: bare {bare:,} instructions, tracer {rest / bare:+.2%}, "
        f"recording of calls {calls / bare:+.2%} ({calls // int(job[-1]):,} a call)"
    )
    return rest / bare, calls / bare


def watched_buffers(folder, rounds):
    """Prints the time that the tracer adds to a send of 64 KiB through a stand-in cache."""
    source, linked = PROGRAMS / "stand_in_cache.c", []
    shared = ["-shared", "-fPIC"]
    for name, options in (
        ("libibverbs.so.1", ["-DDRIVER", *shared]),
        ("libmpich.so.12", ["-DLIBRARY", *shared]),
        ("cache", []),
    ):
        output = Path(folder, name)
        subprocess.run(["gcc", "-O2", "-o", output, source, *linked, *options], check=True)
        linked = [output]
    tracer = ["env", f"LD_PRELOAD={tracer_library()}", f"MPIDOCTOR_TRACE_DIR={folder}"]
    for name, call, sends in (("one buffer", "kept", 500_000), ("a new buffer", "send", 10_000)):
        job = [output, "lazy", call, str(sends)]
        pairs = [
            [processor_seconds([*x, *job], folder) for x in ([], tracer)] for _ in range(rounds)
        ]
        bare = statistics.median(pair[0] for pair in pairs) / sends
        added = statistics.median(pair[1] - pair[0] for pair in pairs) / sends
        print(f"Sending from {name}: bare {bare * 1e6:.1f} µs, tracer {added * 1e6:+.2f} µs")


def main(rounds=15):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        loop = build("gcc", "tracer_heap", folder)
        exchange = build("mpicc.openmpi", "tracer_exchange", folder)
        met = []
        for largest, blocks in ((512, 2_000_000), (8192, 1_000_000), (131072, 200_000)):
            name = f"{blocks:,} blocks of up to {largest:,} bytes"
            job = [loop, "churn", str(blocks), str(largest)]
            ours, theirs = compare(name, [], job, folder, max(rounds // 3, 3))
            print(f"  {ours / theirs:.1%} of heaptrack's overhead; the goal is 20% or less")
            met.append(ours <= theirs / 5)
        job = [exchange, "3000"]
        rest, calls = extra_instructions(job, folder)
        met += [rest < 0.03, calls < 0.05]
        print("  the goals are under 3% and under 5%")
        watched_buffers(folder, max(rounds // 3, 3))
        compare("MPI exchange, 2 ranks", MPIRUN, job, folder, rounds)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
