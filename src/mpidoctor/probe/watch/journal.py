"""Write a watcher's rows as they come, so that SIGKILL loses nothing that was seen."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections import deque

from ..records.encoding import to_json
from ..records.watch import AnyRow, Sample, Summary

_SAMPLES_IN_A_SUMMARY = 40


class Journal:
    """When the folder cannot be written, a summary goes over a rank's standard error."""

    def __init__(self, folder: str, node: str) -> None:
        self.name = re.sub(r"[^\w.-]", "_", node) + f"-{os.getpid()}"
        self.folder = folder
        self._lock = threading.Lock()
        self._stream: int | None = None
        self._file: int | None = None
        self._other_rows: list[AnyRow] = []
        self._samples: deque[Sample] = deque(maxlen=_SAMPLES_IN_A_SUMMARY)
        self._path = f"{folder}/watch/{self.name}.jsonl"
        self._is_tried = False
        # A watcher that came later must keep out of the job's output.
        self.uses_own_stderr = False

    @property
    def lacks_outlet(self) -> bool:
        return self._is_tried and self._file is None and self._stream is None

    def borrow_stream(self, pid: int) -> None:
        """Only when needed: some launchers wait for everyone who holds it."""
        with contextlib.suppress(OSError):
            flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
            stream = os.open(f"/proc/{'self' if self.uses_own_stderr else pid}/fd/2", flags)
            if os.path.samestat(os.fstat(stream), os.stat(os.devnull)):
                os.close(stream)  # The shim is still silencing itself; ask again later.
            else:
                os.set_blocking(stream, True)
                self._stream = stream

    def write(self, row: AnyRow) -> None:
        with self._lock:
            if not self._is_tried:
                with contextlib.suppress(OSError):
                    self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
                self._is_tried = True
            if self._append(row):
                return
            if isinstance(row, Sample):
                self._samples.append(row)
            else:
                self._other_rows.append(row)

    def flush_summary(self) -> None:
        with self._lock:
            if self._stream is not None and self._other_rows:
                from .. import frames

                summary = Summary(self.name, [*self._other_rows, *self._samples])
                frames.send(summary, (self._stream,))
                self._other_rows = []
                self._samples.clear()

    def _append(self, row: AnyRow) -> bool:
        if self._file is None:
            return False
        line = to_json(row) + b"\n"
        with contextlib.suppress(OSError):
            if os.write(self._file, line) == len(line):
                return True
        self._file = None
        return False
