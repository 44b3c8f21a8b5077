import re
import shutil
import subprocess

import pytest

from mpidoctor.detect.evidence.symbol_names import readable
from mpidoctor.knowledge.values import parse_amount
from mpidoctor.tracer.symbols import resolve
from tests.support import MPIDOCTOR, ROOT, explained, found, mpidoctor, notes_named

STEPS = 250


@pytest.fixture
def traced(tmp_path):
    def run(*command, **keywords):
        record = tmp_path / "record"
        done = mpidoctor("run", "--trace", "--out", record, "--", *command, **keywords)
        return done, explained(record)

    return run


def site(mode):
    lines = (ROOT / "tests" / "programs" / "holders.c").read_text().splitlines()
    return next(f"holders.c:{n} " for n, line in enumerate(lines, 1) if f"site: {mode}" in line)


def assert_names_the_holder(done, result, mode, cause, call):
    assert found(result) == [(cause, "confirmed")]
    assert site(mode) in result["findings"][0]["summary"]
    # The count of handles comes before their bytes.
    told = [each["text"] for each in result["findings"][0]["evidence"]]
    summary, stack = next(pair for pair in zip(told, told[1:]) if " held, growing" in pair[0])
    assert site(mode) in summary
    assert call in summary
    rank = re.search(r"in rank (\d)", summary)[1]
    truth = int(re.search(rf"rank {rank} holds (\d+)", done.stdout)[1])
    assert parse_amount(summary.partition(" held")[0]) == pytest.approx(truth, rel=0.1)
    assert "main (holders.c:" in stack


@pytest.mark.reproduces
@pytest.mark.parametrize(
    ("stack", "mode", "cause", "call"),
    [
        ("mpich", "leak", "heap-growth", "and 1 more rank"),
        ("openmpi", "communicators", "handle-leak", "MPI_Comm_dup"),
        ("mpich", "requests", "handle-leak", "MPI_Irecv"),
        ("openmpi", "unexpected", "message-flood", "MPI_Recv"),
    ],
)
def test_the_holder_is_named_with_its_bytes(request, traced, stack, mode, cause, call):
    mpi = request.getfixturevalue(stack)
    done, result = traced(*mpi.launcher, "-np", "2", mpi.build("holders"), mode, STEPS)
    assert done.returncode == 0
    assert_names_the_holder(done, result, mode, cause, call)


def test_messages_in_segments_that_are_not_traced_are_only_possible(traced, mpich):
    _, result = traced(*mpich.launcher, "-np", "2", mpich.build("holders"), "unexpected", STEPS)
    assert found(result) == [("message-flood", "possible")]


def test_the_answer_survives_kill_9_under_wrap_and_the_loss_of_the_program(mpich, tmp_path):
    program, record = shutil.copy(mpich.build("holders"), tmp_path), tmp_path / "record"
    wrap = [*MPIDOCTOR, "wrap", "--trace", "--out", record, "--"]
    command = [*mpich.launcher, "-np", "2", *wrap, program, "leak", str(STEPS), "kill"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode != 0
    result = explained(record)
    assert_names_the_holder(done, result, "leak", "heap-growth", "")
    (tmp_path / "holders").unlink()
    assert explained(shutil.copytree(record, tmp_path / "elsewhere")) == result


def test_what_grows_every_step_is_a_leak_though_it_is_freed_at_exit(traced, mpich):
    done, result = traced(*mpich.launcher, "-np", "2", mpich.build("holders"), "tidy", STEPS)
    assert_names_the_holder(done, result, "leak", "heap-growth", "")


def test_a_program_that_frees_what_it_takes_has_no_finding(traced, mpich):
    done, result = traced(*mpich.launcher, "-np", "2", mpich.build("holders"), "churn", 100)
    assert (done.returncode, found(result)) == (0, [])
    assert "Traced 2 ranks" in notes_named(result, "trace-summary")[0]["text"]


def test_only_the_ranks_are_preloaded_and_they_keep_their_own(traced, mpich):
    launcher = [*mpich.launcher, "-np", "1", "-genv", "LD_PRELOAD", "libm.so.6"]
    done, result = traced(*launcher, "sh", "-c", 'echo "$LD_PRELOAD"; cat /proc/$PPID/maps')
    library, own = done.stdout.splitlines()[0].split(":")
    assert own == "libm.so.6"
    assert done.stdout.count(library) == 1
    assert "No rank was traced" in notes_named(result, "nothing-traced")[0]["text"]


def test_a_static_program_runs_and_gets_a_note(traced, tmp_path):
    compiler = ["cc", "-static", "-x", "c", "-o", tmp_path / "app", "-"]
    subprocess.run(compiler, input=b"int main(void) { return 3; }", check=True)
    done, result = traced(tmp_path / "app")
    assert done.returncode == 3
    assert "app is statically linked" in notes_named(result, "nothing-traced")[0]["text"]


@pytest.mark.parametrize("version", [4, 5])
def test_pyelftools_finds_the_line_that_addr2line_does(tmp_path, monkeypatch, version):
    (tmp_path / "app.c").write_text("int step(void) {\n  return 1;\n}\nint main(void) {}\n")
    subprocess.run(["cc", f"-gdwarf-{version}", "-o", "app", "app.c"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["nm", tmp_path / "app"], text=True)
    address = int(re.search(r"(\w+) T step", symbols)[1], 16) + 1
    for path in ("/usr/bin", ""):
        monkeypatch.setenv("PATH", path)
        [frame] = resolve(str(tmp_path / "app"), {address})[address]
        assert (frame.function, frame.file.rpartition("/")[2], frame.line) == ("step", "app.c", 1)


@pytest.mark.parametrize(
    ("symbol", "file", "name"),
    [
        ("_ZN4mesh6RefineIdEEvRSt6vectorIT_SaIS2_EE.cold", None, "mesh::Refine"),
        ("_Znwm", None, "operator new"),
        ("__solver_MOD_step", None, "solver::step"),
        ("solver_mp_step_", None, "solver::step"),
        ("step_", "app.f90", "step"),
        ("step_", "app.c", "step_"),
    ],
)
def test_names_are_made_readable(symbol, file, name):
    assert readable(symbol, file) == name
