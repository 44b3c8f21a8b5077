"""A limit is blamed when it ends the job, and never for merely being near."""

import os
import subprocess

import pytest

from tests.facilities.user import as_ordinary_user, tasks_of_the_user
from tests.support import MPIDOCTOR, explained, found, notes_named

# What rank 0 takes, how that is limited, and the cause if the limit ends the job.
LIMITS = {
    "address-space": ("memory", "--as=1000000000", "address-space-limit"),
    "data": ("memory", "--data=400000000", "address-space-limit"),
    "mappings": ("mappings", "--core=0", "map-count-limit"),
    "descriptors": ("descriptors", "--nofile=100", "open-files-limit"),
    "memlock": ("locks", "--memlock=1048576", "memlock-limit"),
    "processes": ("threads", "--nproc={tasks}", "process-limit"),
}
STATUSES = {"crash": None, "division": None, "input": 2, "timeout": 124, "success": 0}


@pytest.fixture
def ended(mpich, tmp_path):
    def run(limit, ending, options):
        resource, option, _ = LIMITS[limit]
        rank = ["prlimit", option.format(tasks=tasks_of_the_user() + 80), mpich.build("near")]
        timeout = ["--timeout", "2.5" if ending == "timeout" else "60"]
        watch = [*MPIDOCTOR, "run", "--out", tmp_path / "record", *timeout, *options, "--"]
        command = [
            *as_ordinary_user(),
            *watch,
            *mpich.launcher,
            "-np",
            "2",
            *rank,
            resource,
            ending,
        ]
        environment = {**os.environ, "XDG_CACHE_HOME": str(mpich.folder / "cache")}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
        assert "Traceback" not in done.stderr, done.stderr
        return done, explained(tmp_path / "record")

    return run


def innocent_jobs():
    """Every pair of a limit and an ending. Every third is traced, which shows the refusal too."""
    pairs = [(limit, ending) for limit in LIMITS for ending in STATUSES]
    return [(*pair, () if place % 3 else ("--trace",)) for place, pair in enumerate(pairs)]


@pytest.mark.parametrize(("limit", "ending", "options"), innocent_jobs(), ids=str)
def test_a_limit_that_did_not_end_the_job_is_not_blamed(ended, limit, ending, options):
    done, result = ended(limit, ending, options)
    assert [each for each in found(result) if each[1] != "possible"] == []
    assert STATUSES[ending] in (None, done.returncode)
    assert result["job_failed"] is (ending != "success")
    assert ("No problem found" in done.stderr) is (ending == "success")
    if ending == "crash":
        assert "rank 1" in notes_named(result, "first-failure")[0]["text"]


@pytest.mark.reproduces
@pytest.mark.parametrize(("limit", "cause"), [(limit, row[2]) for limit, row in LIMITS.items()])
def test_a_limit_that_ended_the_job_is_confirmed(ended, limit, cause):
    _, result = ended(limit, "refused", ())
    assert found(result) == [(cause, "confirmed")]
    finding = result["findings"][0]
    assert finding["ranks"] == "0"
    values = {name.removesuffix("_bytes"): value for name, value in finding["values"].items()}
    assert values["used"] == pytest.approx(values["limit"], rel=0.1)
