"""The stacks of real processes are right, and taking them changes nothing."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from mpidoctor.probe.frames import Receiver
from mpidoctor.probe.invocation import probe_command
from mpidoctor.probe.looks import libdw, sampling, stopping, system_calls, take
from mpidoctor.probe.looks.machine import MACHINE
from mpidoctor.probe.looks.take import take_looks
from mpidoctor.probe.looks.thread import Activity, Snapshot, Thread
from mpidoctor.probe.records.decoding import from_json
from mpidoctor.probe.records.looks import FORBIDDEN, NO_LIBDW, NO_TIME, NOT_STOPPED, TRACED, Looks
from tests.facilities import needs, programs
from tests.facilities.standing import (
    STEPS,
    build,
    line_of,
    look_until,
    mpi_call,
    stacks_at_each_step,
    started,
)
from tests.facilities.user import as_ordinary_user
from tests.support import ROOT

PROBE = str(ROOT / "src" / "mpidoctor" / "probe")


@pytest.fixture(autouse=True)
def _brief_looks(monkeypatch):
    monkeypatch.setattr(take, "_LEAD_SECONDS", 0.01)
    monkeypatch.setattr(take, "_GAP_SECONDS", 0.02)


@pytest.fixture
def without_perf(monkeypatch):
    monkeypatch.setattr(sampling, "snapshots", lambda *_: {})


@pytest.fixture(params=["perf-if-allowed", "ptrace"])
def either_way(request):
    if request.param == "ptrace":
        request.getfixturevalue("without_perf")


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    return programs.build("waits", tmp_path_factory.mktemp("waits"), ["gcc", "-pthread"])


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    return programs.build("refusing", tmp_path_factory.mktemp("refusing"), ["gcc"])


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as cleanup:

        def start(*command):
            process = cleanup.enter_context(started(command, tmp_path))
            cleanup.callback(process.kill)
            assert process.stdout.readline() == "ready\n"
            return process

        yield start


def place(stack, function):
    return next(((each.file, each.line) for each in stack if each.function == function), stack)


def has(function):
    return lambda _, stack: function in [frame.function for frame in stack]


def is_asleep(process, _):
    return process.system_call


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def state(pid):
    return Thread(pid, pid).activity().state


def split_off_debug_file(program, folder):
    debug, split = folder / "split.debug", folder / "split"
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", program, split], check=True)
    return split


def probe_looks(before, *pids):
    words = list(map(str, pids))
    return sent_looks([*before, *probe_command(PROBE, "look", ",".join(words), *words)])


def sent_looks(command):
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=100).stdout
    (document,) = Receiver().take(output)
    looks, lost = from_json(document, Looks)
    assert not lost
    return looks


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("standing.c", "-g"),
        ("standing.c", "-O2 -s"),
        ("standing.F90", "-g -O2 -DF08"),
        ("standing.F90", "-s -DHEADER"),
    ],
)
def test_each_mpi_call_is_named_with_its_line(request, tmp_path, mpi, source, options):
    mpi = request.getfixturevalue(mpi)
    compiler = mpi.mpicc if source.endswith(".c") else mpi.mpicc.replace("mpicc", "mpif90")
    needs.program("gfortran", "gfortran")
    program = build([compiler], source, tmp_path, *options.split())
    steps = []
    for step, _, stack in stacks_at_each_step([*mpi.launcher, "-np", "2", program], tmp_path):
        steps.append(step)
        call, caller = mpi_call(stack)
        assert (call, caller.module) == (step, str(program))
        if "-g" in options:
            file, line = line_of(source, step)
            may_lack_line = source.endswith(".F90") and step in ("Init", "Finalize")
            assert caller.file == file
            assert caller.line == line or (may_lack_line and caller.line is None)
        else:
            assert caller.function is None
    assert steps == STEPS


def test_mpi4py_gives_each_call(openmpi, tmp_path):
    script = ROOT / "tests" / "programs" / "standing.py"
    command = [*openmpi.launcher, "-np", "2", "/usr/bin/python3", script]
    assert [mpi_call(stack)[0] for *_, stack in stacks_at_each_step(command, tmp_path)] == STEPS


@pytest.mark.usefixtures("either_way")
def test_another_thread_in_mpi_and_a_call_that_left_the_stack(mpich, tmp_path):
    program = build([mpich.mpicc], "standing.c", tmp_path, "-g", "-O2", "-pthread")
    command = [*mpich.launcher, "-np", "2", program, "threads"]
    (_, process, threaded), (_, later, tail) = stacks_at_each_step(command, tmp_path)
    assert process.thread not in (None, process.pid)
    assert process.main_stack is not None
    assert place(threaded, "pass_one") == line_of("standing.c", "Recv")
    assert place(threaded, "in_thread") == line_of("standing.c", "thread")
    call, caller = mpi_call(tail)
    assert (call, caller.line, later.thread) == ("Barrier", line_of("standing.c", "tail")[1], None)


@pytest.mark.usefixtures("either_way")
def test_a_spinning_process_has_a_whole_stack_at_every_look(start, waits):
    pid = start(waits, "spin").pid
    look_until(pid, has("spin"))
    looks = take_looks([pid], {pid}, 20)
    (process,) = looks.processes
    assert (process.states, process.sleeps, process.system_call) == ("R" * 20, 0, None)
    assert len(process.stacks) > 15
    for stack in looks.stacks:
        assert place(stack, "spin") == line_of("waits.c", "spin")
        assert place(stack, "main") == line_of("waits.c", "spinner")


@pytest.mark.parametrize("compiler", ["gcc", "gcc -O2", "gcc -no-pie", "gcc -static", "clang"])
def test_a_sleeping_process_is_unwound_without_waking(start, tmp_path, compiler):
    needs.program(compiler.split()[0], compiler.split()[0])
    pid = start(build(compiler.split(), "waits.c", tmp_path, "-g", "-pthread"), "array").pid
    look_until(pid, is_asleep)
    before = Thread(pid, pid).activity()
    _, stack = look_until(pid, is_asleep, count=3)
    assert Thread(pid, pid).activity() == before
    assert place(stack, "sleep_below_array") == line_of("waits.c", "array")
    assert place(stack, "main") == line_of("waits.c", "arrays")
    assert not has("descend")(None, stack)


def test_a_stack_goes_on_through_the_assembly_of_libffi(start):
    code = "import ctypes; libc = ctypes.CDLL(None); print('ready', flush=True); libc.pause()"
    _, stack = look_until(start("/usr/bin/python3", "-c", code).pid, has("pause"))
    assert has("Py_BytesMain")(None, stack)


def test_a_stack_goes_on_through_a_signal_handler_and_a_stop(start, waits):
    process = start(waits, "spin")
    look_until(process.pid, has("spin"))
    process.send_signal(signal.SIGUSR1)
    _, stack = look_until(process.pid, is_asleep)
    assert place(stack, "pause_in_handler") == line_of("waits.c", "handler")
    assert place(stack, "main") == line_of("waits.c", "spinner")
    process.send_signal(signal.SIGSTOP)
    looks, stopped = look_until(process.pid, lambda looks, _: looks.states == "TT", count=2)
    assert (stopped, looks.system_call, state(process.pid)) == (stack, None, "T")


def test_lines_come_from_a_separate_debug_file_and_from_a_deleted_program(start, waits, tmp_path):
    split, deleted = split_off_debug_file(waits, tmp_path), shutil.copy(waits, tmp_path / "deleted")
    pids = [start(*as_ordinary_user(), program, "sleep").pid for program in (split, deleted)]
    os.unlink(deleted)
    wait_for(lambda: all(state(pid) == "S" for pid in pids))
    looks = probe_looks(as_ordinary_user(), *pids)
    assert [place(stack, "main") for stack in looks.stacks] == [line_of("waits.c", "sleep")] * 2


def test_files_are_read_as_a_process_in_a_container_sees_them(start, waits, tmp_path):
    (tmp_path / "inside").mkdir()
    script = f"mount -t tmpfs none inside && cp {waits} inside && exec inside/waits sleep"
    _, stack = look_until(start("unshare", "-Urm", "sh", "-c", script).pid, is_asleep)
    assert not list((tmp_path / "inside").iterdir())
    assert place(stack, "main") == line_of("waits.c", "sleep")


@pytest.mark.parametrize(
    ("way", "names", "kind", "is_timed"),
    [
        ("open", "openat", "fifo", False),
        ("read", "read", "fifo", False),
        ("write", "write", "pipe", False),
        ("poll", "poll ppoll", "pipe", False),
        ("timed-poll", "poll ppoll", "pipe", True),
        ("sleep", "clock_nanosleep", None, True),
    ],
)
def test_the_system_call_and_its_file(start, waits, tmp_path, way, names, kind, is_timed):
    os.mkfifo(tmp_path / "in put")
    process, _ = look_until(start(waits, way, "in put").pid, is_asleep, count=3)
    call = process.system_call
    assert (process.states, process.sleeps) == ("SSS", 0)
    assert (call.name in names.split(), call.kind, call.is_timed) == (True, kind, is_timed)
    assert kind != "fifo" or call.file == str(tmp_path / "in put")


def test_a_busy_thread_is_counted_and_does_not_replace_the_main_one(start, waits):
    process, stack = look_until(start(waits, "join").pid, is_asleep, count=3)
    assert (process.busy_threads, process.thread, process.system_call.name) == (1, None, "futex")
    assert has("main")(None, stack)


@pytest.mark.usefixtures("either_way")
def test_no_call_is_cut_short(start, waits, tmp_path, monkeypatch):
    process = start(waits, "calls", "enough")
    wanted = {"epoll_wait", "clock_nanosleep", "rt_sigtimedwait", "poll", "write", "read"}
    seen, describe, deadline = Counter(), system_calls.describe, time.monotonic() + 60

    def describe_and_count(*arguments):
        call = describe(*arguments)
        seen[call.name] += 1
        return call

    monkeypatch.setattr(system_calls, "describe", describe_and_count)
    monkeypatch.setattr(take, "_GAP_SECONDS", 0.002)
    while min(seen[name] for name in [*wanted, "computing"]) < 30 and process.poll() is None:
        assert time.monotonic() < deadline, seen
        looks = take_looks([process.pid], {process.pid}, 200)
        stacks = [looks.stacks[index] for each in looks.processes for index in each.stacks]
        seen["computing"] += sum(has("now")(None, stack) for stack in stacks)
    (tmp_path / "enough").touch()
    assert process.stdout.read().endswith(" rounds\n")
    assert process.wait() == 0


def test_a_call_that_a_stop_does_catch_goes_on(start, waits, monkeypatch):
    process = start(waits, "epoll")
    wait_for(lambda: state(process.pid) == "S")
    # As if it had entered the call just after our last check.
    monkeypatch.setattr(Activity, "only_ran_since", lambda *_: True)
    monkeypatch.setattr(Thread, "is_running", lambda _: True)
    thread = Thread(process.pid, process.pid)
    assert isinstance(stopping.snapshots({thread: thread.activity()}, MACHINE)[thread], Snapshot)
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.read() == "1\n"


def test_no_signal_is_lost_to_a_stop(start, waits, tmp_path):
    process = start(waits, "signals", "enough")
    thread = Thread(process.pid, process.pid)
    sender = f"import os, time\nfor _ in range(3000): os.kill({process.pid}, {signal.SIGRTMIN:d})"
    with subprocess.Popen([sys.executable, "-c", sender + "; time.sleep(1e-4)"]) as sending:
        while sending.poll() is None or not thread.stops:
            stopping.snapshots({thread: thread.activity()}, MACHINE)
    (tmp_path / "enough").touch()
    assert process.stdout.read() == "3000\n"


def test_a_rank_goes_on_if_we_are_killed_while_it_is_stopped(start, waits):
    pid = start(waits, "spin").pid
    code = f"""
