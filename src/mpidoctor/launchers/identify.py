"""Tell launchers apart by asking them, without running a user's program by accident."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import Launcher
from mpidoctor.launchers.options import MARK_ADVICE, read_options

ANSWER_SECONDS = 20.0
ANSWER_BYTES = 1 << 16
LARGEST_LAUNCHER_BYTES = 16 << 20
# We cannot read their options, but must not take them for plain programs.
OTHER_LAUNCHERS = ("charmrun", "ibrun", "jsrun", "lrun", "prun")
ALL_ARGUMENTS = ("$@", "${@}", "$*", "${1+$@}")


class Identity(NamedTuple):
    launcher: Launcher
    product: str
    version: str


def has_launcher_name(word: str, launchers: list[Launcher]) -> bool:
    """Return whether a word names a launcher, also with a suffix as in mpirun.openmpi."""
    name = os.path.basename(word)
    if name.endswith((".sh", ".py", ".log", ".out", ".txt")):
        return False
    stem = re.split(r"[.-]", name)[0]
    return name in OTHER_LAUNCHERS or any({name, stem} & set(entry.names) for entry in launchers)


def may_be_launcher(path: str, arguments: list[str], launchers: list[Launcher]) -> bool:
    """Return whether it is safe to run the command to ask for its version."""
    return (
        has_launcher_name(path, launchers)
        or has_launcher_name(os.path.realpath(path), launchers)
        or _content_shows_launcher(path, launchers)
        or any(_has_telltale_option(arguments, launcher) for launcher in launchers)
    )


def _has_telltale_option(arguments: list[str], launcher: Launcher) -> bool:
    """Return whether a telltale is spelled out: many programs take -n, which is short for -np."""
    try:
        options, _ = read_options(arguments, launcher)
    except InputError:
        return False
    spellings = (word.lstrip("-").partition("=")[0] for o in options for word in o.words[:1])
    return any(spelling in launcher.options.telltale for spelling in spellings)


def _content_shows_launcher(path: str, launchers: list[Launcher]) -> bool:
    try:
        if os.path.getsize(path) > LARGEST_LAUNCHER_BYTES:
            return False
        with open(path, "rb") as file:
            content = file.read()
    except OSError:
        return False
    if content.startswith(b"\x7fELF"):
        return any(text.encode() in content for entry in launchers for text in entry.contents)
    lines = content.decode(errors="replace").replace("\\\n", " ").splitlines()
    return any(_hands_over_arguments(line, launchers) for line in lines if "$" in line)


def _hands_over_arguments(line: str, launchers: list[Launcher]) -> bool:
    """Return true for a wrapper's `mpirun "$@"`, and false for a script's `mpirun ./app "$@"`."""
    try:
        words = shlex.split(line, comments=True)
    except ValueError:
        return False
    for place, word in enumerate(words):
        if has_launcher_name(word, launchers):
            for launcher in launchers:
                with contextlib.suppress(InputError):
                    _, rest = read_options(words[place + 1 :], launcher)
                    if rest and rest[0].rstrip(";") in ALL_ARGUMENTS:
                        return True
    return False


def identify(
    path: str,
    environment: dict[str, str],
    launchers: list[Launcher],
    timeout_seconds: float = ANSWER_SECONDS,
) -> Identity:
    """Return which launcher this is, by its version text. Raise InputError if none fits."""
    answers: dict[tuple[str, ...], str] = {}

    def answer_to(*question: str) -> str:
        if question not in answers:
            answers[question] = _output_of([path, *question], environment, timeout_seconds)
        return answers[question]

    for launcher in launchers:
        # To another launcher, a question such as -v may mean something else.
        if launcher.ask_if and launcher.ask_if not in answer_to("--version"):
            continue
        for product, pattern in launcher.answers.items():
            if match := re.search(pattern, answer_to(*launcher.ask)):
                return Identity(launcher, product, match["version"] or "")
    lines = (line.strip() for answer in answers.values() for line in answer.splitlines())
    said = next((repr(line[:200]) for line in lines if re.search(r"\w", line)), "nothing")
    raise InputError(
        f"cannot tell which launcher {path} is (asked for its version, it said {said}); "
        f"{MARK_ADVICE}"
    )


def _output_of(command: list[str], environment: dict[str, str], timeout_seconds: float) -> str:
    # A file, since a pipe would make us wait for whatever a wrapper script leaves running.
    try:
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
            try:
                child.wait(timeout_seconds)
            finally:
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)
                    child.wait()
            output.seek(0)
            return output.read(ANSWER_BYTES).decode(errors="replace")
    except subprocess.TimeoutExpired:
        raise InputError(
            f"{shlex.join(command)} gave no answer in {timeout_seconds:g} s; {MARK_ADVICE}"
        ) from None
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
