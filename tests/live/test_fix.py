import json
import shlex
import signal
import subprocess

import pytest

from tests.support import MPIDOCTOR, ROOT, explained, found, mpidoctor


@pytest.fixture
def fix(tmp_path):
    def run(*command, options=(), **keywords):
        arguments = ["--yes", "--json", "--out", tmp_path / "record", *options, "--", *command]
        done = mpidoctor("fix", *arguments, **keywords)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    return run


def by_itself(command, **options):
    return subprocess.run(command, shell=True, capture_output=True, text=True, **options)


def test_srun_without_a_pmi_is_cured_by_pmi2(fix, slurm, mpich):
    status, result = fix("srun", "-N2", "--mpi=none", mpich.build("faulty"), env=slurm.env)
    assert (status, result["outcome"], result["changes"]) == (0, "fixed", ["--mpi=pmi2"])
    assert "rank 1 of 2 ok" in by_itself(result["command"], env=slurm.env).stdout
    assert "rank 1 of 2 ok" in by_itself("\n".join(result["script"]), env=slurm.env).stdout


def test_the_wrong_launcher_is_replaced(fix, openmpi, mpich):
    _, result = fix(*openmpi.launcher, "-np", "2", mpich.build("faulty"))
    assert result["outcome"] == "fixed"
    assert "rank 1 of 2 ok" in by_itself(result["command"]).stdout


def test_a_soft_limit_is_raised_and_the_record_explains_it(fix, mpich, tmp_path):
    program = [mpich.build("faulty"), "descriptors", "200"]
    _, result = fix("prlimit", "--nofile=100:1000", *mpich.launcher, "-np", "2", *program)
    assert [(trial["runs"], trial["passes"]) for trial in result["trials"]] == [(2, 2)]
    assert by_itself(result["command"]).returncode == 0
    assert found(explained(tmp_path / "record")) == [("open-files-limit", "confirmed")]


def test_a_null_pointer_gets_no_trial_and_no_cure(fix, openmpi):
    status, result = fix(*openmpi.launcher, "-np", "2", openmpi.build("faulty"), "crash")
    assert (status, result["outcome"], result["trials"]) == (1, "not-fixed", [])
    assert result["command"] is None


def test_a_healthy_job_is_not_reproduced(fix, mpich):
    status, result = fix(*mpich.launcher, "-np", "2", mpich.build("faulty"))
    assert (status, result["outcome"]) == (0, "not-reproduced")


def test_a_change_of_ones_own_must_beat_luck(fix, tmp_path):
    options = ["--try", "export READY=1", "--before-trial", f"echo >>{tmp_path}/resets"]
    _, result = fix("sh", "-c", '[ "$READY" ]', options=options)
    assert (result["outcome"], "by luck" in result["certainty"]) == ("fixed", True)
    runs = result["original"]["runs"] + result["trials"][0]["runs"]
    assert (tmp_path / "resets").read_text().count("\n") == runs >= 8
    assert by_itself(result["command"]).returncode == 0


def test_scale_finds_where_the_failure_starts(fix, mpich):
    options = ["--scale", "--max-trials", "1"]
    _, result = fix(*mpich.launcher, "-np", "8", "sh", "-c", "[ $PMI_SIZE -le 5 ]", options=options)
    assert (result["scale"]["works_with"], result["scale"]["fails_with"]) == (5, 6)


def test_without_a_terminal_or_yes_nothing_runs(tmp_path):
    done = mpidoctor("fix", "--", "touch", "ran", cwd=tmp_path)
    assert (done.returncode, "node-hours" in done.stderr, "--yes" in done.stderr) == (2, True, True)
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_only_lists(mpich, tmp_path):
    options = ["--dry-run", "--json", "--from", ROOT / "examples" / "job.log"]
    done = mpidoctor("fix", *options, "--", *mpich.launcher, "touch", "ran", cwd=tmp_path)
    assert json.loads(done.stdout)["planned"][0] == "FI_PROVIDER=verbs"
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_search_resumes(tmp_path):
    job = 'echo >>runs; [ "$READY" ] || exit 1; [ -e go ] || sleep 100'
    arguments = [
        "fix",
        "--yes",
        "--json",
        "--out",
        "record",
        "--try",
        "READY=1",
        "--",
        "sh",
        "-c",
        job,
    ]
    with subprocess.Popen([*MPIDOCTOR, *arguments], cwd=tmp_path, stderr=subprocess.PIPE) as first:
        while b"READY" not in first.stderr.readline():
            assert first.poll() is None
        first.send_signal(signal.SIGTERM)
    (tmp_path / "go").touch()
    done = mpidoctor(*arguments, cwd=tmp_path)
    assert "from the record: the job as it is (run 1)" in done.stderr
    assert json.loads(done.stdout)["outcome"] == "fixed"


def test_a_job_that_needs_more_than_its_soft_limit_is_cured_though_its_heap_grows(mpich, tmp_path):
    job = [*mpich.launcher, "-n", 1, mpich.build("faulty"), "leak", 600, 5]
    command = shlex.join(map(str, [*MPIDOCTOR, "fix", "--yes", "--json", "--", *job]))
    script = f"ulimit -S -d 400000; {command}"
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, timeout=300)
    result = json.loads(done.stdout)
    assert (result["outcome"], len(result["trials"]), result["lasting_cures"]) == ("fixed", 1, [])
