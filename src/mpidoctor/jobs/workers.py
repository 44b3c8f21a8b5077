"""Judge many jobs on all the cores that we may use."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from functools import cache

from mpidoctor.errors import InputError, MpidoctorError
from mpidoctor.jobs.summary import JobInput, Judged, Unreadable
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.cores import usable_cores

# Fewer do not pay for a process.
_JOBS_FOR_A_WORKER = 16
_MOST_IN_A_BATCH = 64
_knowledge = cache(load_knowledge)


def judge_all(jobs: list[JobInput]) -> Iterator[Judged]:
    """Return their results, in their order."""
    _knowledge.cache_clear()
    workers = min(usable_cores(), len(jobs) // _JOBS_FOR_A_WORKER)
    if workers < 2:
        yield from map(_judge, jobs)
        return
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # What the first job loads, the workers share.
    yield _judge(jobs[0])
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker)
    batch = min(_MOST_IN_A_BATCH, 1 + len(jobs) // (workers * _JOBS_FOR_A_WORKER))
    try:
        yield from pool.map(_judge, jobs[1:], chunksize=batch)
    except BrokenProcessPool:
        raise MpidoctorError(
            "a worker was killed, perhaps for memory; run again, on fewer cores with taskset"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _judge(job: JobInput) -> Judged:
    # Late, since a run that finds all in the cache needs no judge.
    from mpidoctor.jobs.judging import judge_job

    try:
        return judge_job(job, _knowledge())
    except (InputError, OSError, OverflowError, MemoryError) as error:
        why = str(error) or "it needs more memory than this shell may use"
        return Judged(None, [Unreadable(path, why) for path in job.paths])


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