import time
from mpidoctor.probe.looks import sampling, stopping, take
sampling.snapshots = lambda *_: {{}}
stopping._copy = lambda *_: print("ready", flush=True) or time.sleep(100)
take.take_looks([{pid}], {{{pid}}}, 100)"""
    looker = start(sys.executable, "-c", code)
    assert state(pid) == "t"
    looker.kill()
    wait_for(lambda: state(pid) == "R" and not Thread(pid, pid).is_traced())


def test_nothing_is_stopped_without_leave(start, waits):
    running, sleeping = (start(waits, way).pid for way in ("spin", "sleep"))
    look_until(running, has("spin"))
    look_until(sleeping, is_asleep)
    before = Thread(running, running).activity().sleeps
    first, second = take_looks([running, sleeping], set()).processes
    assert (first.stacks, first.no_stack) == ([], NOT_STOPPED)
    assert (len(second.stacks), second.no_stack) == (3, None)
    assert Thread(running, running).activity().sleeps == before


@pytest.mark.parametrize("refused", ["", "perf", "perf,ptrace"])
def test_the_probe_looks_as_an_ordinary_user(start, waits, refusing, refused):
    user = as_ordinary_user()
    ways = [["spin"], ["sleep"], ["spin", "private"], ["sleep", "private"]]
    pids = [start(*user, waits, *way).pid for way in ways]
    wait_for(lambda: [state(pid) for pid in pids] == list("RSRS"))
    gone = int(Path("/proc/sys/kernel/pid_max").read_text())
    looks = probe_looks([*user, refusing, refused] if refused else user, *pids, gone)
    spinning, sleeping, *private = looks.processes
    if "ptrace" in refused:
        assert (spinning.stacks, spinning.no_stack) == ([], FORBIDDEN)
    else:
        assert place(looks.stacks[spinning.stacks[-1]], "spin") == line_of("waits.c", "spin")
    assert place(looks.stacks[sleeping.stacks[-1]], "main") == line_of("waits.c", "sleep")
    assert [(x.states, x.no_stack) for x in private] == [("RRR", FORBIDDEN), ("SSS", FORBIDDEN)]
    assert private[1].system_call.name is None
    assert looks.span_seconds > 0.8


@pytest.mark.usefixtures("without_perf")
def test_a_traced_process_gives_a_stack_only_while_it_sleeps(start, waits):
    pids = [start(waits, way).pid for way in ("spin", "sleep")]
    code = f"""
