"""A watched job is the bare job: each test runs both, or checks what the bare one promises."""

import contextlib
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mpidoctor import explain
from mpidoctor.probe.watch.family import is_alive
from mpidoctor.probe.watch.usage import read_bytes
from mpidoctor.record import layout, store
from mpidoctor.supervise.shim import shim
from tests.facilities import needs, programs
from tests.support import MPIDOCTOR, ROOT, causes, verdict

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
every_launcher = pytest.mark.parametrize("launcher", ["mpich", "openmpi", "srun"], indirect=True)
both_verbs = pytest.mark.parametrize("verb", ["run", "wrap"])


@pytest.fixture
def launcher(request, monkeypatch):
    """The words before the number of ranks."""
    # Open MPI otherwise waits a second or two after each failed rank.
    monkeypatch.setenv("OMPI_MCA_odls_base_sigkill_timeout", "0")
    if request.param == "srun":
        monkeypatch.setattr(os, "environ", request.getfixturevalue("slurm").env)
        return ["srun", "-n"]
    return [*request.getfixturevalue(request.param).launcher, "-np"]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    needs.program("gcc", "gcc")
    return programs.build("plain", tmp_path_factory.mktemp("plain"), ["gcc", "-pthread"])


@pytest.fixture
def record(tmp_path):
    """A folder for the record. Afterwards, nothing else of ours may be left."""
    folder = tmp_path / "record"
    yield folder
    wait_until(lambda: not ours(folder))
    for path in folder.glob("watch/*.jsonl"):
        assert not rendezvous_files(folder, path.stem.rpartition("-")[2])


def rendezvous_files(record, watcher):
    places = (Path("/tmp"), Path("/dev/shm"), record)
    return [path for place in places for path in place.glob(f".mpidoctor-*/watcher.{watcher}")]


def under(verb, record, *job):
    return [*MPIDOCTOR, *verb.split(), "--out", record, "--", *job]


def finish(command, **options):
    options = {"input": b"", "env": os.environ, "timeout": 60, **options}
    return subprocess.run(list(map(str, command)), capture_output=True, **options)


@contextlib.contextmanager
def running(command):
    words = list(map(str, command))
    with subprocess.Popen(words, **PIPES, env=os.environ, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ours(record):
    """The processes that name this record, with their words."""
    pids = filter(str.isdecimal, os.listdir("/proc"))
    lines = {int(pid): read_bytes(f"/proc/{pid}/cmdline") for pid in pids}
    return {pid: line.split(b"\0") for pid, line in lines.items() if bytes(record) in line}


def watchers(record):
    return [pid for pid, words in ours(record).items() if b"watch" in words]


def exits(record):
    return [row for watch in store.load_record(record).watches for row in watch.exits.values()]


@every_launcher
def test_input_and_output_pass_byte_for_byte(launcher, record):
    # Hydra gives up on more input than a pipe holds.
    data = random.Random(0).randbytes(30_000) + b"@mpidoctor:no final newline"
    script = "cat >$0; for i in $(seq 300); do cat $0; done"
    done = finish(
        under("run", record, *launcher, 1, "sh", "-c", script, record.parent / "input"), input=data
    )
    assert done.returncode == 0
    assert done.stdout == data * 300
    assert (record / layout.OUTPUT).stat().st_size < 4 << 20


def test_a_closed_reader_ends_the_job_as_it_would(record):
    with running(under("run", record, "yes")) as process:
        assert process.stdout.read(2) == b"y\n"
        process.stdout.close()
        assert process.wait(60) == 128 + signal.SIGPIPE


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "<&- 2>&-"])
def test_an_unusable_standard_error_changes_nothing(record, redirection):
    job = under("run", record, "sh", "-c", "echo out; echo error >&2; exit 7")
    done = finish(["sh", "-c", f'exec "$@" {redirection}', "sh", *job])
    assert (done.returncode, done.stdout) == (7, b"out\n")


