"""Judge a watched job, node by node and as a whole."""

from __future__ import annotations

import signal
from collections.abc import Iterable, Iterator

from mpidoctor.diagnose.measurement import Measurement
from mpidoctor.diagnose.watched.exhaustion import check_exhaustion
from mpidoctor.diagnose.watched.growth import check_growth
from mpidoctor.diagnose.watched.headroom import Headroom, headrooms
from mpidoctor.diagnose.watched.lives import Life, lives_of
from mpidoctor.diagnose.watched.node_limits import check_node_limits
from mpidoctor.knowledge.values import counted, format_duration, format_size
from mpidoctor.record.record import Record
from mpidoctor.record.watch import Watch

_LAUNCHER_MARGIN = 48
_ENDED_EARLY = "The record ends before the ranks do: they still run, or the watcher was killed."
_MISMATCHES = ("library-mismatch", "pmi-mismatch")
_KILLS = (signal.SIGKILL, signal.SIGTERM)
_NEARLY_ALL = 0.95
_CRASHES = {4: "an illegal instruction", 8: "an arithmetic error", 11: "a segmentation fault"}


def beside_watch(
    checks: Iterable[Measurement], watched: list[Measurement], has_failed: bool, ranks: int
) -> Iterator[Measurement]:
    """A node's checks predict trouble. Beside a job that has run, what was seen counts for more."""
    seen = {each.subject for each in watched if each.result != "suspect"}
    for check in checks:
        if check.subject in _MISMATCHES and check.result == "fault" and (has_failed or ranks > 1):
            alone = "" if has_failed else " The job exited with 0, but each rank ran alone."
            yield check._replace(text=check.text + alone, explains_failure=True)
        elif check.subject in ("setting-ignored", "container"):
            yield check
        elif not has_failed or check.result == "note":
            continue
        elif check.result == "fault" and check.subject not in {
            each.subject for each in watched if each.result in ("fault", "tight")
        }:
            yield check._replace(result="tight")
        elif check.subject not in seen:
            yield check if check.result == "clear" else check._replace(result="suspect")


class WatchedJob:
    def __init__(self, record: Record, refused_bytes: int | None, has_complaints: bool) -> None:
        self._record, self._refused_bytes = record, refused_bytes
        self._watches = [(watch, lives_of(watch)) for watch in record.watches]
        self._lives = [life for _, lives in self._watches for life in lives]
        self.ranks = len({(life.node, life.process.rank) for life in self._lives})
        ending = record.manifest.ending
        if ending:
            self.has_failed = ending.status != 0
        else:
            is_cut_off = any(not watch.has_ended for watch in record.watches)
            has_deaths = any(life.has_failed for life in self._lives)
            self.has_failed = has_deaths or has_complaints or is_cut_off

    def by_node(self) -> Iterator[tuple[Watch, list[Measurement]]]:
        for watch, lives in self._watches:
            found = [*check_growth(watch, lives), *self._caveats(watch, lives)]
            if self.has_failed and lives:
                found += check_exhaustion(lives, watch.report, self._refused_bytes)
                found += check_node_limits(watch, lives, self._refused_bytes)
            yield watch, found

    def as_a_whole(self) -> Iterator[Measurement]:
        ending = self._record.manifest.ending
        if ending and ending.timed_out and not ending.stopped_for:
            text = f"The job was ended after {format_duration(ending.seconds)}, at its timeout."
            yield Measurement("note", "time-limit", text)
        if ending and ending.status and ending.launcher_descriptors:
            used, limit = ending.launcher_descriptors
            if limit - used <= _LAUNCHER_MARGIN:
                text = (
                    f"The launcher may open only {limit:,} descriptors, and was seen with {used:,}."
                )
                yield Measurement("tight", "open-files-limit", text, explains_failure=True)
        if self._record.earlier_watches:
            text = "The folder also holds an earlier job, which was left out."
            yield Measurement("note", "earlier-job", text)
        if not self._lives:
            text = "No rank was watched: none started, or the nodes could not run the watcher."
            yield Measurement("note", "not-watched", text)
            return
        yield from self._first_ending()
        found = (each for watch, lives in self._watches for each in headrooms(watch, lives))
        tightest = max(found, key=lambda each: each.share, default=None)
        if tightest and tightest.share >= _NEARLY_ALL and not self.has_failed:
            text = (
                f"The job did not fail, but had next to no room left: {tightest.words_with_place}."
            )
            yield Measurement("note", "near-limit", text)
        yield Measurement("note", "peak-use", self._peaks(tightest))

    def _caveats(self, watch: Watch, lives: list[Life]) -> Iterator[Measurement]:
        if self.has_failed and any(not life.process.is_traced for life in lives):
            text = "Ranks were sampled without ptrace, so their state at the very end is not known."
            yield Measurement("note", "not-traced", text)
        if not watch.has_ended and any(not x.exit for x in lives):
            yield Measurement("note", "watcher-ended-early", _ENDED_EARLY)
        for trouble in watch.troubles[:1]:
            yield Measurement("note", "watcher-trouble", f"The watcher lost a reading: {trouble}")

    def _first_ending(self) -> Iterator[Measurement]:
        failed = [
            ((watch.start.time if watch.start else 0) + life.exit.seconds, life)
            for watch, lives in self._watches
            for life in lives
            if life.exit and life.has_failed
        ]
        if failed and self.has_failed:
            life = min(failed, key=lambda pair: pair[0])[1]
            crash = _CRASHES.get((life.exit and (life.exit.fault_signal or life.exit.signal)) or 0)
            ending = f"crashed with {crash}" if crash else life.ending
            if all(x.exit and x.exit.signal in _KILLS for _, x in failed) and len(failed) > 1:
                ending += ", and so were the others. A launcher does that when a rank aborts, too"
            yield Measurement(
                "note", "first-failure", f"The first to fail was {life.who}: it {ending}."
            )

    def _peaks(self, tightest: Headroom | None) -> str:
        largest = max(self._lives, key=lambda life: life.peak("resident_kib") or 0)
        pinned = max(life.peak("pinned_kib") or 0 for life in self._lives)
        nodes = len({life.node for life in self._lives})
        resident = format_size((largest.peak("resident_kib") or 0) * 1024)
        text = (
            f"Watched {counted(self.ranks, 'rank')} on {counted(nodes, 'node')}. "
            f"The largest, {largest.who}, peaked at {resident}"
        )
        text += f"; at most {format_size(pinned * 1024)} were pinned." if pinned else "."
        if tightest is None:
            return text
        return f"{text} Tightest: {tightest.words_with_place} ({min(tightest.share, 1):.0%})."
