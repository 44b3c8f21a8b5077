"""Run a command that can ask the user nothing, and end it with its process group."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

_POLL_SECONDS = 0.02
_KEPT_BYTES = 1 << 20


class Done(NamedTuple):
    # None if it was ended.
    status: int | None
    output: str


def run_detached(
    command: list[str],
    environment: Mapping[str, str],
    seconds: float,
    is_enough: Callable[[], bool] = lambda: False,
    pass_fds: tuple[int, ...] = (),
) -> Done:
    # In a session of its own it has no terminal, and ssh would then turn to a window.
    silenced = {k: v for k, v in environment.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY")}
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**silenced, "SSH_ASKPASS_REQUIRE": "never"},
            start_new_session=True,
            pass_fds=pass_fds,
        )
        try:
            while process.poll() is None and time.monotonic() < deadline and not is_enough():
                time.sleep(_POLL_SECONDS)
        finally:
            if (status := process.poll()) is None:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        return Done(status, output.read(_KEPT_BYTES).decode(errors="replace"))


@contextlib.contextmanager
def awaiting_heirs(seconds: float) -> Iterator[int]:
    """Yield a descriptor to pass on. Leaving the block waits for all that inherited it to end.

    That includes orphans in sessions of their own, which neither waitpid nor killpg reaches.
    """
    ours, theirs = os.pipe()
    try:
        try:
            yield theirs
        finally:
            os.close(theirs)
        with selectors.DefaultSelector() as selector:
            selector.register(ours, selectors.EVENT_READ)
            selector.select(seconds)
    finally:
        os.close(ours)
