"""Run a node's own programs, which may hang in a driver or print without end."""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

_MOST_BYTES = 8 << 20
_Question = TypeVar("_Question")
_Answer = TypeVar("_Answer")


class Output(NamedTuple):
    text: str
    # None when it ended well.
    problem: str | None


def run_tool(
    command: list[str], environment: Mapping[str, str], with_errors: bool, timeout_seconds: float
) -> Output:
    deadline = time.monotonic() + timeout_seconds
    try:
        child = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if with_errors else subprocess.DEVNULL,
        )
    except OSError as error:
        return Output("", error.strerror or str(error))
    assert child.stdout
    with child.stdout as pipe:
        output = _read_until(pipe.fileno(), deadline)
    try:
        status = child.wait(max(0.1, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        child.kill()
        # A child that is stuck in a driver or a file system does not die.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(1)
        return Output(output, f"no answer in {timeout_seconds:g} s")
    return Output(output, f"exit status {status}" if status else None)


def _read_until(pipe: int, deadline: float) -> str:
    output, poller = bytearray(), select.poll()
    poller.register(pipe, select.POLLIN)
    while len(output) < _MOST_BYTES and (left := deadline - time.monotonic()) > 0:
        if not poller.poll(left * 1000) or not (chunk := os.read(pipe, 1 << 16)):
            break
        output += chunk
    return output.decode(errors="replace")


def side_by_side(
    ask: Callable[[_Question], _Answer], questions: Sequence[_Question]
) -> list[_Answer]:
    try:
        with ThreadPoolExecutor(len(questions) or 1) as pool:
            return list(pool.map(ask, questions))
    except RuntimeError:
        # The very limits that are being looked for can leave no room for a thread.
        return [ask(question) for question in questions]
