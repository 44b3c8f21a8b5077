"""Each job runs bare, under `run` and under `run --trace`, and must print and exit the same."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.facilities import needs
from tests.support import MPIDOCTOR, ROOT, explained, notes_named

SENSES = re.findall(r"SENSE\((\w+)\),", (ROOT / "tests" / "programs" / "senses.c").read_text())
# Open MPI has other threads than UCX, and a plain program has none.
ALSO_ELSEWHERE = ["epoll", "blocked_signal", "stop_and_continue", "tracer_pid", "fail_afterwards"]
NAMES = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    const char *names[] = {"OMPI_COMMAND", "OMPI_ARGV", "SLURM_JOB_NAME", "PATH"};
    for (int i = 0; i < count; i++) puts(words[i]);
    for (int i = 0; i < 4; i++) puts(getenv(names[i]) ? getenv(names[i]) : "unset");
}
"""
# Process ids, and job ids that Slurm counts up.
NUMBERS = re.compile(rb"(PID|pid|job|StepId)([ =:]+)[\d.]+")


@pytest.fixture
def same(tmp_path):
    # Hydra dies of SIGPIPE if it passes the end of its input to a job that has just ended.
    silent, kept_open = os.pipe()

    def run(words, options):
        done = subprocess.run(list(map(str, words)), capture_output=True, timeout=120, **options)
        errors = re.split(rb"(?m)^mpidoctor: the job ended", done.stderr)[0]
        errors = re.sub(rb"(?m)^mpidoctor: (?:warning|running untraced).*\n", b"", errors)
        return done.returncode, *(NUMBERS.sub(rb"\1\2", each) for each in (done.stdout, errors))

    def compare(*job, is_parallel=True, **options):
        """Return the bare job's status, output and errors, once the others have matched them."""
        options = {"cwd": tmp_path, "stdin": silent, **options}
        watched = [*MPIDOCTOR, "run", "--out", tmp_path / "record", "--", *job]
        traced = [*MPIDOCTOR, "run", "--trace", "--out", tmp_path / "traced", "--", *job]
        with ThreadPoolExecutor(3 if is_parallel else 1) as pool:
            bare, *others = pool.map(run, [job, watched, traced], [options] * 3)
        assert others == [bare, bare]
        return bare

    yield compare
    os.close(silent)
    os.close(kept_open)


@pytest.fixture(scope="module")
def names_program(tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "names"
    subprocess.run(["cc", "-xc", "-", "-o", path], input=NAMES, text=True, check=True)
    return path


@pytest.fixture
def programs(names_program, tmp_path):
    """`here` in the working folder; below it `there`, and one with the name of `id`."""
    (tmp_path / "below").mkdir()
    for name in ("here", "below/there", "below/id"):
        shutil.copy(names_program, tmp_path / name)


@pytest.mark.parametrize("sense", SENSES)
def test_under_hydra(same, mpich, sense):
    status, output, _ = same(*mpich.launcher, "-np", 1, mpich.build("senses"), sense)
    assert status != 64
    assert output or status


@pytest.mark.parametrize("sense", ALSO_ELSEWHERE)
def test_without_mpi(same, mpich, sense):
    assert same(*mpich.launcher, "-np", 1, mpich.build("senses"), sense, "plain")[0] != 64


@pytest.mark.parametrize("sense", ALSO_ELSEWHERE[:-1])
def test_under_open_mpi(same, openmpi, sense):
    job = [*openmpi.launcher, "-np", 1, openmpi.build("senses"), sense]
    assert same(*job, is_parallel=False)[0] == 0


@pytest.mark.parametrize("sense", ["long_write", "tracer_pid"])
def test_under_srun(same, slurm, mpich, sense):
    job = ["srun", "-n1", "--mpi=pmi2", mpich.build("senses"), sense]
    assert same(*job, env=slurm.env, is_parallel=False)[0] == 0


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(
    "words",
    ["here a {} b", "--path below id", "-wdir below there", "--preload-binary ./here", "missing"],
)
def test_open_mpi_finds_the_program_its_way(same, openmpi, words):
    status, output, errors = same(*openmpi.launcher, "-np", 1, *words.split(), is_parallel=False)
    assert (
        b"unable to find" in errors if words == "missing" else (status, bool(output)) == (0, True)
    )


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize("words", ["./here {}", "-wdir below ./there", "here"])
def test_so_does_hydra(same, mpich, words):
    status, _, errors = same(*mpich.launcher, "-np", 1, *words.split())
    assert b"execvp error" in errors if words == "here" else status == 0


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize("words", ["here", "./here", "-J own below/there", "--bcast=copy ./here"])
def test_so_does_srun(same, slurm, tmp_path, words):
    words = words.replace("=copy", f"={tmp_path}/copy").split()
    assert same("srun", "-n1", *words, env=slurm.env, is_parallel=False)[0] == 0


def test_a_step_keeps_its_name_inside_a_job(slurm, tmp_path):
    show = 'squeue -h -s -j $SLURM_JOB_ID -o %j | grep -v batch; echo "$SLURM_JOB_NAME"'
    shutil.copy("/bin/dash", tmp_path / "solver")
    watch = [*MPIDOCTOR, "run", "--out", tmp_path / "record", "--"]
    job = ["srun", "-n1", tmp_path / "solver", "-c", show]
    for start in ([], watch):
        done = slurm.run("salloc", "-Q", "-n1", "-J", "study", *start, *job)
        assert done.stdout.split() == ["solver", "study"]
    assert notes_named(explained(tmp_path / "record"), "peak-use")


@pytest.mark.parametrize("wrapper", ["taskset -c {cpu}", "nice -n 5", "numactl --localalloc"])
def test_a_wrapper_before_the_launcher_is_understood(same, mpich, tmp_path, wrapper):
    wrapper = wrapper.format(cpu=max(os.sched_getaffinity(0))).split()
    needs.program(wrapper[0], "numactl")
    show = "nice; grep Cpus_allowed_list /proc/self/status"
    assert same(*wrapper, *mpich.launcher, "-np", 1, "sh", "-c", show)[0] == 0
    assert notes_named(explained(tmp_path / "record"), "peak-use")


@pytest.mark.parametrize("sanitizer", ["address", "thread", "leak", "thread -static-libtsan"])
def test_a_sanitizer_build_behind_a_script(same, mpich, tmp_path, sanitizer):
    source = 'int puts(const char *); char *getenv(const char *);\nint main(void) { puts(getenv("LD_PRELOAD") ?: "none"); }'  # noqa: E501
    compiler = ["gcc", *f"-fsanitize={sanitizer}".split(), "-xc", "-", "-o", tmp_path / "app"]
    subprocess.run(compiler, input=source, text=True, check=True)
    (tmp_path / "job.sh").write_text("#!/bin/sh\n./app && exec ./app\n")
    (tmp_path / "job.sh").chmod(0o755)
    assert same(*mpich.launcher, "-np", 1, "./job.sh")[:2] == (0, b"none\nnone\n")
