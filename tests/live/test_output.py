"""The job's output and its stops are those of the bare job, whatever becomes of mpidoctor."""

import contextlib
import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios
import time

import pytest

from mpidoctor import explain
from mpidoctor.probe.watch.family import children_of, is_alive
from mpidoctor.probe.watch.usage import read_bytes
from mpidoctor.record import layout, store
from tests.live.test_harmless import PIPES, finish, under, wait_until
from tests.run.floods import FLOODS
from tests.support import ROOT, causes, verdict

ERROR = ROOT / "tests" / "logs" / "memlock-limit.ucx.log"
# Prints its id, then the job control signals that it gets, until SIGUSR1.
TELLER = """
import os, signal, sys
numbers = [signal.SIGTSTP, signal.SIGCONT, signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print(os.getpid(), flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGUSR1:
    print(number.name, flush=True)
"""


@pytest.fixture
def record(tmp_path):
    return tmp_path / "record"


@contextlib.contextmanager
def shell_job(command, **options):
    """In a group of its own but in our session: SIGTSTP does not stop an orphaned group."""
    words, options = list(map(str, command)), {**PIPES, **options}
    with subprocess.Popen(words, preexec_fn=os.setpgrp, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_stopped(pid):
    return b"stop" in read_bytes(f"/proc/{pid}/status").partition(b"State:")[2][:20]


def stop_signal(process):
    """Wait until the shell would see it stop, and return by which signal."""
    options = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
    wait_until(lambda: os.waitid(os.P_PID, process.pid, options))
    return os.waitid(os.P_PID, process.pid, options).si_status


def relay_of(process):
    names = {read_bytes(f"/proc/{pid}/comm"): pid for pid in children_of(process.pid)}
    return names[b"job-output\n"]


@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_passes_while_mpidoctor_reads_nothing(mpich, record, tmp_path, kind):
    flood = FLOODS[kind](12 << 20)
    (tmp_path / "flood").write_bytes(flood)
    rank = ["sh", "-c", 'echo up; read go; cat "$0" "$1" "$0"', tmp_path / "flood", ERROR]
    expected = flood + ERROR.read_bytes() + flood
    with shell_job(under("run", record, *mpich.launcher, "-np", 1, *rank)) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGSTOP)
        stop_signal(process)
        os.write(process.stdin.fileno(), b"go\n")
        is_whole = process.stdout.read(len(expected)) == expected
        continued = time.time()
        process.send_signal(signal.SIGCONT)
        process.communicate(timeout=120)
    assert is_whole
    assert "memlock-limit" in causes(explain(record / layout.OUTPUT))
    assert (record / layout.OUTPUT).stat().st_size < 4 << 20
    # Lines are dated as they arrive, and not as they are read.
    assert all(
        each <= continued + 0.001 for _, each in store.load_manifest(record).ending.line_times
    )


def test_an_overflowing_backlog_keeps_the_other_stream_and_the_end(record):
    script = 'echo up; read go; f() { head -c 80000000 /dev/urandom; }; f; cat "$0" >&2; f; echo'
    with shell_job(under("run", record, "sh", "-c", f"{script}; echo last", ERROR)) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGSTOP)
        stop_signal(process)
        os.write(process.stdin.fileno(), b"go\n")
        for _ in range(160):
            process.stdout.read(1_000_000)
        assert process.stdout.read(6) == b"\nlast\n"
        process.send_signal(signal.SIGCONT)
        process.communicate(timeout=120)
    kept = (record / layout.OUTPUT).read_bytes()
    assert (kept[:3], kept[-6:]) == (b"up\n", b"\nlast\n")
    assert "memlock-limit" in causes(explain(record / layout.OUTPUT))


def test_the_timeout_ends_an_endless_flood(record, tmp_path):
    (tmp_path / "flood").write_bytes(FLOODS["distinct"](4 << 20))
    job = under("run", record, "sh", "-c", 'while cat "$0"; do :; done', tmp_path / "flood")
    job.insert(job.index("--"), "--timeout=1")
    with shell_job(job, stdout=subprocess.DEVNULL) as process:
        process.communicate(timeout=120)
    assert process.returncode == 124


def test_the_timeout_holds_when_nobody_reads_and_the_output_still_comes(record):
    job = under("run", record, "yes")
    job.insert(job.index("--"), "--timeout=3")
    with shell_job(job) as process:
        assert process.stdout.read(2) == b"y\n"
        assert process.wait(120) == 124
        assert set(process.stdout.read().split()) == {b"y"}


