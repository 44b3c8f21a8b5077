"""Write a watcher's rows as they come, so that SIGKILL loses nothing that was seen."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections import deque

from .. import frames
from ..system import Json

_SAMPLES_IN_A_SUMMARY = 40


class Journal:
    """When the folder cannot be written, a summary goes over a rank's standard error."""

    def __init__(self, folder: str, node: str) -> None:
        self.name = re.sub(r"[^\w.-]", "_", node) + f"-{os.getpid()}"
        self._lock = threading.Lock()
        self._stream: int | None = None
        self._file: int | None = None
        self._opening: list[Json] = []
        self._samples: deque[Json] = deque(maxlen=_SAMPLES_IN_A_SUMMARY)
        self._path = f"{folder}/watch/{self.name}.jsonl"
        self._is_tried = False
        # A watcher that came later must keep out of the job's output.
        self.speaks_for_itself = False

    @property
    def lacks_outlet(self) -> bool:
        return self._is_tried and self._file is None and self._stream is None

    def borrow_stream(self, pid: int) -> None:
        """Only when needed: some launchers wait for everyone who holds it."""
        with contextlib.suppress(OSError):
            flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
            stream = os.open(f"/proc/{'self' if self.speaks_for_itself else pid}/fd/2", flags)
            if os.path.samestat(os.fstat(stream), os.stat(os.devnull)):
                os.close(stream)  # The shim is still silencing itself; ask again later.
            else:
                os.set_blocking(stream, True)
                self._stream = stream

    def write(self, row: Json) -> None:
        with self._lock:
            if not self._is_tried:
                with contextlib.suppress(OSError):
                    self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
                self._is_tried = True
            if not self._append(row):
                (self._samples if row["type"] == "sample" else self._opening).append(row)

    def flush_summary(self) -> None:
        with self._lock:
            if self._stream is not None and self._opening:
                rows = [*self._opening, *self._samples]
                frames.send({"watcher": self.name, "rows": rows}, (self._stream,))
                self._opening = []
                self._samples.clear()

    def _append(self, row: Json) -> bool:
        if self._file is None:
            return False
        line = frames.to_bytes(row) + b"\n"
        with contextlib.suppress(OSError):
            if os.write(self._file, line) == len(line):
                return True
        self._file = None
        return False
