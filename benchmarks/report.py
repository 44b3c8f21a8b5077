"""Time `report` beside `explain` on the same evidence: python -m benchmarks.report"""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import EXAMPLE, measure, ordinary_line, ucx_error, write_log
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


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare("one node", RECORDS / "1-bundle-map-count-limit.tar.gz", folder)
        copy_to_many_nodes(RECORDS / "1-run-open-files-limit", folder / "record", 1000)
        compare("1,000 nodes", folder / "record", folder)
        write_log(folder / "job.log", ordinary_line, 1 << 30, EXAMPLE.read_bytes())
        compare("1 GiB of solver output", folder / "job.log", folder)
        write_log(folder / "job.log", ucx_error, 128 << 20)
        compare("128 MiB of one error", folder / "job.log", folder)


if __name__ == "__main__":
    main()