def test_a_stopped_pager_holds_the_job_up(record):
    with shell_job(under("run", record, "sh", "-c", "echo $$; exec yes")) as process:
        rank = int(process.stdout.readline())

        def is_held_up():
            return b"pipe_write" in read_bytes(f"/proc/{rank}/wchan")

        def is_full():
            waiting = fcntl.ioctl(process.stdout, termios.FIONREAD, bytes(4))
            return int.from_bytes(waiting, sys.byteorder) > 50_000

        wait_until(lambda: is_full() and is_held_up())
        written = read_bytes(f"/proc/{rank}/io").partition(b"wchar:")[2].split()[0]
        assert int(written) < 256 << 10
        process.stdout.close()
        assert process.wait(120) == 128 + signal.SIGPIPE


def test_the_first_write_after_the_reader_has_gone_gets_sigpipe(record):
    code = (
        "import os, select, signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL);"
        "os.write(1, b'up\\n'); p = select.poll(); p.register(1, 0); p.poll(); os.write(1, b'x')"
    )
    with shell_job(under("run", record, sys.executable, "-c", code)) as process:
        assert process.stdout.readline() == b"up\n"
        process.stdout.close()
        assert process.wait(120) == 128 + signal.SIGPIPE


@pytest.mark.parametrize("launcher", ["mpich", "openmpi"])
def test_the_job_keeps_its_output_when_mpidoctor_is_killed(request, launcher, record):
    script = "echo up; read go; seq 200000; echo error >&2; echo last"
    start = [*request.getfixturevalue(launcher).launcher, "-np", 1]
    with shell_job(under("run", record, *start, "sh", "-c", script)) as process:
        assert process.stdout.readline() == b"up\n"
        relay = relay_of(process)
        process.kill()
        process.wait()
        output, errors = process.communicate(b"go\n", timeout=120)
        wait_until(lambda: not is_alive(relay))
    assert output.split() == [b"%d" % number for number in range(1, 200_001)] + [b"last"]
    assert errors == b"error\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPWR])
def test_a_signal_to_the_group_does_not_cut_the_output_off(record, number):
    script = f"trap '' {int(number)}; echo up; read go; echo last"
    with shell_job(under("run", record, "sh", "-c", script)) as process:
        assert process.stdout.readline() == b"up\n"
        os.killpg(process.pid, number)
        assert process.communicate(b"go\n", timeout=120)[0] == b"last\n"


def test_what_the_job_leaves_behind_can_still_print(record):
    with shell_job(
        under("run", record, "sh", "-c", "exec 3<&0; (read go <&3; echo late) &")
    ) as job:
        assert job.wait(120) == 0
        assert job.communicate(b"go\n", timeout=120)[0] == b"late\n"


ALTERNATING = "for i in $(seq 500); do echo out$i; echo error$i >&2; done"
IN_ORDER = [b"%s%d" % (word, number) for number in range(1, 501) for word in (b"out", b"error")]


def test_streams_to_one_file_keep_their_order(record, tmp_path):
    job = under("run", record, "sh", "-c", ALTERNATING)
    finish(["sh", "-c", 'exec "$@" >"$0" 2>&1', tmp_path / "both", *job])
    assert (tmp_path / "both").read_bytes().split()[:1000] == IN_ORDER


@pytest.mark.parametrize("errors", ["2>&1", "2>/dev/tty"])
def test_streams_to_one_terminal_keep_their_order(record, errors):
    screen, terminal = pty.openpty()
    job = map(str, under("run", record, "sh", "-c", ALTERNATING))
    command = ["setsid", "--ctty", "sh", "-c", f'exec "$@" {errors}', "sh", *job]
    shown = b""
    with subprocess.Popen(command, stdin=terminal, stdout=terminal):
        os.close(terminal)
        with contextlib.suppress(OSError):  # EIO at the end.
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
    os.close(screen)
    assert shown.split()[:1000] == IN_ORDER


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigtstp_stops_the_job_and_us_and_sigcont_continues_both(record, send):
    with shell_job(under("run", record, "sh", "-c", "echo $$; exec cat")) as process:
        rank = int(process.stdout.readline())
        for _ in range(2):
            send(process.pid, signal.SIGTSTP)
            assert stop_signal(process) == signal.SIGTSTP
            # A signal to the group reaches the two of them in no fixed order.
            wait_until(lambda: is_stopped(rank))
            send(process.pid, signal.SIGCONT)
            os.write(process.stdin.fileno(), b"awake\n")
            assert process.stdout.readline() == b"awake\n"
        process.communicate(timeout=120)
    assert process.returncode == 0
    assert store.load_manifest(record).ending.stopped_at is None


