"""Time `report` beside `explain` on the same evidence: python -m benchmarks.report"""

import random
import statistics
import string
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import LOGS, measure, write_log
from tests.report.writing import RECORDS, copy_to_many_nodes

MPIDOCTOR = [sys.executable, "-m", "mpidoctor"]
ROUNDS = 3


def compare(name, evidence, folder):
    outputs = {form: folder / form for form in ("html", "markdown", "bundle")}
    options = [word for form, path in outputs.items() for word in (f"--{form}", path)]
    rounds = [
        (
            measure([*MPIDOCTOR, "explain", evidence]),
            measure([*MPIDOCTOR, "report", evidence, *options]),
        )
        for _ in range(ROUNDS)
    ]
    explain, report = (statistics.median(each[0] for each in runs) for runs in zip(*rounds))
    sizes = ", ".join(
        f"{form} {path.stat().st_size / 1e3:,.0f} KB" for form, path in outputs.items()
    )
    print(
        f"{name:24} {report:5.1f} s {rounds[-1][1][1]:4.0f} MB   explain {explain:5.1f} s   {sizes}"
    )


def write_names(path, count):
    """A log in which each line has a new user, project, host and token."""
    chance = random.Random(count)
    with path.open("w") as log:
        for number in range(count):
            user, project, host, token = (
                "".join(chance.choices(string.ascii_lowercase, k=8)) for _ in range(4)
            )
            log.write(f"reading /home/{user}/run and /mnt/{project}/in.nc on host {host}{number}")
            log.write(f" with TOKEN={token}{number}\n")


def compare_names(folder, few=4000, many=16000):
    seconds = {}
    for count in (few, many):
        write_names(folder / "names.log", count)
        command = [*MPIDOCTOR, "report", folder / "names.log", "--markdown", folder / "names.md"]
        seconds[count] = statistics.median(measure(command)[0] for _ in range(ROUNDS))
    print(
        f"{many:,} lines of new names {seconds[many]:5.1f} s, {few:,} lines {seconds[few]:5.1f} s: "
        f"{seconds[many] / seconds[few]:.1f} times as long for {many // few} times as many"
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare("one node", RECORDS / "1-bundle-map-count-limit.tar.gz", folder)
        copy_to_many_nodes(RECORDS / "1-run-open-files-limit", folder / "record", 1000)
        compare("1,000 nodes", folder / "record", folder)
        logs = {log.name: log for log in LOGS}
        write_log(folder / "job.log", logs["solver output"], 1 << 30)
        compare("1 GiB of solver output", folder / "job.log", folder)
        write_log(folder / "job.log", logs["UCX flood"], 128 << 20)
        compare("128 MiB of one error", folder / "job.log", folder)
        compare_names(folder)


if __name__ == "__main__":
    main()