@every_launcher
def test_a_crash_in_a_thread_is_recorded_with_the_launchers_status(launcher, record, plain):
    job = [*launcher, 1, plain, "thread"]
    assert finish(under("run --full-ptrace", record, *job)).returncode == finish(job).returncode
    [death] = exits(record)
    assert death.signal == signal.SIGSEGV
    assert death.usage.mappings > 0


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["run", "--", "sh", "-c", "kill -KILL $$"], 137),
        (["run", "--timeout", "0.2", "--", "sleep", "60"], 124),
        (["run", "--", "./missing"], 125),
        (["run", "--", "mpiexec.mpich", "-n", "1", "./missing"], 255),
        (["run", "--", "sh", "-c", "./missing"], 127),
        (["run", "--", "mpiexec.mpich", "-n", "2"], 125),
        (["run", "mpiexec.mpich", "-n", "2", "true"], 125),
        (["run", "true", "--timeout", "soon"], 125),
        (["wrap", "--", "./missing"], 125),
        (["wrap", "true", "-h"], 125),
    ],
)
def test_exit_statuses(record, words, status):
    done = finish([*MPIDOCTOR, words[0], "--out", record, *words[1:]])
    assert (done.returncode, done.stdout) == (status, b"")
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("is_behind", [False, True], ids=["one by one", "all at once"])
def test_each_signal_arrives_once(record, plain, send, is_behind):
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]
    with running(under("run", record, plain, "signals")) as process:
        process.stdout.readline()
        if is_behind:  # As on a busy machine.
            process.send_signal(signal.SIGSTOP)
            wait_until(lambda: b"stopped" in read_bytes(f"/proc/{process.pid}/status"))
        for number in numbers:
            send(process.pid, number)
        process.send_signal(signal.SIGCONT)
        seen = [int(process.stdout.readline()) for _ in numbers]
        time.sleep(0.3)  # A further signal now would change how these are handled.
        # Passed on after the others, so a second copy of one of them would come first.
        os.kill(process.pid, signal.SIGXCPU)
        seen.append(int(process.stdout.readline()))
        # Only the return from the handler is left. Until then, a signal merges with its like.
        time.sleep(0.3)
        os.kill(process.pid, signal.SIGUSR1)
        seen.append(int(process.stdout.readline()))
        seen += map(int, process.communicate()[0].split())
    assert sorted(seen) == sorted([*numbers, signal.SIGXCPU, signal.SIGUSR1])
    assert process.returncode == 0


@every_launcher
def test_a_schedulers_warning_reaches_the_rank_through_the_launcher(launcher, record, plain):
    with running(under("run", record, *launcher, 1, plain, "signals")) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGUSR1)
        assert int(process.stdout.readline()) == signal.SIGUSR1
        assert process.communicate()[0] == b""
    assert process.returncode == 0


def test_a_rank_can_be_stopped_and_continued(record, plain):
    with running(under("run", record, plain, "signals")) as process:
        rank = int(process.stdout.readline())
        os.kill(rank, signal.SIGSTOP)
        wait_until(lambda: b"stop" in read_bytes(f"/proc/{rank}/status"))
        process.stdin.close()
        time.sleep(0.2)
        assert is_alive(rank)
        os.kill(rank, signal.SIGCONT)
        assert process.wait(60) == 0


def unusual_start():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


STATE = ["grep", "-E", "^(Sig(Blk|Ign)|Cpus_allowed_list|Umask|Max )", "-h"]
STATE += ["/proc/self/status", "/proc/self/limits"]


@every_launcher
def test_dispositions_masks_limits_and_binding_are_kept(launcher, record):
    job = [*launcher, 1, *STATE]
    watched = finish(under("run", record, *job), preexec_fn=unusual_start)
    assert watched.stdout.decode() == finish(job, preexec_fn=unusual_start).stdout.decode() != ""


@both_verbs
@pytest.mark.parametrize("odd_names", [{}, {"a.b": "c"}], ids=["sh", "bash"])
def test_so_they_are_without_a_launcher(verb, record, odd_names):
    options = {"preexec_fn": unusual_start, "env": {**os.environ, **odd_names}}
    watched = finish(under(verb, record, *STATE), **options)
    assert watched.stdout.decode() == finish(STATE, **options).stdout.decode() != ""


@pytest.mark.parametrize(
    ("verb", "extra"),
    [
        ("run", {"d": "1", "PS1": "$ ", "OLDPWD": "/"}),
        ("run", {"BASH_FUNC_module%%": "() {  echo x\n}", "a.b-c": "\udcff\n", "PS1": "$ "}),
        ("wrap", {"BASH_FUNC_module%%": "() {  echo x\n}", "OLDPWD": "/", "SHLVL": "3"}),
    ],
)
def test_the_environment_is_kept(verb, record, extra):
    names = ("PATH", "XDG_CACHE_HOME", "PYTHONPATH")
    kept = {name: os.environ[name] for name in names if name in os.environ}
    options = {"env": {**kept, "LANG": "C", "PWD": os.getcwd(), "SHLVL": "1", **extra}}
    watched, bare = (
        finish([*start, "printenv", "-0"], **options) for start in (under(verb, record), [])
    )
    assert sorted(watched.stdout.split(b"\0")) == sorted(bare.stdout.split(b"\0"))


