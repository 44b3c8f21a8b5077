"""Time `check` on this node, and the judging of 10,000 copies of its report."""

import os
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from speed import measure

from mpidoctor.probe.records.node import Limit
from mpidoctor.record import store

MPIDOCTOR = [sys.executable, "-m", "mpidoctor"]
NODES = 10_000


def simulated(report, index):
    """Free memory differs everywhere, and every hundredth node has a low limit."""
    memory = {**report.memory, "MemAvailable": report.memory["MemAvailable"] - index * 4096}
    limits = {**report.limits, **({"open_files": Limit(32, 32)} if index % 100 == 0 else {})}
    name = f"node{index:05}"
    return replace(report, name=name, host=name, memory=memory, limits=limits)


def main():
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    for launcher in ([], ["mpiexec.mpich", "-np", "2"], ["mpirun.openmpi", "-np", "1"]):
        ours = statistics.median(
            measure([*MPIDOCTOR, "check", "--", *launcher])[0] for _ in range(7)
        )
        bare = statistics.median(measure([*launcher, "true"])[0] for _ in range(7))
        print(f"check -- {' '.join(launcher):24} {ours:.2f} s; starting `true` so: {bare:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        measure([*MPIDOCTOR, "check", "--out", folder, "--", *launcher])
        one = measure([*MPIDOCTOR, "explain", folder])
        record = store.load_record(Path(folder))
        record.nodes = [simulated(record.nodes[0], index) for index in range(NODES)]
        store.save_record(Path(folder), record, b"")
        seconds, megabytes, output = measure([*MPIDOCTOR, "explain", folder])
        assert "open-files-limit" in output
        print(f"{NODES} nodes: {seconds:.1f} s, {megabytes:.0f} MB; one: {one[0]:.2f} s")


if __name__ == "__main__":
    main()
