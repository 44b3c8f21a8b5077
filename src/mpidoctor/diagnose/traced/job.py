"""Judge a traced job, and correct what its watcher could only guess."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from mpidoctor.diagnose.measurement import Measurement
from mpidoctor.diagnose.traced.blame import Blame, blame
from mpidoctor.diagnose.traced.failures import check_failures
from mpidoctor.diagnose.traced.holders import Holder, holders_of
from mpidoctor.diagnose.traced.owners import APPLICATION, UCX, stack_words
from mpidoctor.diagnose.watched.growth import SHARED_MEMORY
from mpidoctor.diagnose.watched.lives import lives_of
from mpidoctor.diagnose.watched.trend import steady_growth
from mpidoctor.knowledge.schema import Call
from mpidoctor.knowledge.values import counted, format_size
from mpidoctor.record.trace import Trace
from mpidoctor.record.watch import Watch

_MOST_SITES = 3
_LEAST_RISE_BYTES, _LEAST_SHARE = 4 << 20, 0.02
_UNEXPLAINED_BYTES, _UNEXPLAINED_SHARE = 1 << 20, 0.05
# The share of the growth that the watcher saw which the trace must account for to overrule it.
_ACCOUNTS_FOR = 0.4
_GUESSES = {"heap-growth": (False, "anonymous_kib"), "regcache-growth": (True, "pinned_kib")}
_NOTHING_TRACED = (
    "No rank was traced: the program hardly allocates, is statically linked or set-uid, has its "
    "LD_PRELOAD reset, or runs on nodes that cannot read the tracer or write the record."
)
_UCX_SEGMENTS = "UCX keeps unmatched messages in shared segments, which the tracer cannot see."
_FREED = Blame("note", "freed-at-end", "The program freed it before it ended.")


class TracedJob:
    def __init__(self, trace: Trace, watches: list[Watch], has_failed: bool) -> None:
        self._trace, self._watches, self._has_failed = trace, watches, has_failed
        self._holders = holders_of(trace)
        self._totals: Counter[str] = Counter()
        for holder in self._holders:
            self._totals[holder.process.who] += holder.peak_bytes
        blamed = ((each, self._blame(each)) for each in self._holders if each.trend)
        self._growing = [pair for pair in blamed if self._matters(*pair)]

    def growth(self) -> Iterator[tuple[Measurement, set[str]]]:
        """One statement for each call site, with its nodes; the surest first."""
        sites: dict[tuple[Blame, object], list[Holder]] = {}
        for holder, verdict in sorted(self._growing, key=lambda pair: pair[1].result != "fault"):
            sites.setdefault((verdict, holder.place), []).append(holder)
        causes = []
        for (verdict, _), holders in sites.items():
            causes.append(verdict.cause)
            if causes.count(verdict.cause) <= _MOST_SITES:
                measurement = _growth(verdict, holders)
                nodes = {holder.process.node for holder in holders}
                yield measurement, nodes
                if verdict.rival:
                    yield measurement._replace(subject=verdict.rival), nodes

    def beside_watch(self, watch: Watch, watched: list[Measurement]) -> list[Measurement]:
        """The watcher's measurements of a node, as the trace amends them."""
        found = [each for each in watched if not self._overrules(each, watch)]
        blamed = {verdict.cause for _, verdict in self._growing if verdict.result == "fault"}
        if blamed & {"handle-leak", "message-flood"}:
            found.append(Measurement("clear", "heap-growth", "The memory that grows is MPI's."))
        if any(holder.path.owner == UCX for holder in self._holders):
            found += [
                Measurement("candidate", "message-flood", f"{each.text} {_UCX_SEGMENTS}")
                for each in watched
                if each.subject == "shm-space" and each.text.startswith(SHARED_MEMORY)
            ]
        return found

    def _overrules(self, guess: Measurement, watch: Watch) -> bool:
        """Whether the growth behind a watcher's guess was traced to something else."""
        if guess.subject not in _GUESSES or guess.result not in ("fault", "risk"):
            return False
        is_pinned, field = _GUESSES[guess.subject]
        trends = [
            (life.process.pid, trend.per_second * 1024)
            for life in lives_of(watch)
            if (trend := steady_growth(life.series(field), 0))
        ]
        pid, seen = max(trends, key=lambda pair: pair[1], default=(None, 0))
        traced = sum(
            holder.rate
            for holder, verdict in self._growing
            if holder.process.pid == pid
            and verdict.cause != guess.subject
            and (holder.is_pinned or not is_pinned)
        )
        return traced > _ACCOUNTS_FOR * seen

    def failures(
        self, calls: Mapping[str, Call], cleared: set[str]
    ) -> Iterator[tuple[Measurement, set[str]]]:
        if self._has_failed:
            yield from check_failures(self._trace, self._holders, calls, cleared)

    def notes(self) -> Iterator[Measurement]:
        trace = self._trace
        for name, why in list(trace.unreadable.items())[:1]:
            text = f"{len(trace.unreadable)} trace file(s) could not be read. {name}: {why}."
            yield Measurement("note", "record-damaged", text)
        if not trace.processes:
            text = f"The job ran untraced: {trace.skipped}." if trace.skipped else _NOTHING_TRACED
            yield Measurement("note", "nothing-traced", text)
            return
        yield self._overview()
        yield from self._unexplained_pinning()
        if any(process.dropped for process in trace.processes):
            text = "The tracer's tables were full, so the traced figures are too low."
            yield Measurement("note", "trace-incomplete", text)

    def _blame(self, holder: Holder) -> Blame:
        """Only of the program's own memory: MPI_Finalize frees what the program forgot."""
        is_freed = holder.path.owner == APPLICATION and holder.live_bytes < holder.peak_bytes / 10
        return _FREED if is_freed and not self._has_failed else blame(holder)

    def _matters(self, holder: Holder, verdict: Blame) -> bool:
        """MPI runs out of communicators when they hold only a few megabytes."""
        if verdict.cause == "handle-leak":
            return True
        rise = holder.rate * holder.trend.seconds if holder.trend else 0
        return rise >= max(_LEAST_RISE_BYTES, _LEAST_SHARE * self._totals[holder.process.who])

    def _overview(self) -> Measurement:
        processes = self._trace.processes
        ranks = len({(each.node, each.rank) for each in processes})
        text = f"Traced {counted(ranks, 'rank')}."
        most = {
            name: max(each.objects.get(name, 0) for each in processes)
            for name in ("qp", "cq", "srq")
        }
        if any(most.values()):
            counts = ", ".join(counted(n, name.upper()) for name, n in most.items())
            text += f" The most verbs objects in a rank: {counts}."
        if any(each.sees_mmap is False for each in processes):
            text += " A library's memory hooks hid mmap from the tracer."
        largest: dict[object, Holder] = {}
        for holder in sorted(self._holders, key=lambda holder: -holder.peak_bytes):
            largest.setdefault(holder.place, holder)
        details = tuple(
            f"At its peak in {holder.process.who}: {_amount(holder)}, {_source(holder)}"
            for holder in list(largest.values())[:_MOST_SITES]
        )
        return Measurement("note", "trace-summary", text, details=details)

    def _unexplained_pinning(self) -> Iterator[Measurement]:
        traced = {(each.node, each.pid): 0 for each in self._trace.processes}
        for holder in self._holders:
            if holder.is_pinned:
                traced[holder.process.node, holder.process.pid] += holder.peak_bytes
        gaps = []
        for watch in self._watches:
            names = (watch.name, watch.report and watch.report.host)
            for life in lives_of(watch):
                pinned = (life.peak("pinned_kib") or 0) * 1024
                keys = [(name or "", life.process.pid) for name in names]
                gaps += [(pinned - traced[key], pinned, life.who) for key in keys if key in traced]
        gap, pinned, who = max(gaps, default=(0, 0, ""))
        if gap > max(_UNEXPLAINED_BYTES, _UNEXPLAINED_SHARE * pinned):
            text = (
                f"No traced call explains {format_size(gap)} of the {format_size(pinned)} pinned "
                f"in {who}. Drivers also pin queue rings, and through calls of their own."
            )
            yield Measurement("note", "pinned-unexplained", text)


def _growth(verdict: Blame, holders: list[Holder]) -> Measurement:
    holder, others = holders[0], len(holders) - 1
    more = f" and {counted(others, 'more rank')}" if others else ""
    text = (
        f"{_amount(holder)}, growing {format_size(holder.rate)}/s, {holder.path.words}, "
        f"in {holder.process.who}{more}. {verdict.why}"
    )
    stack = f"Stack, in {holder.path.owner}: {stack_words(holder.frames)}"
    return Measurement(verdict.result, verdict.cause, text, details=(stack,))


def _amount(holder: Holder) -> str:
    size, count = format_size(holder.peak_bytes), holder.peak_count
    if holder.is_pinned:
        return f"{size} pinned in {counted(count, 'live registration')}"
    return f"{size} held"


def _source(holder: Holder) -> str:
    return f"{holder.path.words} ({holder.path.owner})"
