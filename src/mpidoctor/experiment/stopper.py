"""End a trial as soon as it has shown what it will."""

from __future__ import annotations

import time
from pathlib import Path

from mpidoctor.diagnose.judge import growth_in, waits_in
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record import store
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Finding
from mpidoctor.record.log import LogEvidence
from mpidoctor.record.record import Record
from mpidoctor.supervise.alarms import Alarms

REPEATING, GROWING, LEVEL, STILL = "repeating", "growing", "level", "still"
_REPEAT_SECONDS = 5.0
_LOOK_SECONDS = 1.0
# What holds a rank is outside the job, and may let it go.
_HELD_SECONDS = 60.0


class Stopper:
    def __init__(self, folder: Path, knowledge: Knowledge, short_seconds: float | None) -> None:
        self.reason: str | None = None
        self._folder, self._short_seconds = folder, short_seconds
        self._knowledge = knowledge
        self._alarms = Alarms(folder, knowledge)
        self._started = self._next_look = time.monotonic()
        # Since when an error repeats, and when there were how many messages.
        self._repeating: tuple[float, float, int] | None = None
        self._growing_since: dict[str, float] = {}

    def __call__(self, log: LogEvidence) -> bool:
        now = time.monotonic()
        self.reason = self.reason or self._repeats(log, now)
        if self.reason is None and now >= self._next_look:
            cpu = time.thread_time()
            self.reason = self._by_the_record(log, now)
            self._next_look = now + max(_LOOK_SECONDS, 20 * (time.thread_time() - cpu))
        return self.reason is not None

    def _repeats(self, log: LogEvidence, now: float) -> str | None:
        count = sum(hit.count for hit in log.hits)
        if self._repeating is None:
            self._repeating = (now, now, count) if self._alarms.repeated_error(log) else None
            return None
        since, counted_at, before = self._repeating
        if now - counted_at < _LOOK_SECONDS:
            return None
        self._repeating = (since if count > before else now, now, count)
        return REPEATING if count > before and now - since >= _REPEAT_SECONDS else None

    def _by_the_record(self, log: LogEvidence, now: float) -> str | None:
        record = store.load_record(self._folder)
        waits = waits_in(Case(records=[record], log=log), self._knowledge)
        if any(map(_is_hopeless, waits)):
            return STILL
        return self._grows(record, now)

    def _grows(self, record: Record, now: float) -> str | None:
        causes = self._knowledge.causes
        findings = growth_in(record, self._knowledge)
        growing = {each.cause for each in findings if causes[each.cause].settles_seconds}
        self._growing_since = {cause: self._growing_since.get(cause, now) for cause in growing}
        if any(
            now - since >= causes[c].settles_seconds for c, since in self._growing_since.items()
        ):
            return GROWING
        is_long_enough = self._short_seconds and now - self._started >= self._short_seconds
        return LEVEL if is_long_enough and not growing else None


def _is_hopeless(wait: Finding) -> bool:
    is_brief = wait.cause == "stuck-rank" and wait.values["still_seconds"] < _HELD_SECONDS
    return wait.confidence != "possible" and not is_brief
