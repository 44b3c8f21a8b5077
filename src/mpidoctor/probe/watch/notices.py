"""What the host and the watchers tell each other about looks, as small files in the record.

A deadline is written ahead of its time, so that no watcher has to poll a shared file system.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator

from ..system import read_bytes

FOLDER = ".notices"
# In place of a job's id, for the time limit that the host has learnt.
ALLOCATION = "allocation"
_TIMEOUT, _LIMIT, _LOOKED, _LOOKING = "timeout", "limit-", "looked", "looking-"
_LEAD_SHARE, _LEAST_LEAD_SECONDS, _MOST_LEAD_SECONDS = 0.1, 1.5, 10.0
_GRACE_SECONDS = 5.0


def lead_seconds(timeout: float) -> float:
    """How long before a timeout the last look begins."""
    return min(max(_LEAD_SHARE * timeout, _LEAST_LEAD_SECONDS), _MOST_LEAD_SECONDS)


class Notices:
    """Times are since the epoch. A folder that cannot be written costs only the notices."""

    def __init__(self, record: str | os.PathLike[str]) -> None:
        self._folder = os.path.join(record, FOLDER)

    def post_timeout(self, seconds: float) -> None:
        self._post(_TIMEOUT, time.time() + seconds - lead_seconds(seconds))

    def look_before_timeout(self) -> float | None:
        return self._read(_TIMEOUT)

    def post_time_limit(self, job: str, end: float) -> None:
        self._post(_LIMIT + job, end)

    def time_limit(self, job: str) -> float | None:
        return self._read(_LIMIT + job)

    def post_look(self) -> None:
        self._post(_LOOKED, time.time())

    def latest_look(self) -> float | None:
        return self._read(_LOOKED)

    @contextlib.contextmanager
    def looking(self, watcher: str) -> Iterator[None]:
        self._post(_LOOKING + watcher, time.time())
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                os.remove(f"{self._folder}/{_LOOKING}{watcher}")

    def wait_for_looks(self) -> None:
        """Give a slow node a little longer to finish its last look."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline and any(x.startswith(_LOOKING) for x in self._names()):
            time.sleep(0.05)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            for name in self._names():
                os.remove(f"{self._folder}/{name}")
            os.rmdir(self._folder)

    def _names(self) -> list[str]:
        try:
            return os.listdir(self._folder)
        except OSError:
            return []

    def _post(self, name: str, when: float) -> None:
        with contextlib.suppress(OSError):
            os.mkdir(self._folder, 0o700)
        with contextlib.suppress(OSError), open(f"{self._folder}/{name}", "wb") as file:
            file.write(b"%.3f\n" % when)

    def _read(self, name: str) -> float | None:
        text = read_bytes(f"{self._folder}/{name}")
        return float(text) if text.endswith(b"\n") else None