# Gets its second SIGTSTP at the very moment that it passes SIGCONT on.
STOPPED_AGAIN = """
import os, signal
from mpidoctor.supervise.signals import Forwarding

def send(number):
    print(signal.Signals(number).name, flush=True)
    if number == signal.SIGCONT:
        os.kill(os.getpid(), signal.SIGTSTP)

with Forwarding(send, lambda: None) as signals:
    os.kill(os.getpid(), signal.SIGTSTP)
    signals.control.hold()
    signals.follow_job_control()
    signals.control.stop_until_continued()
    signals.follow_job_control()
"""


def test_a_stop_right_after_a_continue_is_passed_on_too():
    with shell_job([sys.executable, "-c", STOPPED_AGAIN]) as process:
        assert stop_signal(process) == signal.SIGTSTP
        process.send_signal(signal.SIGCONT)
        assert process.communicate(timeout=20)[0].split() == [b"SIGTSTP", b"SIGCONT", b"SIGTSTP"]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_launcher_that_stays_awake_gets_each_once(record, send):
    with shell_job(under("run", record, sys.executable, "-c", TELLER)) as process:
        process.stdout.readline()
        for number in (signal.SIGTSTP, signal.SIGCONT):
            send(process.pid, number)
            assert process.stdout.readline().strip() == number.name.encode()
        # Passed on after the others, so a second copy of one of them would come first.
        process.send_signal(signal.SIGUSR1)
        assert process.communicate(timeout=120)[0] == b""
    assert process.returncode == 0


@pytest.mark.parametrize("second", [os.kill, os.killpg])
@pytest.mark.parametrize("first", [os.kill, os.killpg])
def test_a_stop_that_is_undone_at_once_leaves_nothing_stopped(record, first, second):
    with shell_job(under("run", record, "sh", "-c", "echo up; exec cat")) as process:
        process.stdout.readline()
        # With some of these gaps, the second comes just as the first is delivered.
        for microseconds in range(0, 200, 5):
            first(process.pid, signal.SIGTSTP)
            due = time.perf_counter() + microseconds / 1e6
            while time.perf_counter() < due:
                pass
            second(process.pid, signal.SIGCONT)
            time.sleep(0.01)
        assert process.communicate(b"awake\n", timeout=60)[0] == b"awake\n"


@pytest.mark.parametrize(
    "job",
    [
        "echo $$; read go",
        # As mpirun does, it stops its rank and stays awake.
        "exec 3<&0; setsid cat <&3 & trap 'kill -STOP $!' TSTP; trap 'kill -CONT $!' CONT; echo $!;"
        "until wait; do :; done",
    ],
    ids=["launcher", "rank"],
)
def test_time_spent_stopped_does_not_count_towards_the_timeout(record, job):
    command = under("run", record, "sh", "-c", job)
    command.insert(command.index("--"), "--timeout=8")
    with shell_job(command) as process:
        rank = int(process.stdout.readline())
        process.send_signal(signal.SIGTSTP)
        wait_until(lambda: is_stopped(rank))
        time.sleep(9)  # The pause under test.
        process.send_signal(signal.SIGCONT)
        process.communicate(b"go\n", timeout=120)
    assert process.returncode == 0


def test_a_launcher_that_ignores_sigtstp_still_times_out(record):
    command = under("run", record, "sh", "-c", "trap '' TSTP; echo up; exec sleep 600")
    command.insert(command.index("--"), "--timeout=3")
    with shell_job(command) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTSTP)
        assert process.wait(120) == 124


@pytest.mark.parametrize("stream", [1, 2])
def test_binary_output_keeps_the_verdict(mpich, record, stream):
    rank = ["prlimit", "--nofile=100", mpich.build("faulty"), "descriptors", "200"]
    script = f'head -c 100000 /dev/urandom >&{stream}; exec "$@"'
    done = finish(under("run", record, *mpich.launcher, "-np", 1, "sh", "-c", script, "sh", *rank))
    assert b"[open-files-limit]" in done.stderr
    assert verdict(explain(record))[0] == [("open-files-limit", "confirmed")]
    assert "open-files-limit" in causes(explain(record / layout.OUTPUT))
