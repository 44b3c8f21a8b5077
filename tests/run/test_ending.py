"""What the record of a real run says of its times."""

import json
import os
import signal
import subprocess
import time

import pytest

from mpidoctor.knowledge.loader import load_launchers
from mpidoctor.launchers.command_line import read_command_line
from mpidoctor.record import layout, store
from mpidoctor.supervise.watched_run import WatchedRun
from tests.support import MPIDOCTOR, mpidoctor


def ending_of(folder):
    return store.load_manifest(folder).ending


def test_line_times_reach_the_manifest_one_pair_a_line(tmp_path):
    before = time.time()
    mpidoctor("run", "--out", tmp_path, "--", "sh", "-c", "printf 'a\\nb\\n'; sleep 1; echo c")
    (first, early), (second, late) = ending_of(tmp_path).line_times
    assert (first, second) == (1, 3)
    assert before < early < late - 0.3 < time.time()
    assert f" [3, {late}]\n" in (tmp_path / layout.MANIFEST).read_text()


def test_a_record_without_times_loads(tmp_path):
    ending = {"status": 1, "seconds": 2.0}
    old = {"format": 1, "verb": "run", "mpidoctor": "0", "started": "", "ending": ending}
    (tmp_path / layout.MANIFEST).write_text(json.dumps(old))
    assert (ending_of(tmp_path).line_times, ending_of(tmp_path).stopped_at) == ([], None)


def quiet_run(folder, *words):
    job = WatchedRun(read_command_line(list(words), load_launchers(), True), folder, "run")
    job.is_quiet = True
    return job


def test_a_job_that_fails_by_itself_was_not_stopped(tmp_path):
    assert quiet_run(tmp_path, "false").run().stopped_at is None


def test_a_timeout_is_dated_before_what_the_job_says_of_it(tmp_path):
    code = "trap 'sleep 0.3; echo ended; exit' TERM; while :; do sleep 0.05; done"
    job = quiet_run(tmp_path, "sh", "-c", code)
    job.timeout = 3
    before = time.time()
    ending = job.run()
    assert before + job.timeout - 0.01 < ending.stopped_at < ending.line_times[-1][1]
    assert ending == ending_of(tmp_path)


def test_a_stop_on_progress_is_dated(tmp_path):
    job = quiet_run(tmp_path, "sleep", "60")
    job.on_progress = lambda _: True
    before = time.time()
    assert before < job.run().stopped_at < time.time()


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.kill, signal.SIGHUP), (os.killpg, signal.SIGINT)],
)
def test_the_first_signal_that_asks_for_the_end_is_dated(tmp_path, send, number):
    code = "trap 'echo got' USR1 TERM HUP INT; echo up; until [ -e end ]; do sleep 0.05; done"
    command = [*MPIDOCTOR, "run", "--timeout", "30", "--out", "r", "--", "sh", "-c", code]
    sent = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, cwd=tmp_path, start_new_session=True
    ) as process:
        assert process.stdout.readline() == b"up\n"
        for each in (signal.SIGUSR1, number, number):
            time.sleep(0.3)
            sent.append(time.time())
            send(process.pid, each)
            assert process.stdout.readline() == b"got\n"
        (tmp_path / "end").touch()
    assert sent[1] - 0.001 <= ending_of(tmp_path / "r").stopped_at < sent[2]
