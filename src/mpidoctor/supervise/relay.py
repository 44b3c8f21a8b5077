"""Hand the job's output on unchanged, and let a listener see it."""

from __future__ import annotations

import os
import re
import select
import threading
from typing import Callable

from mpidoctor.launchers.families import FAMILIES
from mpidoctor.probe.frames import FRAME_LINE, MARK

_MARK = f"{MARK}:".encode()
_LONGEST_FRAME = 2048
# A launcher's label before a frame is taken out with the frame.
_LABEL = rb"(?m:^(?:%s))" % b"|".join(
    family.output_label for family in FAMILIES.values() if family.output_label
)
_LABELLED_FRAME = re.compile(_LABEL + b"?" + FRAME_LINE.pattern)
_STARTS_OF_MARK = b"|".join(_MARK[:length] for length in range(1, len(_MARK)))
_UNFINISHED_FRAME = re.compile(
    rb"(?:%s?(?:%s[\w+/=:]*@?\r?|%s)|%s)\Z" % (_LABEL, _MARK, _STARTS_OF_MARK, _LABEL)
)


class Relay:
    """Copies one of the job's streams, in a thread so that a slow reader stalls no other."""

    def __init__(
        self,
        target: int | None,
        on_text: Callable[[bytes], None],
        on_frame: Callable[[bytes], None],
    ) -> None:
        self._source, self.job_end = os.pipe()
        self._target, self._on_text, self._on_frame = target, on_text, on_frame
        self._is_ending = False
        self._thread = threading.Thread(target=self._copy, daemon=True)

    def start(self) -> None:
        os.close(self.job_end)
        self._thread.start()

    def finish(self) -> None:
        """Take what is left, without waiting for a daemon of the job's that keeps the pipe open."""
        self._is_ending = True
        self._thread.join()

    def _copy(self) -> None:
        held, last_reads = b"", 64
        while last_reads:
            is_ending = self._is_ending
            if not select.select([self._source], [], [], 0.1)[0]:
                if is_ending:
                    break
                if held and _MARK not in held:  # The job's own after all, a prompt perhaps.
                    self._write(held)
                    held = b""
                continue
            chunk = os.read(self._source, 1 << 16)
            if is_ending:
                last_reads -= 1
            text, held = self._without_frames(held + chunk)
            if not chunk or not self._write(text):
                break
        self._write(held)
        # If our reader has gone, this gives the job the SIGPIPE that it would have had.
        os.close(self._source)

    def _without_frames(self, data: bytes) -> tuple[bytes, bytes]:
        """Return the job's own text, and the start of a frame whose end is still to come."""
        if _MARK in data:
            for frame in FRAME_LINE.finditer(data):
                self._on_frame(frame.group())
            data = _LABELLED_FRAME.sub(b"", data)
        last_line = max(data.rfind(b"\n") + 1, len(data) - _LONGEST_FRAME)
        rest = _UNFINISHED_FRAME.search(data, last_line)
        return (data[: rest.start()], rest.group()) if rest else (data, b"")

    def _write(self, text: bytes) -> bool:
        """Hand the text on, and return whether our reader is still there."""
        self._on_text(text)
        view = memoryview(text)
        while view and self._target is not None:
            try:
                view = view[os.write(self._target, view) :]
            except BlockingIOError:
                select.select([], [self._target], [])
            except BrokenPipeError:
                return False
            except OSError:  # A full disk loses output, as it would without us.
                break
        return True
