"""Made-up job outputs: real failures from the sweep, amid an application's own lines."""

import json
import random
import string
from pathlib import Path

SWEEP = Path(__file__).parent.parent / "tests" / "sweep"
BANNER = (
    "Loading module openmpi/4.1.5\nJob started in /scratch/run\n+ srun -n 128 ./solver in.dat\n"
)


def table_line(rng):
    step, value = rng.randrange(10**6), rng.random()
    return f"{step:8} {value:14.8f} {-value * 3e3:14.6f} {value * 7:14.8f} {value * 11:14.8f}"


def solver_line(rng):
    step, value = rng.randrange(10**6), rng.random()
    return rng.choice(
        [
            f"step {step} time {value * 100:.5f} dt {value / 1e3:.3e} energy {-value * 1e4:.8f}",
            f"GAMG:  Solving for p, Initial residual = {value:.6e}, No Iterations {step % 40}",
            f"time step continuity errors : sum local = {value:.5e}, global = {value / 9:.5e}",
            f"checkpoint /scratch/run/out_{step:06}.h5 ({value * 900:.1f} MB)",
            f"[rank {step % 512}] halo exchange took {value:.4f} s",
        ]
    )


def worded_line(rng):
    """Every fifth line says "error" or "failed", and means no harm."""
    if rng.randrange(5):
        return solver_line(rng)
    step, value = rng.randrange(10**6), rng.random()
    return rng.choice(
        [
            f"step {step}: failed line searches {step % 3}, rejected steps {step % 7}",
            f"Warning: line search failed at step {step}, retrying",
            f"L2 error = {value:.6e}, error estimate {value / 3:.3e}",
        ]
    )


def random_line(rng):
    """No two are alike."""
    letters = "".join(rng.choices(string.ascii_lowercase + " " * 5, k=rng.randrange(40, 100)))
    return " ".join(letters.split())


FILLERS = {"table": table_line, "solver": solver_line, "worded": worded_line, "random": random_line}


def failures():
    """Return the sweep's recorded outputs."""
    files = sorted(SWEEP.glob("*/cases.jsonl"))
    return [json.loads(row)["log"] for file in files for row in file.read_text().splitlines()]


class Outputs:
    """Draws its lines from a stock of each filler, which is quicker than making them anew."""

    def __init__(self, seed, stock_lines=50_000):
        self.rng = random.Random(seed)
        self._stock = {
            name: [make(self.rng) for _ in range(stock_lines)] for name, make in FILLERS.items()
        }

    def filler(self, kind, size_bytes):
        text = "\n".join(self.rng.sample(self._stock[kind], size_bytes // 40 + 1))
        return text[: text.rfind("\n", 0, size_bytes) + 1]

    def output(self, kind, size_bytes, failure="", share_after=0.0):
        """Return an output in which this share of the application's lines follows the failure."""
        room = max(0, size_bytes - len(failure))
        after = int(room * share_after)
        ending = failure.removesuffix("\n") + "\n" if failure else "Finished.\n"
        return BANNER + self.filler(kind, room - after) + ending + self.filler(kind, after)
