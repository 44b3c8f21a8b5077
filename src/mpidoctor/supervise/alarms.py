"""Notice trouble while the job still runs."""

from __future__ import annotations

import time
from pathlib import Path

from mpidoctor.diagnose.judge import growth_in, judge
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record import store
from mpidoctor.record.case import Case
from mpidoctor.record.log import LogEvidence

_REPEATS = 20
# Programs allocate as they start, so growth is believed later here than after the job.
_SETTLED_SECONDS = 6.5
_LEAST_PAUSE_SECONDS = 2.0
_SHARE_OF_A_CORE = 0.005


class Alarms:
    """Each cause is told once."""

    def __init__(self, folder: Path, knowledge: Knowledge) -> None:
        self._folder, self._knowledge = folder, knowledge
        self._told: set[str] = set()
        self._counts: dict[int, int] = {}
        self._judged: set[int] = set()
        self._growth_due = time.monotonic() + _SETTLED_SECONDS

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

    def growth(self) -> list[str]:
        if time.monotonic() < self._growth_due:
            return []
        cpu = time.thread_time()
        found = growth_in(store.load_record(self._folder), self._knowledge)
        pause = max(_LEAST_PAUSE_SECONDS, (time.thread_time() - cpu) / _SHARE_OF_A_CORE)
        self._growth_due = time.monotonic() + pause
        return [each.summary for each in found if self._is_new(each.cause)]

    def _is_new(self, cause: str) -> bool:
        is_new = cause not in self._told
        self._told.add(cause)
        return is_new
