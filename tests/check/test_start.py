"""What is made of a look at a failed start, and the parts of looking that need no second node."""

import io
import os
import socket
import sys

import pytest

from mpidoctor.diagnose.judge import judge
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.launchers import edits
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.launchers.families import known_launchers
from mpidoctor.launchers.options import Segment, read_options
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe.program import find_program
from mpidoctor.probe.records.stack import Program, Stack
from mpidoctor.record import store
from mpidoctor.record.case import Case
from mpidoctor.record.record import Ending, MpiTrial
from mpidoctor.record.start import CallBack, NodeFiles, NodeSlots, Reach, StartLook, Variation
from mpidoctor.render.diagnosis import headline_without_finding
from mpidoctor.supervise.start.daemon_calls import daemon_calls, read_call
from mpidoctor.supervise.start.port_back import Listener
from mpidoctor.supervise.start.remote_shell import RemoteShell, remote_shell_of
from tests.check.nodes import judged, node, record_of
from tests.support import mpidoctor, note_ids

NO_SLOTS = "There are not enough slots available in the system to satisfy the 4\nslots"
DIRECT = "192.0.2.1"


def looked(look, output="", ending=None):
    knowledge, record = load_knowledge(), record_of([])
    record.manifest.start, record.manifest.ending = look, ending
    record.manifest.verb = "run" if ending else "check"
    reader = LogReader(knowledge)
    reader.read_stream("output.log", io.BytesIO(output.encode() + b"\n"))
    return judge(Case(log=reader.evidence, records=[record]), knowledge)


def confirmed(diagnosis):
    return [each.cause for each in diagnosis.findings if each.confidence == "confirmed"]


def way_back(offered, direct):
    offered = [CallBack(f"203.0.113.{place}", each) for place, each in enumerate(offered)]
    direct = CallBack(DIRECT, direct)
    return Reach(node="n2", shell="ssh", login="ok", port=4000, offered=offered, direct=direct)


def line_of(launcher_id, text, path="/nowhere/mpirun", **fields):
    launcher = next(x for x in known_launchers(load_knowledge().launchers) if x.id == launcher_id)
    segment = Segment(*read_options(text.split(), launcher))
    return LaunchLine([segment], [], "mpirun", path, launcher, **fields)


@pytest.mark.parametrize(
    ("reach", "causes"),
    [
        (way_back(["timeout"], "timeout"), ["port-blocked"]),
        (way_back(["EHOSTUNREACH"], "EHOSTUNREACH"), ["port-blocked"]),
        (way_back(["ECONNREFUSED"], "ok"), ["wrong-interface"]),
        (way_back(["unresolved"], "ok"), ["host-unresolved"]),
        # A Docker bridge among the addresses does no harm.
        (way_back(["ECONNREFUSED", "ok"], "ok"), []),
        (way_back(["ENETUNREACH"], "ENETUNREACH"), []),
        (Reach(node="n2", shell="ssh", login="hung", resolves=True), []),
        (Reach(node="n2", shell="ssh", login="untried"), []),
        (Reach(node="n2", shell="ssh", login="failed", resolves=False), ["host-unresolved"]),
        (Reach(node="pod-2", shell="kubexec", login="failed", resolves=False), ["remote-start"]),
    ],
)
def test_the_way_to_a_node(reach, causes):
    assert confirmed(looked(StartLook(reach=[reach]))) == causes


def test_a_login_with_a_password_did_not_end_a_job_that_failed_of_other_things():
    look = StartLook(reach=[Reach(node="n2", shell="ssh", login="failed", resolves=True)])
    ending = Ending(status=1, seconds=9)
    assert not looked(look, "step 7", ending).findings
    refused = "me@n2: Permission denied (publickey,password)."
    assert confirmed(looked(look, refused, ending)) == ["remote-start"]


