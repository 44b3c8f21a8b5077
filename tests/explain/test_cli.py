import json
import os
import pty
import random
import subprocess

import jsonschema
import pytest

from tests.support import LOGS, MPIDOCTOR, ROOT, mpidoctor

EXAMPLE = ROOT / "examples" / "job.log"


def test_json_follows_the_published_schema():
    schema = json.loads((ROOT / "docs" / "diagnosis.schema.json").read_text())
    done = mpidoctor("explain", *LOGS, "--json")
    document = json.loads(done.stdout)
    jsonschema.validate(document, schema)
    assert (done.returncode, document["schema"], done.stderr) == (1, 1, "")


def test_a_healthy_log_on_standard_input_exits_0():
    done = mpidoctor("explain", "-", input="all 4 ranks finished\n")
    assert (done.returncode, done.stdout.split()[0]) == (0, "No")


def test_options_may_start_with_dashes_and_stand_between_paths():
    done = mpidoctor("explain", EXAMPLE, "--works-with", "--mpi=pmi2", LOGS[0], "--json")
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "No such file"),
        (random.Random(1).randbytes(5000), "binary"),
        (b"\x1f\x8b\x08", "cut"),
    ],
    ids=["missing", "binary", "archive"],
)
def test_a_bad_file_gets_one_line_and_exit_2(tmp_path, content, reason):
    path = tmp_path / "job\n.log"
    if content:
        path.write_bytes(content)
    done = mpidoctor("explain", path, "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert reason in done.stderr


def test_a_log_cannot_steer_the_terminal(tmp_path):
    log = tmp_path / "job.log"
    log.write_text("FATAL: [bold red]mesh[/] \x1b]0;title\x07 \x1b[2J \u202e broken\n")
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run([*MPIDOCTOR, "explain", log], stdout=theirs, env=environment, check=True)
    shown = os.read(ours, 65536).decode()
    os.close(ours), os.close(theirs)
    assert "\x1b[1m" in shown
    assert "[bold red]mesh[/]" in shown
    assert not any(code in shown for code in ("\x1b]", "\x1b[2J", "\u202e"))


def test_causes_lists_describes_and_suggests():
    assert len(json.loads(mpidoctor("causes", "--json").stdout)["causes"]) >= 33
    assert "ulimit -l" in mpidoctor("causes", "memlock-limit").stdout
    wrong = mpidoctor("causes", "memlock")
    assert (wrong.returncode, "memlock-limit" in wrong.stderr) == (2, True)
