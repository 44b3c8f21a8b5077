"""Notice trouble while the job still runs."""

from __future__ import annotations

import time
from pathlib import Path

from mpidoctor.diagnose.judge import growth_in, judge, waits_in
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.probe.watch.notices import Notices
from mpidoctor.record import store
from mpidoctor.record.case import Case
from mpidoctor.record.log import LogEvidence

_REPEATS = 20
# Programs allocate as they start, so growth is believed later here than after the job.
_SETTLED_SECONDS = 6.5
_LEAST_PAUSE_SECONDS = 2.0
_LOOK_SECONDS = 1.0
# Nodes notice a standstill a little apart, and the first alone gives a doubtful answer.
_OTHER_NODES_SECONDS = 15.0
_SHARE_OF_A_CORE, _SHARE_AFTER_A_LOOK = 0.005, 0.2


class Alarms:
    """Each cause is told once."""

    def __init__(self, folder: Path, knowledge: Knowledge) -> None:
        self._folder, self._knowledge = folder, knowledge
        self._told: set[str] = set()
        self._counts: dict[int, int] = {}
        self._judged: set[int] = set()
        self._read_at = self._asked_at = time.monotonic()
        self._record_due = self._read_at + _SETTLED_SECONDS
        self._cost = 0.0
        self._looked_at: float | None = None

    def repeated_error(self, log: LogEvidence) -> str | None:
        """UCX and Open MPI can retry for ever instead of failing."""
        repeating = []
        for index, hit in enumerate(log.hits):
            before, self._counts[index] = self._counts.get(index, 0), hit.count
            if _REPEATS <= before < hit.count and index not in self._judged:
                self._judged.add(index)
                repeating.append(hit.text)
        # Judged once for all, since a flood can repeat thousands of messages.
        findings = judge(Case(log=log), self._knowledge).findings if repeating else []
        for first in findings[:1]:
            is_repeated = any(evidence.text in repeating for evidence in first.evidence)
            if is_repeated and self._is_new(first.cause):
                return (
                    f"the job keeps repeating an error, and may hang ({first.confidence}: "
                    f"{first.cause}). {first.summary}"
                )
        return None

    def in_record(self, log: LogEvidence) -> list[str]:
        """Growth, and a standstill."""
        if time.monotonic() < self._record_due and not self._has_new_look():
            return []
        cpu, record = time.thread_time(), store.load_record(self._folder)
        growth = growth_in(record, self._knowledge)
        waits = waits_in(Case(records=[record], log=log), self._knowledge)[:1]
        self._cost = time.thread_time() - cpu
        pause = max(_LEAST_PAUSE_SECONDS, self._cost / _SHARE_OF_A_CORE)
        self._read_at = time.monotonic()
        self._record_due = self._read_at + pause
        # The verdict on a job that is being ended follows at once.
        if any(watch.inspection and watch.inspection.is_last for watch in record.watches):
            waits = []
        if not all(watch.inspection for watch in record.watches) and self._is_look_recent():
            waits = [each for each in waits if each.confidence != "possible"]
        return [each.summary for each in growth if self._is_new(each.cause)] + [
            f"the job stands still, and is left running ({x.confidence}: {x.cause}). {x.summary}"
            for x in waits
            if self._is_new(f"{x.confidence} {x.cause}")
        ]

    def _is_look_recent(self) -> bool:
        return time.time() - (Notices(self._folder).latest_look() or 0) < _OTHER_NODES_SECONDS

    def _has_new_look(self) -> bool:
        """One file tells, so that a standstill need not wait until all of them are due again."""
        pause = max(_LOOK_SECONDS, self._cost / _SHARE_AFTER_A_LOOK)
        if time.monotonic() - max(self._read_at, self._asked_at) < pause:
            return False
        before, self._asked_at = self._looked_at, time.monotonic()
        self._looked_at = Notices(self._folder).latest_look()
        return self._looked_at != before

    def _is_new(self, cause: str) -> bool:
        is_new = cause not in self._told
        self._told.add(cause)
        return is_new