def test_a_bogus_pythonhome_reaches_the_rank_and_spares_the_watcher(mpich, record):
    job = [*mpich.launcher, "-genv", "PYTHONHOME", "/none", "-np", 1, "printenv", "PYTHONHOME"]
    assert finish(under("run", record, *job)).stdout == b"/none\n"
    assert [row.code for row in exits(record)] == [0]


def test_inherited_and_pmi_descriptors_are_kept(mpich, record):
    job = [*mpich.launcher, "-np", 1, "sh", "-c", "[ -S /proc/$$/fd/$PMI_FD ] && ls /proc/$$/fd"]
    start = ["bash", "-c", 'exec "$@" 3</dev/null 50</dev/null', "bash"]
    watched = finish([*start, *under("run", record, *job)])
    assert watched.stdout == finish([*start, *job]).stdout
    assert b"50" in watched.stdout.split()


@every_launcher
def test_a_rank_that_lives_100_ms_is_measured(launcher, record, plain):
    assert finish(under("run --full-ptrace", record, *launcher, 1, plain, "brief")).returncode == 3
    [death] = exits(record)
    assert death.code == 3
    assert death.usage.resident_kib > 32 << 10


def test_the_watcher_does_not_wait_for_a_daemon(record):
    done = finish(under("run", record, "sh", "-c", "setsid sleep 60 >/dev/null 2>&1 & echo $!"))
    daemon = int(done.stdout)
    try:
        wait_until(lambda: not watchers(record))
        assert store.load_record(record).watches[0].has_ended
        wait_until(lambda: b"sleeping" in read_bytes(f"/proc/{daemon}/status"))
    finally:
        os.kill(daemon, signal.SIGKILL)


@pytest.mark.parametrize("linking", [[], ["-static-libasan"]], ids=["shared", "static"])
@pytest.mark.parametrize("verb", ["run", "run --full-ptrace"])
def test_the_leak_sanitizer_can_trace_its_own_process(record, tmp_path, linking, verb):
    program = programs.build("plain", tmp_path, ["gcc", "-fsanitize=address", *linking])
    done = finish(under(verb, record, "sh", "-c", '"$0" && exec "$0"', program))
    assert done.returncode == 0, done.stderr


@every_launcher
def test_one_watcher_serves_all_ranks_and_the_job_outlives_it(launcher, record):
    gate = record.parent / "gate"
    rank = ["sh", "-c", "echo up; until [ -e $0 ]; do sleep 0.05; done; echo done", gate]
    one_node = ["-N1"] if launcher[0] == "srun" else []
    with running(under("run", record, *launcher, 3, *one_node, *rank)) as process:
        assert [process.stdout.readline() for _ in range(3)] == [b"up\n"] * 3
        [watcher] = watchers(record)
        assert not [words for words in ours(record).values() if words[0].endswith(b"sh")]
        # It lets the last rank go first, and removes their folder a moment later.
        wait_until(lambda: not rendezvous_files(record, watcher))
        os.kill(watcher, signal.SIGKILL)
        gate.touch()
        assert process.communicate()[0] == b"done\n" * 3
    assert process.returncode == 0
    assert causes(explain(record)) == []


def test_the_record_opens_after_mpidoctor_is_killed(record, plain):
    with running(under("run", record, plain, "signals")) as process:
        rank = int(process.stdout.readline())
        process.kill()
        process.wait()
        assert is_alive(rank)
    wait_until(lambda: not watchers(record))
    assert [row.code for row in exits(record)] == [0]
    assert causes(explain(record)) == []


def test_a_node_without_a_working_python_runs_the_job(mpich, record):
    code = "import sys; sys.executable = '/bin/false'; import mpidoctor.__main__"
    job = [*mpich.launcher, "-np", 2, "echo", "ok"]
    done = finish([sys.executable, "-c", code, "run", "--out", record, "--", *job])
    assert (done.returncode, done.stdout) == (0, b"ok\nok\n")
    assert exits(record) == []


# Around 20 MB the watcher starts, and then runs out of memory at one step or another.
TINY_SPACES = [f"--as={megabytes}000000" for megabytes in (6, 19, 20, 21, 22, 23)]


