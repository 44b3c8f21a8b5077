"""Send the watcher readings of the GPUs until it closes our input. A byte there is a rank's end."""

from __future__ import annotations

import ctypes
import os
import resource
import select
import signal
import time
from collections.abc import Iterator

from ..records.encoding import to_json
from ..records.watch import Gpus
from .meter import GpuMeter
from .nvml import LIBRARY, Nvml, NvmlError
from .thinning import Thinning

_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.2, 2.0
# Of one core. The driver's time counts, in which the job's own calls may wait for its lock.
_SHARE = 0.002
# Without persistence mode, the driver takes seconds to bring up each GPU.
_START_SECONDS, _READING_SECONDS = 120, 30
_SET_PARENT_DEATH_SIGNAL = 1


def send_gpus(origin: float) -> None:
    """`origin` is the start of the watcher's clock. SIGALRM ends us if the driver hangs."""
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # It would lie among the job's files.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    with open(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # The library may print.
        for row in _rows(origin):
            output.write(to_json(row) + b"\n")
            output.flush()


def _rows(origin: float) -> Iterator[Gpus]:
    def now() -> float:
        return round(time.monotonic() - origin, 4)

    signal.alarm(_START_SECONDS)
    try:
        meter, thinning, news = GpuMeter(Nvml(), os.environ), Thinning(), None
        while True:
            signal.alarm(_READING_SECONDS)
            cpu, gpus = time.process_time(), meter.read()
            signal.alarm(0)
            yield from thinning.add(Gpus(now(), gpus), bool(news), is_last=news == b"")
            if news == b"" or not gpus:
                return
            pause = max(_SHORTEST_SECONDS, (time.process_time() - cpu) / _SHARE)
            is_ready = select.select([0], [], [], min(pause, _LONGEST_SECONDS))[0]
            news = os.read(0, 4096) if is_ready else None
    except NvmlError as error:
        yield Gpus(now(), problem=str(error))
    except OSError:
        yield Gpus(now(), problem=f"{LIBRARY} is absent or does not load")
