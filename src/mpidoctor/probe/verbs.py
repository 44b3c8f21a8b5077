"""Try each device through the node's own libibverbs, in children that may hang or crash."""

from __future__ import annotations

import contextlib
import mmap
import os
import resource
import select
import signal
import time
from dataclasses import replace
from typing import NoReturn

from .records.decoding import from_json
from .records.rdma import VerbsTrial
from .system import errno_name
from .verbs_trial import BUFFER_BYTES, UNFINISHED, Trial

LIBRARY = "libibverbs.so.1"
TIMEOUT_SECONDS = 10.0


def try_devices(
    ports: dict[str, int], library: str = LIBRARY, timeout_seconds: float = TIMEOUT_SECONDS
) -> dict[str, VerbsTrial]:
    """A trial for each named device, on the given port. They run in parallel."""
    try:
        buffer = mmap.mmap(-1, BUFFER_BYTES)
    except OSError as error:
        return {device: _not_started(error) for device in ports}
    deadline = time.monotonic() + timeout_seconds
    trials, children = {}, {}
    with buffer:
        for device, port in ports.items():
            try:
                children[device] = _start(library, device, port, buffer)
            except OSError as error:
                trials[device] = _not_started(error)
    outputs, hung = _read_all([pipe for _, pipe in children.values()], deadline)
    for device, (pid, pipe) in children.items():
        os.close(pipe)
        if pipe in hung:
            os.kill(pid, signal.SIGKILL)
        ending = reap(pid, deadline + 0.5)
        trials[device] = _last_report(outputs[pipe], "timeout" if pipe in hung else ending)
    return trials


def _not_started(error: OSError) -> VerbsTrial:
    return VerbsTrial(steps={"start": errno_name(error.errno)})


def _start(library: str, device: str, port: int, buffer: mmap.mmap) -> tuple[int, int]:
    reader, writer = os.pipe()
    try:
        pid = os.fork()
        if pid == 0:
            _be_child(Trial(writer, buffer), writer, library, device, port)
    except OSError:
        os.close(reader)
        raise
    finally:
        os.close(writer)
    return pid, reader


def _be_child(trial: Trial, pipe: int, library: str, device: str, port: int) -> NoReturn:
    try:
        isolate(pipe)
        trial.run(library, device, port)
    finally:
        # The kernel frees every verbs object.
        os._exit(0)


def isolate(pipe: int) -> None:
    """Leave a child no core file, and no descriptor but this one."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The library prints warnings, and a launcher waits for whoever holds its descriptors.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor != pipe:
            with contextlib.suppress(OSError):
                os.dup2(null, descriptor)


def _read_all(pipes: list[int], deadline: float) -> tuple[dict[int, bytes], set[int]]:
    """What came through each pipe, and the pipes that were still open at the deadline."""
    outputs, still_open = dict.fromkeys(pipes, b""), set(pipes)
    poller = select.poll()
    for pipe in pipes:
        poller.register(pipe, select.POLLIN)
    while still_open and (ready := poller.poll(max(0.0, deadline - time.monotonic()) * 1000)):
        for pipe, _ in ready:
            chunk = os.read(pipe, 1 << 16)
            outputs[pipe] += chunk
            if not chunk:
                poller.unregister(pipe)
                still_open.remove(pipe)
    return outputs, still_open


def _last_report(output: bytes, ending: str) -> VerbsTrial:
    """The child's last whole report, with `ending` as the outcome of an unfinished step."""
    reports = output.split(b"\n")[:-1]
    if not reports:
        return VerbsTrial(steps={"start": ending})
    trial, _ = from_json(reports[-1], VerbsTrial)
    steps = {step: ending if each == UNFINISHED else each for step, each in trial.steps.items()}
    return replace(trial, steps=steps)


def reap(pid: int, deadline: float) -> str:
    """A child that is stuck inside a driver outlives SIGKILL, so this wait has an end too."""
    with contextlib.suppress(ChildProcessError, ValueError):
        while True:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended and os.WIFSIGNALED(status):
                return signal.Signals(os.WTERMSIG(status)).name
            if ended or time.monotonic() > deadline:
                break
            time.sleep(0.002)
    return "died"
