"""Sort the watches that `wrap` wrote to one folder into jobs, and a job's into steps."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from mpidoctor.record.record import Record
from mpidoctor.record.trace import Trace
from mpidoctor.record.watch import Watch

Step = list[Watch]

# The watchers of one call do not all start at once.
_SLACK_SECONDS = 1


def latest_job(watches: list[Watch]) -> list[Watch]:
    """Return the watches of the job that began a step last, and those that cannot be placed."""
    latest: list[Watch] = []
    jobs: dict[str, list[Watch]] = {}
    for step in _dated_steps(watches):
        if job := _job_of(step):
            latest = jobs.setdefault(job, [])
        elif not _overlaps(latest, step[0]):
            latest = []
        latest += step
    return latest + _undated(watches)


def steps_of(record: Record) -> list[Record]:
    """Return a record for each call of a launcher, in the order of their starts."""
    steps = _dated_steps(record.watches) if record.manifest.verb == "wrap" else []
    if len(steps) < 2:
        return [record]
    # A watch that has lost its start cannot be shown to belong to any of them.
    steps += [undated] if (undated := _undated(record.watches)) else []
    return [
        replace(record, watches=step, trace=record.trace and _trace_of(step, record.trace))
        for step in steps
    ]


def seconds_of(watch: Watch) -> float:
    """Return for how long it watched."""
    ends = [each.seconds for each in watch.exits.values()]
    return max([*ends, *(sample.seconds for sample in watch.samples[-1:])], default=0)


def _dated_steps(watches: list[Watch]) -> list[Step]:
    """Return the steps by their ids. Watches without one are a step if they overlap in time."""
    steps: list[Step] = []
    named: dict[tuple[str | None, str | None], Step] = {}
    for watch in sorted(filter(_started, watches), key=_started):
        name = watch.start.step if watch.start else None
        key = (name, None if name else _job_of([watch]))
        if key not in named or not (name or _overlaps(named[key], watch)):
            named[key] = []
            steps.append(named[key])
        named[key].append(watch)
    return steps


def _undated(watches: list[Watch]) -> list[Watch]:
    return [watch for watch in watches if not _started(watch)]


def _started(watch: Watch) -> float:
    return watch.start.time if watch.start else 0


def _job_of(step: Step) -> str | None:
    """Only the launcher's own node can see a script, so one watch speaks for all."""
    starts = [watch.start for watch in step if watch.start]
    return next(filter(None, (start.caller or start.job for start in starts)), None)


def _overlaps(earlier: Iterable[Watch], watch: Watch) -> bool:
    return any(_started(watch) <= _started(x) + seconds_of(x) + _SLACK_SECONDS for x in earlier)


def _trace_of(step: Step, trace: Trace) -> Trace | None:
    """Return the part about this step's processes, or None if it ran untraced."""
    pids = {pid for watch in step for pid in watch.processes}
    kept = [index for index, each in enumerate(trace.processes) if each.pid in pids]
    place = {index: number for number, index in enumerate(kept)}
    stacks = []
    for stack in trace.stacks:
        own = [replace(x, process=place[x.process]) for x in stack.holdings if x.process in place]
        stacks += [replace(stack, holdings=own)] if own else []
    failures = [replace(x, process=place[x.process]) for x in trace.failures if x.process in place]
    processes = [trace.processes[index] for index in kept]
    return replace(trace, processes=processes, stacks=stacks, failures=failures) if kept else None