import time
from mpidoctor.probe.watch.ptrace import seize
assert not any(map(seize, {pids}))
print("ready", flush=True)
time.sleep(100)"""
    tracer = start(sys.executable, "-c", code)
    try:
        look_until(pids[0], lambda process, _: process.no_stack == TRACED)
        assert place(look_until(pids[1], is_asleep)[1], "main") == line_of("waits.c", "sleep")
    finally:
        tracer.kill()


def test_without_libdw_the_system_call_remains(start, waits, monkeypatch):
    monkeypatch.setattr(libdw, "load", lambda: None)
    process, stack = look_until(start(waits, "write").pid, is_asleep)
    assert (stack, process.no_stack, process.system_call.name) == ([], NO_LIBDW, "write")


def test_a_file_that_cannot_be_opened_in_time_costs_only_the_stacks(start, waits, tmp_path):
    pid = start(split_off_debug_file(waits, tmp_path), "write").pid
    wait_for(lambda: state(pid) == "S")
    code = f"""
from mpidoctor.probe.looks import task
task._STACKS_SECONDS = 1
task.send_looks([{pid}], set())"""
    with open(tmp_path / "split.debug", "rb") as leased:
        # Whoever else opens it now waits, as in a file system that hangs.
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        (process,) = sent_looks([sys.executable, "-c", code]).processes
    assert (process.states, process.no_stack, process.system_call.name) == ("SSS", NO_TIME, "write")
