"""What floods of output cost under `run`, beside the bare job.

Each job prints a flood with a known error in its middle, through Hydra, to /dev/null.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ERROR = Path(__file__).parent.parent / "tests" / "logs" / "memlock-limit.ucx.log"
MPIDOCTOR = [sys.executable, "-m", "mpidoctor"]
PAIRS = 5
# The rank times itself, so that neither the start nor the verdict counts.
RANK = 'date +%s.%N >times; cat "$0" "$1" "$0"; date +%s.%N >>times; exit 1'


def distinct_errors(rng):
    def word():
        return "".join(rng.choices("ghijklmnopqrstuvwxyz", k=8))

    while True:
        lines = (
            f"open /data/{word()}/{word()}.h5 failed: Cannot allocate memory\n" for _ in range(1000)
        )
        yield "".join(lines).encode()


def repeated(text):
    while True:
        yield text * (65536 // len(text))


def binary(rng):
    while True:
        yield rng.randbytes(65536)


FLOODS = [
    ("distinct error lines", 44, distinct_errors(random.Random(1))),
    ("distinct error lines", 440, distinct_errors(random.Random(1))),
    ("one error line", 440, repeated(b"open /data/a.h5 failed: Cannot allocate memory\n")),
    ("errors without a newline", 44, (x.replace(b"\n", b" ") for x in distinct_errors(random))),
    ("binary data", 440, binary(random.Random(1))),
]


def write_half(path, megabytes, blocks):
    with path.open("wb") as file:
        while file.tell() < megabytes * 500_000:
            file.write(next(blocks))
        file.write(b"\n")


def measure(command, folder):
    """Return the seconds that the rank printed for, those after it, and the peak memory in MB."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    ended = time.time()
    first, last = map(float, (folder / "times").read_text().split())
    return last - first, ended - last, usage.ru_maxrss / 1000


def compare(name, folder):
    job = ["mpiexec.mpich", "-n", "1", "sh", "-c", RANK, "half", ERROR]
    record, rounds, found = folder / "record", [], 0
    for _ in range(PAIRS):
        bare = measure(job, folder)[0]
        command = [*MPIDOCTOR, "run", "--out", record, "--", *job]
        printing, after, memory = measure(command, folder)
        kept = (record / "output.log").stat().st_size / 1e6
        rounds.append((bare, printing - bare, after, memory, kept))
        command = [*MPIDOCTOR, "explain", "--json", record / "output.log"]
        findings = json.loads(subprocess.run(command, capture_output=True).stdout)["findings"]
        found += any(finding["cause"] == "memlock-limit" for finding in findings)
        shutil.rmtree(record)
    bare, delay, after, memory, kept = zip(*rounds)
    print(
        f"{name}: bare {statistics.median(bare):.2f} s, watched {statistics.median(delay):+.2f} s "
        f"(at most {max(delay):+.2f}), run ends {statistics.median(after):.1f} s later, "
        f"largest process {max(memory):.0f} MB, output.log {max(kept):.1f} MB, "
        f"error found in {found} of {PAIRS}",
        flush=True,
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, megabytes, blocks in FLOODS:
            write_half(Path(folder, "half"), megabytes, blocks)
            compare(f"{megabytes} MB of {name}", Path(folder))


if __name__ == "__main__":
    main()
