"""Remember each job's summary, so that a second run reads only what changed."""

from __future__ import annotations

import contextlib
import hashlib
import os
from typing import Optional

import msgspec

from mpidoctor.cachedir import read_cached, write_cached
from mpidoctor.jobs.summary import JobInput, JobSummary
from mpidoctor.knowledge.loader import knowledge_stamp

_Entries = dict[bytes, tuple[bytes, Optional[JobSummary]]]


class SummaryCache:
    """The summaries of one place, such as a folder. Another release or knowledge voids them."""

    def __init__(self, place: str) -> None:
        self._name, self._stamp = f"jobs-{_digest(place).hex()}", _digest(knowledge_stamp())
        self._entries: _Entries = {}
        self._used: set[bytes] = set()
        self._has_changed = False
        with contextlib.suppress(msgspec.MsgspecError, UnicodeDecodeError):
            content = read_cached(self._name) or b""
            stamp, entries = msgspec.msgpack.decode(content, type=tuple[bytes, _Entries])
            self._entries = entries if stamp == self._stamp else {}

    def find(self, job: JobInput) -> tuple[bool, JobSummary | None]:
        """Return whether the job is known as it is now, and its summary if it is a job."""
        key = _digest(job.key)
        self._used.add(key)
        stamp, summary = self._entries.get(key, (b"", None))
        return stamp == _digest(repr(job)), summary

    def keep(self, job: JobInput, summary: JobSummary | None) -> None:
        self._entries[_digest(job.key)] = _digest(repr(job)), summary
        self._has_changed = True

    def save(self) -> None:
        """Those that this run did not ask for stay while their files do."""
        if self._has_changed:
            kept = {
                key: (stamp, summary)
                for key, (stamp, summary) in self._entries.items()
                if key in self._used or (summary and any(map(os.path.exists, summary.paths)))
            }
            with contextlib.suppress(UnicodeEncodeError):
                write_cached(self._name, msgspec.msgpack.encode((self._stamp, kept)))


def _digest(text: str) -> bytes:
    return hashlib.blake2b(os.fsencode(text), digest_size=12).digest()
