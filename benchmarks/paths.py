"""What the test of paths adds to `check`, on the lab's two nodes and among simulated ones."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.check.simulated_paths import DROPPED, judged, simulated
from tests.facilities.two_nodes import FAULTS, on_two_nodes, tcp_stack

PAIRS = 3
BAD_NODE, BAD_LINK = "n0417", {"n0007", "n0008"}


def timed(fault, job, folder):
    """The median seconds without the test, and with it."""
    pair = "".join(f"time mpidoctor check {x} -- {job} >/dev/null\n" for x in ("--no-paths", ""))
    done = on_two_nodes(f"TIMEFORMAT=%R\n{FAULTS[fault]}{pair * PAIRS}", folder)
    seconds = list(map(float, done.stderr.split()))
    return statistics.median(seconds[::2]), statistics.median(seconds[1::2])


def main():
    with tempfile.TemporaryDirectory() as folder:
        job = tcp_stack("openmpi4", Path(folder)).job()
        for fault in ("none", "dropped-port"):
            print(
                "fault {}: {:.2f} s without, {:.2f} s with".format(
                    fault, *timed(fault, job, folder)
                )
            )
    for count in (1000, 10_000):
        paths = simulated(count, lambda *x: DROPPED if BAD_NODE in x or {*x} == BAD_LINK else {})
        start = time.perf_counter()
        (finding,) = judged(paths).findings
        print(f"{count} nodes: {finding.nodes} in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
