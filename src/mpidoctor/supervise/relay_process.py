"""The relay's own process: a fork of ours that only copies, and outlives us."""

from __future__ import annotations

import contextlib
import gc
import os
import resource
import select
import stat
import threading
from typing import NoReturn

from mpidoctor.supervise.backlog import FRAMES, MOST_BYTES, Backlog, write_piece
from mpidoctor.supervise.frame_filter import FrameFilter

_CHUNK_BYTES = 1 << 16
_STACK_BYTES = 256 << 10
_QUIET_MILLISECONDS = 100
# After the job's end: enough for the largest pipe, and a bound on a daemon that keeps printing.
_LAST_READS = 64


def serve(streams: list[tuple[int, int | None]], channel: int, ending: int) -> NoReturn:
    """Copy each source to its target and the channel. The channel's first byte says "ready".

    The other end of `ending` closes when the job has ended or mpidoctor has gone.
    """
    try:
        gc.disable()  # It would copy the parent's pages, and close files by numbers now reused.
        _close_all_but({channel, ending}.union(*streams))
        # So that `killall mpidoctor` spares it.
        with contextlib.suppress(OSError), open("/proc/self/comm", "w") as name:
            name.write("job-output")
        address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
        backlog = Backlog(min(MOST_BYTES, address_space // 16) if address_space > 0 else MOST_BYTES)
        unfinished = set(range(len(streams)))
        threading.stack_size(_STACK_BYTES)
        threads = [
            threading.Thread(target=_Copier(number, *ends, backlog, unfinished).run, args=[ending])
            for number, ends in enumerate(streams)
        ]
        for thread in threads:
            thread.start()
        _send(backlog, channel)
        for thread in threads:
            thread.join()
    finally:
        os._exit(0)


def _close_all_but(kept: set[int | None]) -> None:
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
        with contextlib.suppress(OSError):
            os.close(descriptor)


def _send(backlog: Backlog, descriptor: int) -> None:
    with contextlib.suppress(OSError, MemoryError), open(descriptor, "wb") as channel:
        os.write(descriptor, b"+")
        while piece := backlog.take():
            write_piece(channel, piece)
    backlog.close()
    while backlog.take():  # Frees the memory when nobody reads any more.
        pass


class _Copier:
    """Copies one stream, in a thread so that a slow reader stalls no other."""

    def __init__(
        self, number: int, source: int, target: int | None, backlog: Backlog, unfinished: set[int]
    ) -> None:
        self._number, self._source, self._target = number, source, target
        self._backlog, self._unfinished = backlog, unfinished
        self._filter = FrameFilter()
        self._poll = select.poll()
        self._poll.register(source, select.POLLIN)
        if target is not None and stat.S_ISFIFO(os.fstat(target).st_mode):
            self._poll.register(target, 0)  # Wakes us when its reader goes.

    def run(self, ending: int) -> None:
        try:
            with contextlib.suppress(EOFError, BrokenPipeError):
                self._copy(ending)
            with contextlib.suppress(BrokenPipeError):
                self._pass_on(self._filter.release())
        finally:
            # If our reader has gone, this gives the job the SIGPIPE that it would have had.
            os.close(self._source)
            self._finish_copy()
            if self._target is not None:
                os.close(self._target)

    def _copy(self, ending: int) -> NoReturn:
        self._poll.register(ending, select.POLLIN)
        while ending not in self._step(None):
            pass
        self._poll.unregister(ending)
        for _ in range(_LAST_READS):
            if not self._step(_QUIET_MILLISECONDS):
                break
        self._finish_copy()
        while True:
            self._step(None)

    def _step(self, milliseconds: int | None) -> list[int]:
        """Return the descriptors that were ready, after passing on what the source had."""
        if self._filter.is_in_doubt:
            milliseconds = _QUIET_MILLISECONDS
        ready = [descriptor for descriptor, _ in self._poll.poll(milliseconds)]
        if self._source in ready:
            if not (chunk := os.read(self._source, _CHUNK_BYTES)):
                raise EOFError
            text, frames = self._filter.split(chunk)
            for frame in frames:
                self._backlog.add(FRAMES, frame)
            self._pass_on(text)
        elif self._target in ready:
            raise BrokenPipeError
        elif not ready and self._filter.is_in_doubt:
            self._pass_on(self._filter.release())
        return ready

    def _pass_on(self, text: bytes) -> None:
        self._backlog.add(self._number, text)
        view = memoryview(text)
        while view and self._target is not None:
            try:
                view = view[os.write(self._target, view) :]
            except BlockingIOError:
                select.select([], [self._target], [])
            except BrokenPipeError:
                raise
            except OSError:  # A full disk loses output, as it would without us.
                break

    def _finish_copy(self) -> None:
        self._unfinished.discard(self._number)
        if not self._unfinished:
            self._backlog.close()