@pytest.mark.parametrize(
    ("ranks", "output", "causes"),
    [(4, NO_SLOTS, ["not-enough-slots"]), (2, NO_SLOTS, []), (4, "pipe: Too many open files", [])],
)
def test_slots_are_blamed_only_when_the_count_and_the_output_agree(ranks, output, causes):
    look = StartLook(is_refused=True, ranks=ranks, slots=[NodeSlots("n1", 2, 2)])
    assert confirmed(looked(look, output)) == causes


@pytest.mark.parametrize(
    ("helps", "error", "causes"),
    [(True, None, ["session-folder"]), (False, None, []), (True, "ENOSPC", [])],
)
def test_a_long_tmpdir_is_blamed_only_if_a_short_one_helps(helps, error, causes):
    short = [Variation(id="short-tmpdir", passed=helps)]
    look = StartLook(is_refused=True, tmpdir="/long" * 40, tmpdir_error=error, variations=short)
    assert confirmed(looked(look)) == causes


def test_a_folder_without_locks_is_only_a_note_until_a_job_needs_them():
    diagnosis = judged([node(lock_trial="ENOLCK")])
    assert (diagnosis.findings, note_ids(diagnosis)) == ([], ["file-locking"])


def test_a_program_that_removed_itself_was_there_for_its_job():
    look = StartLook(files=[NodeFiles(node="n1", program="./app", problem="missing")])
    assert not looked(look, "diverged", Ending(status=3, seconds=9)).findings


def test_a_missing_library_is_not_a_mismatch_but_a_missing_version_is():
    def causes(missing):
        stack = Stack(Program("./app", "/app", "dynamic"), "program", missing=[missing])
        return confirmed(judged([node(stack=stack)]))

    assert causes("libmpi.so.99") == ["library-not-found"]
    assert causes("libc.so.6 (GLIBC_2.99)") == ["library-mismatch"]


def test_a_script_may_load_a_module_for_its_program():
    record = record_of([node(stack=Stack(Program("solver", kind="missing")))])
    record.manifest.start = StartLook(is_from_script=True)
    diagnosis = judge(Case(records=[record]), load_knowledge())
    assert (diagnosis.findings, "program-not-found" in note_ids(diagnosis)) == ([], True)


def test_a_program_that_the_launcher_brings_is_not_missing():
    nodes = [node(stack=Stack(Program("./app", kind="missing")))]
    assert confirmed(judged(nodes, command=["srun", "./app", "--bcast"])) == ["program-not-found"]
    assert not judged(nodes, command=["srun", "--bcast=/tmp/", "./app"]).findings


@pytest.mark.parametrize(
    ("content", "mode", "problem"),
    [
        ("#!/bin/sh -e\n", 0o755, None),
        ("#!/bin/sh\r\n", 0o755, "no-interpreter"),
        ("#!/bin/sh\n", 0o644, "not-executable"),
    ],
)
def test_a_file_that_would_not_run(tmp_path, content, mode, problem):
    (tmp_path / "app").write_bytes(content.encode())
    (tmp_path / "app").chmod(mode)
    assert find_program([str(tmp_path / "app")], {})[0].problem == problem


@pytest.mark.parametrize(("status", "has_failed"), [(0, None), (1, True), (None, True)])
def test_a_trial_that_fails_or_hangs_is_a_failure(status, has_failed):
    record = record_of([node()])
    record.manifest.mpi_trial = MpiTrial(
        compiler="mpicc", exit_status=status, processes=0, world_size=0, transports={}
    )
    diagnosis = judge(Case(records=[record]), load_knowledge())
    assert diagnosis.job_failed is has_failed
    assert ("trial failed" in headline_without_finding(diagnosis)) == bool(has_failed)


