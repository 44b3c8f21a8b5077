"""`size` from three small runs, against the measured peaks of larger ones.

Usage: python -m benchmarks.size [FOLDER]. Records that are already in the folder are used again.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.facilities import applications, programs
from tests.size.records import peaks_of
from tests.support import mpidoctor

LAUNCHER = [
    "mpirun.openmpi",
    "--oversubscribe",
    "--bind-to",
    "none",
    "--mca",
    "mpi_yield_when_idle",
    "1",
]


def gathering(who):
    def job(folder, millions):
        program = programs.build("gathers", folder.parent, ["mpicc.openmpi"])
        return [program, millions * 10**6, who], millions * 10**6

    return job


# Each with a small size, the largest that is recorded, and one with 8 times its work.
PROGRAMS = {
    "lammps": ("LAMMPS", applications.lammps, 24, 40, 80),
    "gromacs": ("GROMACS", applications.gromacs, 4, 6, 12),
    "sends": ("Rank 0 receives all", gathering("sends"), 2, 4, 32),
    "root": ("`MPI_Gather`", gathering("root"), 2, 4, 32),
    "all": ("`MPI_Allgather`", gathering("all"), 2, 4, 32),
}


def record(folder, name, size, ranks):
    """The record's path, and its work."""
    inputs, path = folder / f"input-{name}-{size}", folder / f"{name}-{size}-{ranks}"
    inputs.mkdir(exist_ok=True)
    saved = inputs / "job.json"
    if not saved.exists():
        saved.write_text(json.dumps(PROGRAMS[name][1](inputs, size), default=str))
    command, work = json.loads(saved.read_text())
    if not path.exists():
        job = [*LAUNCHER, "-np", ranks, *command]
        done = mpidoctor("run", "--out", path, "--", *job, cwd=inputs, timeout=1200)
        assert done.returncode == 0, done.stderr
    return path, work


def compare(folder, name):
    title, _, small, medium, large = PROGRAMS[name]
    paths, works = zip(*(record(folder, name, *x) for x in ((small, 4), (medium, 4), (medium, 2))))
    for size, ranks in (large, 4), (medium, 8), (large, 8):
        path, work = record(folder, name, size, ranks)
        words = ["--work", ",".join(map(str, works)), "--for-work", work, "--for-ranks", ranks]
        result = json.loads(mpidoctor("size", *paths, *words, "--json").stdout)
        measured = peaks_of(path)
        cells = [
            f"{result[x] >> 20:,} / {measured[x] >> 20:,} ({result[x] / measured[x] - 1:+.1%})"
            for x in measured
        ]
        low, high = (result[f"peak_bytes_per_node_{end}"] >> 20 for end in ("low", "high"))
        row = [title, f"{work:,}", str(ranks), *cells, f"{low:,} to {high:,}"]
        print(f"| {' | '.join(row)} |", flush=True)


def main():
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    print("| Program | Work | Ranks | Largest rank | Node | The node's interval |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        folder.mkdir(exist_ok=True)
        for name in PROGRAMS:
            compare(folder, name)


if __name__ == "__main__":
    main()
