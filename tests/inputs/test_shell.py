import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpidoctor.record import shell
from mpidoctor.render.terminal import printable

# An interactive bash expands history, and reads its input as if it were pasted.
SHELLS = {
    "sh": ["sh"],
    "bash": ["bash"],
    "prompt": ["bash", "--norc", "--noediting", "+m", "-i"],
}
ODD_WORDS = [
    *(f"a{chr(code)}1" for code in range(1, 0xA1)),
    *("", "two  spaces", "it's", '"', "a!b", "!!", "$HOME `id` $(id)", "~", "*", "a\\n"),
    *("\n", "a\n\n", "\na", "-\t%s\\c!x'\")", "\x1b[31m\n", "caf\udce9", "é\u202e\n#", "`\t`"),
]


def words_from(line, name):
    done = subprocess.run(
        SHELLS[name],
        input=f"printf '%s\\0' {line}\n".encode(),
        capture_output=True,
        env={**os.environ, "HISTFILE": os.devnull},
        start_new_session=True,
    )
    return [os.fsdecode(word) for word in done.stdout.split(b"\0")[:-1]]


@pytest.mark.parametrize("name", SHELLS)
def test_a_shell_reads_back_each_word(name):
    line = shell.join(ODD_WORDS)
    assert printable(line) == line
    assert words_from(line, name) == ODD_WORDS


@given(st.lists(st.binary().map(lambda word: word.replace(b"\0", b"\n")), min_size=1))
def test_any_bytes_are_read_back(raw):
    words = list(map(os.fsdecode, raw))
    assert words_from(shell.join(words), "sh") == words_from(shell.join(words), "bash") == words