@pytest.mark.parametrize("limit", [*TINY_SPACES, "--nofile=8", "--nproc=1"])
def test_a_tiny_limit_does_not_stop_the_job(record, limit):
    # Root is exempt from the process limit.
    is_exempt = os.getuid() == 0 and "nproc" in limit
    user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if is_exempt else []
    (record / layout.WATCHES).mkdir(parents=True)
    words = shim(record, os.urandom(6).hex(), [], "helper", {})
    done = finish([*user, "prlimit", limit, *words, "echo", "ok"])
    assert (done.returncode, done.stdout, done.stderr) == (0, b"ok\n", b"")


def failing_rank(mpich):
    return ["prlimit", "--nofile=100", mpich.build("faulty"), "descriptors", "200"]


@pytest.mark.parametrize("launcher", ["mpich", "srun"], indirect=True)
def test_a_summary_replaces_a_folder_that_the_node_cannot_write(launcher, mpich, record):
    # Modes do not stop root, so a stand-in for the launcher sends the node to another folder.
    real, stand_in = shutil.which(launcher[0]), record.parent / launcher[0]
    stand_in.write_text(f'#!/bin/bash\nexec {real} "${{@//"{record}"//proc/none}}"\n')
    stand_in.chmod(0o755)
    labels = ["-l", "--mpi=pmi2"] if launcher[0] == "srun" else ["-l"]
    job = [stand_in, *labels, launcher[1], 1, *failing_rank(mpich)]
    done = finish(under("run", record, *job))
    assert not re.search(rb"(?m)^(0: |\[0\] ){2}", done.stderr)
    assert b"@mpidoctor" not in done.stdout + done.stderr
    assert verdict(explain(record))[0] == [("open-files-limit", "confirmed")]


def test_explain_reads_the_summary_of_wrap_from_the_jobs_errors(mpich, record, tmp_path):
    start = [*mpich.launcher, "-np", 1]
    written = finish([*start, *under("wrap", record, *failing_rank(mpich))])
    sent = finish([*start, *under("wrap", "/proc/none", *failing_rank(mpich))])
    (tmp_path / "written.err").write_bytes(written.stderr)
    (tmp_path / "job.err").write_bytes(sent.stderr)
    assert sent.returncode == written.returncode
    expected = verdict(explain(record, tmp_path / "written.err"))
    assert verdict(explain(tmp_path / "job.err")) == expected
    assert expected[0] == [("open-files-limit", "confirmed")]


def test_huge_output_keeps_the_verdict(record):
    log = ROOT / "tests" / "logs" / "memlock-limit.ucx.log"
    noise = "yes step done | head -c 100000000"
    script = f"echo first; {noise}; cat $0; {noise}; echo last; exit 1"
    job = under("run", record, "sh", "-c", script, log)
    assert finish(["sh", "-c", 'exec "$@" >/dev/null', "sh", *job]).returncode == 1
    kept = (record / layout.OUTPUT).read_bytes()
    assert kept.startswith(b"first\n")
    assert kept.endswith(b"last\n")
    assert len(kept) < 4 << 20
    assert causes(explain(record))[0] == "memlock-limit"


def test_a_job_keeps_its_status_when_no_file_can_be_written(record):
    command = shlex.join(map(str, under("run", record, "sh", "-c", "echo hello; exit 3")))
    script = f"trap '' XFSZ; ulimit -f 0; {command}"
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (3, "hello\n", False)


def test_a_job_keeps_its_status_when_the_code_for_its_record_cannot_load(record):
    broken = "sys.modules['mpidoctor.supervise.job_record'] = None"
    start = [sys.executable, "-c", f"import sys; {broken}; import mpidoctor.__main__"]
    job = ["sh", "-c", "sleep 0.5; echo hello; exit 3"]
    done = finish([*start, "run", "--out", record, "--", *job])
    assert (done.returncode, done.stdout) == (3, b"hello\n")
    assert b"left no record" in done.stderr


def test_the_job_starts_before_the_judge_and_the_records_are_imported():
    code = "import sys, mpidoctor.cli.main, mpidoctor.cli.run; print(*sys.modules)"
    loaded = finish([sys.executable, "-c", code]).stdout.decode()
    assert "mpidoctor.supervise.watched_run" in loaded
    assert not re.findall(r"mpidoctor\.(?:detect|diagnose|logs|probe\.records)\S*", loaded)
