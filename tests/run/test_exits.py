"""What the watcher records of the moment at which a process fails."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

from mpidoctor.probe.watch import sockets
from mpidoctor.probe.watch.job_context import JobContext
from mpidoctor.probe.watch.process import WatchedProcess
from mpidoctor.probe.watch.recorder import Recorder
from mpidoctor.probe.watch.row_writer import RowWriter
from mpidoctor.record import store
from mpidoctor.record.submission import Submission
from tests.support import mpidoctor

# As a Fortran or MPI runtime does, it turns a fatal signal into an exit, a while later.
PROGRAM = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
static void print_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    dprintf(1, "%ld.%09ld\n", now.tv_sec, now.tv_nsec);
}
static void handler(int number) { usleep(200000); print_time(); _exit(3); }
int main(int count, char **words) {
    int number = atoi(words[1]);
    signal(number, handler);
    usleep(100000);
    print_time();
    if (count > 2) *(volatile char *)strtoul(words[2], 0, 0) = 1;
    raise(number);
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("exits") / "fails"
    subprocess.run(["cc", "-xc", "-", "-o", path], input=PROGRAM, text=True, check=True)
    return path


@pytest.mark.parametrize(
    ("number", "address"),
    [(signal.SIGSEGV, 0), (signal.SIGSEGV, 24), (signal.SIGFPE, None), (signal.SIGILL, None)],
)
def test_a_handled_fault_is_recorded_with_its_time_and_address(tmp_path, program, number, address):
    arguments = [int(number)] if address is None else [int(number), address]
    done = mpidoctor("run", "--full-ptrace", "--out", tmp_path, "--", program, *arguments)
    (watch,) = store.load_record(tmp_path).watches
    ending = next(each for each in watch.exits.values() if each.code == 3)
    assert (ending.fault_signal, ending.fault_address) == (number, address)
    recorded = [watch.start.time + each for each in (ending.fault_seconds, ending.seconds)]
    assert recorded == pytest.approx([float(line) for line in done.stdout.split()], abs=0.1, rel=0)


def recorded_exit(folder, monkeypatch, status, process_limit=4096):
    """The exit that is recorded of a living process, after the slow half was kept busy."""
    (folder / "watch").mkdir()
    store.save_manifest(folder, store.new_manifest("run", Submission()))
    monkeypatch.setattr(RowWriter, "_write_stack", lambda *_, **__: None)
    command = ["prlimit", f"--nproc={process_limit}", sys.executable, "-c", "print(); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        recorder, is_done = Recorder(str(folder), JobContext(), print), threading.Event()
        recorder._tasks.put(lambda _: time.sleep(0.05))
        process = WatchedProcess(child.pid, 0, is_first=True, is_traced=True)
        recorder.exited(process, status, 0.001, is_done.set, held=child.pid)
        assert is_done.wait(10)
        recorder.finish(10)
        child.communicate(b"\n")
    return store.load_record(folder).watches[0].exits[child.pid]


def test_an_exit_keeps_the_time_of_its_stop(tmp_path, monkeypatch):
    assert recorded_exit(tmp_path, monkeypatch, 0).seconds == 0.001


@pytest.mark.parametrize(
    ("user", "status", "expected"), [(1000, 1 << 8, 42), (1000, 0, None), (0, 1 << 8, None)]
)
def test_tasks_are_counted_for_a_failure_that_the_limit_could_explain(
    tmp_path, monkeypatch, user, status, expected
):
    monkeypatch.setattr(os, "getuid", lambda: user)
    monkeypatch.setattr("mpidoctor.probe.node.count_user_tasks", lambda _: 42)
    assert recorded_exit(tmp_path, monkeypatch, status).user_tasks == expected


@pytest.mark.parametrize("has_tcp_diag", [True, False])
def test_a_connection_is_seen_only_between_two_ranks(monkeypatch, has_tcp_diag):
    def absent():
        raise OSError

    if not has_tcp_diag:
        monkeypatch.setattr(sockets, "_connections", absent)
    with socket.create_server(("127.0.0.1", 0)) as server:
        near, (far, _) = socket.create_connection(server.getsockname()), server.accept()
        with near, far:
            near.sendall(bytes(9000))
            far.sendall(far.recv(9000, socket.MSG_WAITALL)[:1])
            near.recv(1)
            assert sockets.TrafficMeter().read([os.getpid()]).connections_within_node == 0
            with subprocess.Popen("cat", stdin=subprocess.PIPE, pass_fds=[far.fileno()]) as peer:
                far.close()
                traffic = sockets.TrafficMeter().read([os.getpid(), peer.pid])
    assert (traffic.connections_within_node, traffic.connections_to_other_nodes) == (2, 0)
    assert traffic.tcp_within_node_bytes == (pytest.approx(9000, abs=4) if has_tcp_diag else None)
