"""Start a command, read its output as it comes, and end it with all that it started."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping

from mpidoctor.errors import InputError
from mpidoctor.probe.frames import MARK
from mpidoctor.probe.watch.family import stat_fields

TIMED_OUT = 124
_MARK = MARK.encode()
_GRACE_SECONDS = 5
_LONGEST_LINE = 1 << 20


class Captured:
    """A command whose output is ours to read. Leaving the `with` block ends it."""

    def __init__(self, command: list[str], environment: Mapping[str, str] | None = None) -> None:
        self.timed_out = False
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
            )
        except OSError as error:
            raise InputError(f"cannot start {command[0]}: {error.strerror}") from None

    def __enter__(self) -> Captured:
        return self

    def __exit__(self, *_: object) -> None:
        end_tree(self.process)
        self.process.__exit__(None, None, None)

    def lines(self, timeout: float, with_pauses: bool = False) -> Iterator[bytes]:
        """Yield the lines of both streams, until the command ends or the time is up.

        `with_pauses` adds an empty line a few times a second while it is silent.
        """
        deadline = time.monotonic() + timeout
        with selectors.DefaultSelector() as selector:
            for stream in filter(None, (self.process.stdout, self.process.stderr)):
                selector.register(stream, selectors.EVENT_READ, bytearray())
            while selector.get_map():
                if time.monotonic() > deadline and not self.timed_out:
                    # Launchers flush what they hold when they are told to end.
                    self.timed_out = True
                    end_tree(self.process)
                has_ended = self.process.poll() is not None
                ready = selector.select(0.2)
                if (has_ended and not ready) or time.monotonic() > deadline + 3 * _GRACE_SECONDS:
                    break
                if with_pauses and not ready:
                    yield b""
                for key, _ in ready:
                    chunk = os.read(key.fd, 1 << 16)
                    key.data.extend(chunk)
                    is_whole = not chunk or len(key.data) > _LONGEST_LINE
                    end = len(key.data) if is_whole else key.data.rfind(b"\n") + 1
                    lines = bytes(key.data[:end]).splitlines()
                    # What a launcher says of our own kill is no evidence about the job.
                    yield from (line for line in lines if not self.timed_out or _MARK in line)
                    del key.data[:end]
                    if not chunk:
                        selector.unregister(key.fileobj)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_GRACE_SECONDS)


def exit_status(process: subprocess.Popen[bytes], timed_out: bool) -> int:
    """Return the status that a shell would give."""
    if timed_out:
        return TIMED_OUT
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def end_tree(process: subprocess.Popen[bytes], grace_seconds: float = _GRACE_SECONDS) -> None:
    """Let the launcher end its job, then kill what is left of our own descendants."""
    if process.poll() is not None:
        return
    descendants = _descendants(process.pid)
    process.terminate()
    if is_stopped(process):
        process.send_signal(signal.SIGCONT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(grace_seconds)
    if process.poll() is None:
        descendants.update(_descendants(process.pid))
        process.kill()
    for pid, started in descendants.items():
        # The start time tells our process from a later one with the same id.
        if _parent_and_start(pid)[1] == started:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
    process.wait()


def is_stopped(process: subprocess.Popen[bytes]) -> bool:
    """Return whether a signal has stopped it, as a shell would see. A tracer's stop is not that."""
    try:
        return bool(os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
    except ChildProcessError:
        return False


def has_stopped_descendant(process: subprocess.Popen[bytes]) -> bool:
    return any(stat_fields(pid)[:1] in ([b"T"], [b"t"]) for pid in _descendants(process.pid))


def _descendants(root: int) -> dict[int, str]:
    """Return the start time of each descendant, by its process id."""
    children: dict[int, list[tuple[int, str]]] = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        parent, started = _parent_and_start(pid)
        children.setdefault(parent, []).append((pid, started))
    found, pending = {}, [root]
    while pending:
        for pid, started in children.pop(pending.pop(), []):
            found[pid] = started
            pending.append(pid)
    return found


def _parent_and_start(pid: int) -> tuple[int, str]:
    fields = stat_fields(pid)
    return (int(fields[1]), fields[19].decode()) if len(fields) > 19 else (0, "")
