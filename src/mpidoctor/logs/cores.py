"""Work on the next blocks on other cores, while the caller deals with this one."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

_Result = TypeVar("_Result")
# One thread reads, and it cannot feed more.
_MOST_THREADS = 6
_BLOCKS_WITHOUT_THREADS = 4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worked_ahead(
    blocks: Iterator[bytes], work: Callable[[bytes], _Result]
) -> Iterator[tuple[bytes, _Result | None]]:
    """Yield the blocks in order, each with its result, or with None where no thread was used."""
    threads = min(usable_cores(), _MOST_THREADS)
    for block in islice(blocks, _BLOCKS_WITHOUT_THREADS if threads > 1 else None):
        yield block, None
    if (first := next(blocks, None)) is None:
        return
    yield first, None
    from concurrent.futures import Future, ThreadPoolExecutor

    ahead: deque[tuple[bytes, Future[_Result]]] = deque()
    refused = []
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            try:
                ahead.append((block, pool.submit(work, block)))
            except RuntimeError:  # The limit that ended the job may forbid us a thread too.
                refused.append(block)
                break
            if len(ahead) > 2 * threads:
                oldest, result = ahead.popleft()
                yield oldest, result.result()
        for block, result in ahead:
            yield block, result.result()
    yield from ((block, None) for block in refused)
    yield from ((block, None) for block in blocks)