def test_a_report_hides_the_names_in_a_look(tmp_path):
    record = record_of([])
    said = ["quillon@zephyr7: Permission denied (publickey)."]
    failed = Reach(node="zephyr7", shell="ssh", login="failed", said=said)
    record.manifest.start = StartLook(reach=[failed, way_back(["timeout"], "timeout")])
    record.manifest.identity = {"USER": "quillon"}
    store.save_record(tmp_path, record, b"")
    report = mpidoctor("report", tmp_path, cwd=tmp_path).stdout
    assert "cannot log in" in report
    assert not [name for name in ("zephyr", "quillon", "203.0.113") if name in report]


def test_the_listener_answers_only_its_token():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def answer(greeting):
        with socket.create_connection(("127.0.0.1", port)) as link:
            link.sendall(greeting)
            return link.recv(8)

    with Listener(port, "127.0.0.1") as listener, socket.create_connection(("127.0.0.1", port)):
        assert answer(b"x" * 32) == b""
        assert answer(listener.token.encode()) == b"+"
    with pytest.raises(ConnectionRefusedError):
        answer(b"")


def test_a_call_keeps_the_launchers_own_options_and_shell_code():
    words = [
        "-x",
        "-p",
        "2222",
        "me@n2",
        "( test ! -r ./.profile || . ./.profile;",
        "/opt/bin/orted",
    ]
    words += ["-mca", "orte_hnp_uri", '"7.0;tcp://192.0.2.1,203.0.113.1:4000"', ")"]
    call = read_call(words, {"n2": "n2"})
    assert (call.options, call.target, call.daemon) == (words[:3], "me@n2", "/opt/bin/orted")
    assert (call.before, call.after) == (words[4] + " ", " )")
    assert (call.addresses, call.port) == (["192.0.2.1", "203.0.113.1"], 4000)
    assert read_call(words, {"n3": "n3"}) is None


# As Hydra on a busy machine: it has ended before its children, which hold its socket, get to run.
_HASTY_LAUNCHER = """
import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
server.set_inheritable(True)
back = f"127.0.0.1:{server.getsockname()[1]}"
for seconds, node in ((0, "a"), (0.2, "b"), (0.4, None)):
    if not os.fork():
        os.setsid()
        time.sleep(seconds)
        shell = os.environ["HYDRA_LAUNCHER_EXEC"]
        os.execv(shell, [shell, node, "--control-port", back]) if node else os._exit(0)
"""


def test_a_launchers_orphans_finish_their_calls_and_free_its_port(tmp_path, monkeypatch):
    launcher = tmp_path / "mpirun"
    launcher.write_text(f"#!{sys.executable}{_HASTY_LAUNCHER}")
    launcher.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    shell = RemoteShell("/bin/false", [], ["HYDRA_LAUNCHER_EXEC"])
    calls = daemon_calls(line_of("hydra", "-hosts a,b app"), shell)
    assert [each.node for each in calls] == ["a", "b"]
    with Listener(calls[0].port, "127.0.0.1") as listener:
        assert listener.port == calls[1].port


def test_no_remote_shell_is_used_under_a_schedulers_own_launch(monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": "/bin", "HYDRA_LAUNCHER_EXEC": "true"})
    assert remote_shell_of(line_of("hydra", "-hosts a,b app")).name == "true"
    assert remote_shell_of(line_of("hydra", "-launcher fork -hosts a,b app")) is None
    os.environ["SLURM_JOB_ID"] = "7"
    assert remote_shell_of(line_of("hydra", "-hosts a,b app")) is None
    assert remote_shell_of(line_of("hydra", "-launcher ssh -hosts a,b app")).name == "true"


def test_slots_are_stated_only_where_there_are_cores_for_them():
    line = line_of("openmpi-orte", "-n 6 -H a,b --mca x 1 app")
    edit = edits.more_slots(line, [NodeSlots("a", 1, 4), NodeSlots("b", 1, 3)])
    assert " ".join(edits.edited(line, edit).words) == "mpirun -n 6 --mca x 1 --host a:3,b:3 app"
    assert edits.more_slots(line, [NodeSlots("a", 1, 4), NodeSlots("b", 1, 2)]) is None
