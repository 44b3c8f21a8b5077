"""One look at 64 ranks that spin in MPI_Recv, beside eu-stack run on each of them."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mpidoctor.probe.invocation import PYTHON_OPTIONS
from mpidoctor.supervise.shipping import probe_archive

RANKS, PAIRS = 64, 5
PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
    alarm(300);
    MPI_Init(NULL, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    return MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
"""
# In a new Python, from the probe's archive, as the watcher starts it.
ONE_LOOK = """
import sys
way, archive, *words = sys.argv[1:]
sys.path.append(archive)
from probe.looks import sampling, take
if way == "ptrace":
    sampling.snapshots = lambda *_: {}
pids = list(map(int, words))
looks = take.take_looks(pids, set(pids), 1)
for process in looks.processes:
    for index in process.stacks:
        print(*(frame.function for frame in looks.stacks[index]))
"""


def timed(commands):
    """Wall seconds, processor seconds, and how many stacks have the call."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    outputs = [subprocess.run(each, stdout=subprocess.PIPE, text=True).stdout for each in commands]
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, used, "".join(outputs).count("MPI_Recv")


def compare(pids):
    python = [sys.executable, *PYTHON_OPTIONS, "-c", ONE_LOOK]
    ways = {
        "eu-stack": [["eu-stack", "-1", "-p", pid] for pid in pids],
        **{way: [[*python, way, probe_archive(), *pids]] for way in ("perf", "ptrace")},
    }
    rounds = [{way: timed(commands) for way, commands in ways.items()} for _ in range(PAIRS)]
    for way in ways:
        seconds, used, found = map(statistics.median, zip(*(each[way] for each in rounds)))
        share = statistics.median(each[way][0] / each["eu-stack"][0] for each in rounds)
        print(f"{way:8} {seconds:.2f} s ({share:.0%}), {used:.2f} s of CPU, {found} of {RANKS}")


def main():
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    os.environ.pop("DEBUGINFOD_URLS", None)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "receive")
        build = ["mpicc.openmpi", "-g", "-o", program, "-x", "c", "-"]
        subprocess.run(build, input=PROGRAM, text=True, check=True)
        # The ranks give way, so that a small machine stands in for one with a core for each.
        options = f"--oversubscribe --mca mpi_yield_when_idle 1 -np {RANKS} nice -n 19".split()
        command = ["mpirun.openmpi", *options, program]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
            try:
                compare([job.stdout.readline().strip() for _ in range(RANKS)])
            finally:
                job.terminate()


if __name__ == "__main__":
    main()
