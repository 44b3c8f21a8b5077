"""The memory of real jobs whose footprint is known, and of jobs under a Slurm that enforces it."""

import shlex

import pytest

from tests.support import MPIDOCTOR, explained, found, mpidoctor, notes_named

MIB = 1 << 20


@pytest.fixture
def measure(openmpi, tmp_path):
    def run(ranks, *arguments):
        job = [*openmpi.launcher, "-np", ranks, openmpi.build("footprint"), *arguments]
        done = mpidoctor("run", "--out", tmp_path / "record", "--", *job)
        assert done.returncode == 0, done.stderr
        return done, explained(tmp_path / "record")

    return run


@pytest.mark.parametrize(("shape", "total"), [("window", 400), ("parts", 400), ("spike", 800)])
def test_the_nodes_peak(measure, shape, total):
    done, result = measure(2, shape, 400)
    memory = result["memory"]
    assert total <= memory["peak_bytes_per_node"] / MIB <= 1.05 * total
    assert memory["program_bytes" if shape == "spike" else "shared_bytes"] >= total * MIB
    assert memory["directive"] in done.stderr
    assert notes_named(result, "rank-imbalance") == []


def test_one_large_rank_is_named(measure):
    _, result = measure(4, "skew", 600)
    assert result["memory"]["largest_rank"] == 3
    assert 20 <= result["memory"]["imbalance"] <= 30
    assert notes_named(result, "rank-imbalance")[0]["text"].startswith("Rank 3 on ")


@pytest.fixture(scope="module")
def strict_slurm(slurm):
    with slurm.reconfigured(
        JobAcctGatherType="jobacct_gather/linux",
        JobAcctGatherParams="OverMemoryKill",
        JobAcctGatherFrequency=1,
    ):
        yield slurm


@pytest.fixture
def submit(strict_slurm, openmpi, tmp_path):
    def run(name, directive, *arguments):
        job = [*openmpi.launcher, "-np", "2", str(openmpi.build("footprint")), *arguments]
        line = shlex.join([*MPIDOCTOR, "run", "--out", name, "--", *job])
        (tmp_path / "job.sh").write_text(f"#!/bin/sh\n{directive}\n{line}\n")
        options = ["--parsable", "--wait", "-n2", "-w", "n1", "-o", f"{name}.out", "job.sh"]
        return strict_slurm.run("sbatch", *options, cwd=tmp_path), explained(tmp_path / name)

    return run


def test_a_kill_for_the_request_is_confirmed_with_both_numbers(submit):
    done, result = submit("killed", "#SBATCH --mem=300M", "private", "200", "60000")
    assert done.returncode != 0
    assert found(result) == [("out-of-memory", "confirmed")]
    values, remedies = (result["findings"][0][name] for name in ("values", "remedies"))
    assert values["limit_bytes"] == 300 * MIB < values["used_bytes"] < values["retry_bytes"]
    assert remedies[0]["command"].startswith("#SBATCH --mem=")
    assert "--mem=0" not in str(remedies)
    assert result["memory"]["suggested_bytes_per_node"] is None


def test_the_suggested_size_passes_though_slurm_counts_a_window_for_each_rank(submit):
    job = ("window", "400", "2200")
    done, result = submit("generous", "#SBATCH --mem=4000M", *job)
    memory = result["memory"]
    assert (done.returncode, memory["requested_bytes_per_node"]) == (0, 4000 * MIB)
    assert "of memory requested" in notes_named(result, "peak-use")[0]["text"]
    assert memory["peak_bytes_per_node"] < 450 * MIB
    assert memory["suggested_bytes_per_node"] <= 1400 * MIB
    done, result = submit("fitted", memory["directive"], *job)
    assert (done.returncode, found(result)) == (0, [])
    assert result["memory"]["requested_bytes_per_node"] == memory["suggested_bytes_per_node"]
