import pytest

from mpidoctor.probe.tools import run_tool


@pytest.mark.parametrize(
    ("script", "text", "problem"),
    [
        ("echo a; echo b >&2", "a\nb\n", None),
        ("echo a; exit 3", "a\n", "exit status 3"),
        ("echo a; exec sleep 100", "a\n", "no answer in 1 s"),
        ("trap '' PIPE; while :; do echo abc; done", "abc\n" * 255 + "abc", "cut after 1 KiB"),
    ],
    ids=["well", "fails", "hangs", "floods"],
)
def test_what_a_tool_printed_is_kept_however_it_ends(script, text, problem):
    assert run_tool(["/bin/sh", "-c", script], {"PATH": "/bin"}, True, 1, 1024) == (text, problem)
