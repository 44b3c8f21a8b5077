"""What a new user meets: the help, slips of the hand, terminals and pipes."""

import contextlib
import os
import pty
import re
import select
import shlex
import subprocess

import pytest

from mpidoctor import explain
from mpidoctor.cli.main import VERBS, build_parser, main
from tests import support
from tests.support import MPIDOCTOR, ROOT

EXAMPLE = ROOT / "examples" / "job.log"
RECORDS = ROOT / "tests" / "records"


@pytest.mark.parametrize("verb", [None, *VERBS])
def test_help_fits_80_columns_and_its_examples_are_accepted(verb, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        main(["help", *filter(None, [verb])])
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    examples = re.findall(r" mpidoctor (.*?)(?: -- |  |$)", text.partition("examples:")[2], re.M)
    assert examples
    for example in examples:
        assert build_parser().parse_args(shlex.split(example)).verb in VERBS


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["expalin", "x"], "mpidoctor explain x"),
        (["README.md"], "mpidoctor explain README.md"),
        (["env", "-i", "a b"], "mpidoctor run -- env -i 'a b'"),
        (["zzz"], "none of the verbs explain, check"),
    ],
)
def test_a_missing_verb_gets_the_line_that_was_meant(words, meant, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert main(words) == 2
    assert meant in capsys.readouterr().err


def test_a_setting_needs_no_quotes(capsys):
    main(["explain", "--works-with", "-genv", "FI_PROVIDER", "verbs", str(EXAMPLE)])
    assert "The job works with -genv FI_PROVIDER verbs." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("evidence", "command"),
    [
        (EXAMPLE, f"mpidoctor explain {EXAMPLE} nodes"),
        (ROOT / "tests/logs/memlock-limit.ucx.log", "mpidoctor run -- "),
        (RECORDS / "1-run-open-files-limit", "mpidoctor fix -- mpi"),
        (RECORDS / "1-fix-open-files-limit", "Versions: "),
    ],
)
def test_a_verdict_ends_with_the_next_step_until_there_is_a_cure(evidence, command, capsys):
    main(["explain", "--all", str(evidence)])
    assert capsys.readouterr().out.splitlines()[-1].strip().startswith(command)


def on_terminal(*arguments, until=None, **variables):
    """All that the terminal got. Standard input is a pipe that ends once `until` was shown."""
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    command, shown = [*MPIDOCTOR, *arguments], b""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while select.select([ours], [], [], 60)[0] and (chunk := os.read(ours, 4096)):
                shown += chunk
                if until and until in shown:
                    process.stdin.close()
    os.close(ours)
    return shown


def test_colour_is_for_terminals_that_want_it():
    assert b"\x1b[1;31mlikely" in on_terminal("explain", EXAMPLE)
    assert b"\x1b" not in on_terminal("explain", EXAMPLE, NO_COLOR="1")
    assert "\x1b" not in support.mpidoctor("explain", EXAMPLE).stdout


def test_long_work_shows_progress_and_wipes_it():
    shown = on_terminal("explain", "-", until=b"reading", NO_COLOR="1")
    assert re.match(rb"\rmpidoctor: \[\d+ s\] reading +(\r.*)?\r +\rThere was nothing", shown)


@pytest.mark.parametrize("verb", ["explain", "report"])
def test_a_reader_that_leaves_is_no_error(verb):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*MPIDOCTOR, verb, EXAMPLE]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, "rror" in done.stderr) == (141, False)


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["explain", "1234"], "--job 1234"),
        (["explain", "privileged-qkey"], "mpidoctor causes privileged-qkey"),
        (["explain", "Cannot allocate memory"], "paste it"),
        (["report", str(EXAMPLE), "page.html"], "--html page.html"),
        (["report", str(EXAMPLE), "--bundle", "b.zip"], ".tar.gz"),
        (["check", str(EXAMPLE)], "mpidoctor explain"),
        (["causes", "qkey"], "privileged-qkey?"),
    ],
)
def test_a_slip_gets_a_hint(words, hint, capsys):
    assert main(words) == 2
    assert hint in capsys.readouterr().err


def test_a_check_that_the_user_has_made_is_not_asked_for_again():
    setting = "FI_PSM3_UUID=00FF007F-0000-0000-0000-00FF00FF00FF"
    assert setting in explain(EXAMPLE).findings[0].next_checks[0]
    assert setting not in explain(EXAMPLE, works_with=[setting]).findings[0].next_checks[0]
