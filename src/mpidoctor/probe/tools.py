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

_Question = TypeVar("_Question")
_Answer = TypeVar("_Answer")


class Output(NamedTuple):
    text: str
    # None when it ended well.
    problem: str | None


def run_tool(
    command: list[str],
    environment: Mapping[str, str],
    with_errors: bool,
    timeout_seconds: float,
    most_bytes: int = 8 << 20,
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
        output = _read_until(pipe.fileno(), deadline, most_bytes)
    if len(output) > most_bytes:
        output, problem = (
            output[:most_bytes].rpartition(b"\n")[0],
            f"cut after {most_bytes >> 10} KiB",
        )
    else:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = child.wait(max(0.1, deadline - time.monotonic()))
            return Output(
                output.decode(errors="replace"), f"exit status {status}" if status else None
            )
        problem = f"no answer in {timeout_seconds:g} s"
    child.kill()
    # A child that is stuck in a driver or a file system does not die.
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(1)
    return Output(output.decode(errors="replace"), problem)


def _read_until(pipe: int, deadline: float, most_bytes: int) -> bytes:
    output, poller = bytearray(), select.poll()
    poller.register(pipe, select.POLLIN)
    while len(output) <= most_bytes and (left := deadline - time.monotonic()) > 0:
        if not poller.poll(left * 1000) or not (chunk := os.read(pipe, 1 << 16)):
            break
        output += chunk
    return bytes(output)


def in_parallel(
    ask: Callable[[_Question], _Answer], questions: Sequence[_Question]
) -> list[_Answer]:
    try:
        with ThreadPoolExecutor(len(questions) or 1) as pool:
            return list(pool.map(ask, questions))
    except RuntimeError:
        # The very limits that are being looked for can leave no room for a thread.
        return [ask(question) for question in questions]
