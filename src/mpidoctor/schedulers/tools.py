"""Run a scheduler's command-line tools."""

from __future__ import annotations

import subprocess


def tool_output(command: list[str], timeout: float = 20) -> str | None:
    """Return the output of a short query, or None if it cannot be had."""
    done = _run(command, timeout)
    return done.stdout.decode(errors="replace") if done and done.returncode == 0 else None


def tool_answer(command: list[str], timeout: float = 5) -> str:
    """Return what a tool says, also when it refuses the question."""
    done = _run(command, timeout)
    return done.stdout.decode(errors="replace") if done else ""


def _run(command: list[str], timeout: float) -> subprocess.CompletedProcess[bytes] | None:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
