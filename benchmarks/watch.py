"""What watching costs: processor time, memory, start-up, wall time and record size."""

import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from mpidoctor.probe.procfs import table
from mpidoctor.probe.watch import sampler
from mpidoctor.probe.watch.clock import Clock
from mpidoctor.probe.watch.journal import Journal
from mpidoctor.probe.watch.process import WatchedProcess
from mpidoctor.probe.watch.usage import NodeMeter

PROGRAM = Path(__file__).parent.parent / "tests" / "programs" / "faulty.c"
DAY = 86_400
LOOPS = r"""
#include <mpi.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
static void ignore(int number) {}
int main(int count, char **words) {
    MPI_Init(&count, &words);
    signal(SIGUSR1, ignore);
    double start = MPI_Wtime();
    for (int i = 0; !strcmp(words[1], "fork") && i < 4000; i++) {
        if (!fork()) _exit(0);
        wait(NULL);
    }
    for (pid_t i = 0, child; !strcmp(words[1], "spawn") && i < 4000; i++) {
        posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, NULL);
        wait(NULL);
    }
    for (int i = 0; !strcmp(words[1], "signal") && i < 1500000; i++) raise(SIGUSR1);
    printf("%f\n", MPI_Wtime() - start);
    return MPI_Finalize();
}
"""


def watched(folder, command, *options):
    record = Path(folder, os.urandom(4).hex())
    return [sys.executable, "-m", "mpidoctor", "run", "--out", record, *options, "--", *command]


def paired(name, ours, bare, pairs):
    """The median difference, and its 95% interval by the bootstrap."""
    results = [(bare(), ours()) for _ in range(pairs)]
    differences, rng = [with_us - without for without, with_us in results], random.Random(1)
    medians = sorted(statistics.median(rng.choices(differences, k=pairs)) for _ in range(1000))
    print(
        f"{name}: bare {statistics.median(without for without, _ in results):.2f} s, watched "
        f"{statistics.median(differences):+.2f} s ({medians[25]:+.2f} to {medians[974]:+.2f})"
    )


def wall_time(command):
    start = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start


def time_to_start(command):
    """The ranks print the time at which they started."""
    start = time.time()
    return max(map(float, subprocess.run(command, capture_output=True).stdout.split())) - start


def loop_ratio(folder, loop, pairs=9):
    """The rank times its own loop, so that start-up and the verdict do not count."""

    def seconds(command):
        return float(subprocess.run(command, capture_output=True, check=True).stdout)

    job = ["mpiexec.mpich", "-np", "1", f"{folder}/loops", loop]
    ratios = sorted(seconds(watched(folder, job)) / seconds(job) for _ in range(pairs))
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(f"{loop} loop: {statistics.median(ratios):.2f} times bare ({spread})")


def watcher_cost(folder, ranks=64, seconds=30):
    command = watched(folder, ["mpiexec.mpich", "-np", str(ranks), "sleep", str(seconds + 8)])
    with subprocess.Popen(command, stderr=subprocess.DEVNULL):
        time.sleep(5)
        (journal,) = command[5].glob("watch/*.jsonl")
        process = Path("/proc", journal.stem.rpartition("-")[2])

        def used():
            return (
                sum(int(f.read_text().split()[0]) for f in process.glob("task/*/schedstat")) / 1e9
            )

        before = used()
        time.sleep(seconds)
        share, peak = (used() - before) / seconds, table((process / "status").read_text())["VmHWM"]
    print(f"watcher of {ranks} ranks: {share:.2%} of a core, {peak / 1e6:.1f} MB")


def record_size(folder, ranks=128):
    """The real sampler on a simulated clock, with memory that jumps at every sample."""
    now, rng = [0.0], random.Random(1)

    def status(_pid):
        kib = 2_000_000 * (1 + int(now[0] / 5) % 2) + rng.randrange(99_999)
        sizes = b"VmRSS RssAnon RssShmem VmSize VmData VmPin".split()
        others = {b"VmLck": 0, b"Threads": 4, b"VmHWM": 4_100_000, b"VmPTE": 8200, b"VmSwap": 0}
        return {**dict.fromkeys(sizes, kib), **others}

    Path(folder, "watch").mkdir()
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(sampler.time, "monotonic", lambda: now[0]))
        patches.enter_context(mock.patch.object(sampler.usage, "read_status", status))
        subject = sampler.Sampler(Journal(folder, "node"), NodeMeter(), Clock())
        processes = [
            WatchedProcess(5_000_000 + rank, rank, is_first=True, is_traced=True)
            for rank in range(ranks)
        ]
        while now[0] < DAY:
            subject.sample(processes)
            now[0] = subject.next_time
    size = sum(path.stat().st_size for path in Path(folder, "watch").iterdir())
    print(f"record of {ranks} ranks over 24 hours: {size / 1e6:.1f} MB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mpicc.mpich", "-O2", PROGRAM, "-o", f"{folder}/app"], check=True)
        launcher = ["mpiexec.mpich", "-np", str(min(os.cpu_count(), 8))]
        clock, job = (
            [*launcher, "date", "+%s.%N"],
            [*launcher, f"{folder}/app", "exchange", "30000"],
        )
        for name, measure, command in ("start-up", time_to_start, clock), ("job", wall_time, job):
            paired(
                name,
                lambda m=measure, c=command: m(watched(folder, c)),
                lambda m=measure, c=command: m(c),
                pairs=21,
            )
        subprocess.run(
            ["mpicc.mpich", "-O2", "-xc", "-", "-o", f"{folder}/loops"],
            input=LOOPS,
            text=True,
            check=True,
        )
        for loop in ("fork", "spawn", "signal"):
            loop_ratio(folder, loop)
        watcher_cost(folder)
        record_size(folder)


if __name__ == "__main__":
    main()
