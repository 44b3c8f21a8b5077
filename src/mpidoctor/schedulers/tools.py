"""Run a scheduler's command-line tools."""

from __future__ import annotations

import subprocess


def tool_output(command: list[str], timeout: float = 20) -> str | None:
    """Return the output of a short query, or None if it cannot be had."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.decode(errors="replace") if done.returncode == 0 else None
