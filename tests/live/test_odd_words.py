"""Real jobs with secrets, control characters and bytes that are not UTF-8 in their words."""

import gzip
import html
import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.support import MPIDOCTOR, explained, found, mpidoctor, notes_named

ODD = ["a\nb", "end\n", "t\tab", "\x1b[31m", 'it\'s "so"', "a!b", "caf\udce9", "two  spaces", "%s"]
# Writes its arguments to a file, and fails without READY.
ECHO = ["sh", "-c", 'printf "%s\\0" "$@" >seen\n[ "$READY" ]', "sh", *ODD]
SECRETS = ["--password", "FAKE it's 1", "pg://u:FAKE2aaaa@db/x", '{"token":"FAKE3aaaa"}']
LEAKING = ["sh", "-c", 'echo "$@"; echo $SITE_TOKEN >&2; [ "$READY_KEY" ]', "sh", *SECRETS]
LATIN = "caf\udce9"
SET_HOST_NAME = r"""import os, socket, sys
socket.sethostname(b"caf\xe9")
os.execvp(sys.argv[1], sys.argv[1:])"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")


def arguments_seen(code, shell):
    os.unlink("seen")
    done = subprocess.run([shell], input=code.encode(), capture_output=True, timeout=120)
    with open("seen", "rb") as file:
        return done.returncode, os.fsdecode(file.read()).split("\0")[:-1]


def after(pattern, text):
    return re.search(rf"{pattern}.*\n+(?:```text\n)?(.*)", text)[1]


def files_with(text, folder):
    return [x.name for x in folder.rglob("*") if x.is_file() and text in x.read_bytes()]


def test_the_cure_runs_as_printed_in_every_form(mpich, tmp_path):
    options = ["--yes", "--out", "r", "--try", "true\nexport READY='\t!'"]
    done = mpidoctor("fix", *options, "--", *mpich.launcher, "-n", "1", *ECHO)
    assert "\x1b" not in done.stdout + done.stderr
    mpidoctor("report", "r", "--no-redact", "--html", "r.html", "--markdown", "r.md")
    mail, page = (tmp_path / "r.md").read_text(), (tmp_path / "r.html").read_text()
    on_page = [
        html.unescape(x)
        for x in re.findall("<pre>(.*?)</pre>", page)
        if ">seen" in html.unescape(x)
    ]
    script = done.stdout.partition("In a job script:\n")[2].partition("\n\n")[0]
    for shell in ("sh", "bash"):
        for cure in (after("fixed: ", done.stdout), script, after("\nfixed: ", mail), on_page[1]):
            assert arguments_seen(cure, shell) == (0, ODD)
        in_lead = re.search("- Command: `(.*)`", mail)[1]
        for original in (after("## Command", mail), in_lead, on_page[0]):
            assert arguments_seen(original, shell) == (1, ODD)


def test_the_next_step_runs_as_printed(mpich):
    done = mpidoctor("run", "--out", "r", "--", *mpich.launcher, "-n", "1", *ECHO)
    for shell, text in (("sh", done.stderr), ("bash", mpidoctor("explain", "r").stdout)):
        assert arguments_seen(after("Next, ", text), shell) == (1, ODD)


def test_so_does_the_verb_that_was_meant(mpich, tmp_path):
    (tmp_path / "seen").touch()
    meant = mpidoctor(*ECHO).stderr.partition("did you mean: ")[2]
    assert arguments_seen(meant, "sh") == (1, ODD)


def test_the_printed_batch_script_runs(slurm, tmp_path):
    text = f'#!/bin/sh\n#SBATCH\t-o {LATIN}.out\nsrun -n1 printf "%s\\0" "$@" >seen\n'
    (tmp_path / "job.sh").write_bytes(os.fsencode(text))
    command = [*MPIDOCTOR, "run", "--", "sh", "job.sh", *ODD]
    printed = subprocess.run(command, env=slurm.env, capture_output=True).stdout
    assert b"\x1b" not in printed
    (tmp_path / "new.sh").write_bytes(printed)
    assert slurm.run("sbatch", "--wait", "new.sh", cwd=tmp_path).returncode == 0
    assert os.fsdecode((tmp_path / "seen").read_bytes()).split("\0")[:-1] == ODD
    assert (tmp_path / f"{LATIN}.out").exists()


@pytest.mark.parametrize("verb", ["run", "wrap", "check", "fix"])
def test_no_secret_reaches_a_record(openmpi, tmp_path, monkeypatch, verb):
    monkeypatch.setenv("SITE_TOKEN", "FAKE4aaaa")
    monkeypatch.setenv("UCX_SITE", "https://u:FAKE5aaaa@localhost")
    start = [*openmpi.launcher, "-np", "1", "-x", "API_KEY=FAKE6aaaa"]
    if verb == "wrap":
        command = [*start, *MPIDOCTOR, "wrap", "--out", "r", "--", *LEAKING]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    else:
        options = ["--yes", "--try", 'READY_KEY="FAKE7 it\'s"'] if verb == "fix" else []
        done = mpidoctor(verb, "--out", "r", *options, "--", *start, *LEAKING)
    assert files_with(b"UCX_SITE", tmp_path / "r")
    assert files_with(b"FAKE", tmp_path / "r") == []
    if verb in ("run", "wrap"):
        assert done.stdout == " ".join(SECRETS) + "\n"
    if verb == "fix":
        cure = shlex.split(after("fixed: ", done.stdout))
        assert (cure[-len(SECRETS) :], "READY_KEY=FAKE7 it's" in cure) == (SECRETS, True)


def test_nor_one_of_a_script_or_a_watched_process(mpich, tmp_path):
    lines = f"set -x\nexport A_TOKEN=FAKE1aaaa\n{mpich.launcher[0]} -n 1 false --secret FAKE2aaaa\n"
    (tmp_path / "job.sh").write_text(lines)
    mpidoctor("run", "--out", "r/run", "--", "sh", "job.sh")
    with subprocess.Popen(["sh", "-c", "read a", *SECRETS], stdin=subprocess.PIPE) as process:
        mpidoctor("watch", "--out", "r/watch", "--pid", process.pid, "--timeout", "1")
    assert files_with(b"A_TOKEN=(hidden)", tmp_path / "r") == ["output.log"]
    assert files_with(b"FAKE", tmp_path / "r") == []


@pytest.fixture
def in_latin(mpich, tmp_path, monkeypatch):
    """A job whose folder, launcher, program, argument and environment are not UTF-8."""
    folder = tmp_path / LATIN
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in ("USER", "UCX_SITE", "LD_LIBRARY_PATH", "XDG_CACHE_HOME", "TMPDIR", "HOME"):
        monkeypatch.setenv(name, str(folder))
    (folder / f"{LATIN}.x").write_bytes(mpich.build("faulty").read_bytes())
    (folder / f"{LATIN}.x").chmod(0o755)
    (folder / "mpiexec").write_text(f'#!/bin/sh\nexec {mpich.launcher[0]} "$@"\n')
    (folder / "mpiexec").chmod(0o755)
    program = [folder / f"{LATIN}.x", "descriptors", "200", LATIN]
    return ["prlimit", "--nofile=100:1000", folder / "mpiexec", "-n", "1", *program]


@pytest.mark.parametrize("verb", ["run", "run --trace", "fix --yes --json", "check --mpi --json"])
def test_bytes_that_are_not_utf8_work(in_latin, verb):
    own = ["--try", f"UCX_SITE={LATIN}"] if verb.startswith("fix") else []
    done = mpidoctor(*verb.split(), *own, "--out", LATIN, "--", *in_latin)
    if "--json" in verb:
        result = json.loads(done.stdout)
        json.dumps(result, ensure_ascii=False).encode()
        assert (done.returncode, result.get("outcome", "fixed")) == (0, "fixed")
    expected = [] if verb.startswith("check") else [("open-files-limit", "confirmed")]
    assert found(explained(LATIN)) == expected
    forms = ["--html", f"{LATIN}.html", "--markdown", f"{LATIN}.md", "--bundle", f"{LATIN}.tgz"]
    assert mpidoctor("report", LATIN, "--hide", LATIN, "--fails-with", LATIN, *forms).returncode < 2
    assert found(explained(f"{LATIN}.tgz")) == expected
    with gzip.open(f"{LATIN}.tgz") as archive:
        assert b"caf\xe9" not in archive.read()


def test_so_does_such_a_host_name(mpich):
    named = ["unshare", "--map-root-user", "--uts", sys.executable, "-c", SET_HOST_NAME]
    if subprocess.run([*named, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no UTS namespace")
    job = ["prlimit", "--nofile=100", mpich.build("faulty"), "descriptors", "200"]
    for verb, status in (("run", 1), ("wrap", 1), ("check", 0)):
        command = [*named, *MPIDOCTOR, verb, "--out", verb, "--", *(job if status else [])]
        done = subprocess.run(command, capture_output=True, timeout=120)
        assert (done.returncode, b"Traceback" in done.stderr) == (status, False)
        assert explained(verb)["node_groups"][0]["nodes"] == "caf\ufffd"


def test_and_such_an_option_in_a_script(mpich, tmp_path):
    (tmp_path / "job.sh").write_bytes(os.fsencode(f"{mpich.launcher[0]} --{LATIN} 2>log\n"))
    mpidoctor("run", "--out", "r", "--", "sh", "job.sh")
    assert "--caf\ufffd" in notes_named(explained("r"), "left-unwatched")[0]["text"]
