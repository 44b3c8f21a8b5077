"""Where one rank stands, by the looks at its processes."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from mpidoctor.detect.evidence.call_paths import call_path, stack_lines
from mpidoctor.detect.evidence.mpi_calls import Waits, waits_of
from mpidoctor.detect.evidence.symbol_names import readable
from mpidoctor.probe.records.looks import Looks, ProcessLooks, StackFrame, SystemCall
from mpidoctor.record.trace import Frame

IN_MPI, POLLING, BLOCKED, SLEEPING = "in-mpi", "polling", "blocked", "sleeping"
RUNNING, STOPPED, ENDED, UNKNOWN = "running", "stopped", "ended", "unknown"
# Only another process ends a wait on one of these.
_PEER_FILES = ("fifo", "pipe", "terminal")
_ENDLESS_CALLS = ("pause", "rt_sigsuspend", "flock", "fcntl")
# Where the call itself cannot be read, the kernel's function tells a few.
_CALL_OF_WCHAN = {
    "wait_for_partner": SystemCall("open", kind="fifo"),
    "fifo_open": SystemCall("open", kind="fifo"),
    "pipe_read": SystemCall("read", kind="pipe"),
    "pipe_write": SystemCall("write", kind="pipe"),
    "hrtimer_nanosleep": SystemCall("nanosleep", is_timed=True),
    "do_nanosleep": SystemCall("nanosleep", is_timed=True),
}
_GPU_DRIVER = re.compile(r"/lib(?:cuda|amdhip64|hsa-runtime64|ze_\w+)\.so")
# The names that programs know them by.
_USUAL_NAMES = {"openat": "open", "newfstatat": "stat", "clock_nanosleep": "nanosleep"}


class Place(NamedTuple):
    state: str
    # The MPI call, or else the system call.
    call: str | None = None
    # As in: at heat.f90:88 in solve
    site: str | None = None
    frames: tuple[str, ...] = ()
    # What a system call waits for, and what kind of file that is.
    file: str | None = None
    kind: str | None = None
    # Whether nothing that the rank is doing itself can end the wait.
    is_firm: bool = False
    # Whether it waits for a file system, which may only be slow.
    is_storage: bool = False
    lacks_python_lines: bool = False


class _Stack(NamedTuple):
    mpi_call: str | None
    site: str | None
    frames: tuple[str, ...]


class Places:
    """Reads the looks of one node."""

    def __init__(self, looks: Looks) -> None:
        self._stacks = [tuple(each) for each in looks.stacks]
        self._on_gpu = {
            index
            for index, stack in enumerate(self._stacks)
            if any(map(_GPU_DRIVER.search, {frame.module for frame in stack}))
        }
        self._read: dict[tuple[int, int | None], _Stack] = {}
        self._kept: dict[tuple[int, ...], list[int]] = {}

    def of_rank(self, family: list[ProcessLooks], is_busy: bool) -> Place:
        """Return its place. `family` has the program first, then its children and scripts."""
        places = [self._of_process(each) for each in family]
        own = next((each for each in places if each.state == IN_MPI), places[0])
        others = {each.state for each in places if each is not own}
        if own.state in (BLOCKED, SLEEPING) and (is_busy or RUNNING in others):
            return own._replace(state=RUNNING, is_firm=False)
        if own.state == BLOCKED and others - {BLOCKED}:
            return own._replace(is_firm=False)
        return own

    def _of_process(self, seen: ProcessLooks) -> Place:
        stacks = [self._stack(each, seen.python_stack) for each in self._whole(tuple(seen.stacks))]
        stacks = stacks or [self._stack(len(self._stacks), seen.python_stack)]
        last, asleep = stacks[-1], _known_call(seen.system_call)
        if seen.states and set(seen.states) <= set("Tt"):
            return Place(STOPPED, last.mpi_call, last.site, last.frames, is_firm=True)
        polls = [x for x in stacks if x.mpi_call and waits_of(x.mpi_call) is Waits.POLLING]
        if polls and all(x in polls or not x.mpi_call for x in stacks):
            return Place(POLLING, *polls[-1])
        is_on_file = asleep is not None and asleep.kind in (*_PEER_FILES, "file")
        if last.mpi_call and len(set(stacks)) == 1 and not is_on_file:
            # Another thread or a GPU may be about to do what it waits for.
            is_alone = not (seen.busy_threads or seen.thread or self._calls_gpu(seen))
            return Place(
                IN_MPI, *last, is_firm=is_alone, lacks_python_lines=bool(seen.no_python_stack)
            )
        if asleep and not seen.busy_threads:
            return _asleep(asleep, last, seen)
        if not last.frames:
            return Place(UNKNOWN)
        return Place(RUNNING, last.mpi_call, last.site, _common_callers(stacks))

    def _whole(self, indexes: tuple[int, ...]) -> list[int]:
        """Leave out the stacks that another look shows to be cut short."""
        if indexes not in self._kept:
            seen = [(each, self._stacks[each]) for each in indexes if each < len(self._stacks)]
            self._kept[indexes] = [
                each for each, stack in seen if not any(_is_cut(stack, x) for _, x in seen)
            ]
        return self._kept[indexes]

    def _calls_gpu(self, seen: ProcessLooks) -> bool:
        return not self._on_gpu.isdisjoint(seen.stacks)

    def _stack(self, native: int, python: int | None) -> _Stack:
        if (native, python) not in self._read:
            indexes = (x for x in (native, python) if x is not None and x < len(self._stacks))
            frames = tuple(frame for index in indexes for frame in self._stacks[index])
            self._read[native, python] = _read_stack(frames)
        return self._read[native, python]


def _is_cut(stack: tuple[StackFrame, ...], other: tuple[StackFrame, ...]) -> bool:
    """A thread that naps between polls can wake and sleep again while its stack is copied.

    The walk then starts in the right place, but does not reach the thread's first function.
    """
    return stack[:1] == other[:1] and len(stack) < len(other) and stack[-1:] != other[-1:]


def _known_call(call: SystemCall | None) -> SystemCall | None:
    if call and call.name is None:
        return _CALL_OF_WCHAN.get(call.wchan or "", call)
    return call


def _asleep(call: SystemCall, stack: _Stack, seen: ProcessLooks) -> Place:
    name = _USUAL_NAMES.get(call.name or "", call.name) or call.wchan
    is_storage = call.kind == "file" or set(seen.states) == {"D"}
    is_endless = call.name in _ENDLESS_CALLS or call.kind in _PEER_FILES
    return Place(
        SLEEPING if call.is_timed else BLOCKED,
        name,
        stack.site,
        stack.frames,
        call.file,
        call.kind,
        is_firm=(is_endless or is_storage) and not (call.is_timed or seen.sleeps),
        is_storage=is_storage and not is_endless,
    )


def _common_callers(stacks: list[_Stack]) -> tuple[str, ...]:
    """The frames that a running rank had at every look, and the next one of the last look."""
    frames = stacks[-1].frames
    shared = next(
        count
        for count in range(len(frames), -1, -1)
        if count == 0 or all(each.frames[-count:] == frames[-count:] for each in stacks)
    )
    return frames[-shared - 1 :]


@lru_cache(maxsize=4096)
def _read_stack(raw: tuple[StackFrame, ...]) -> _Stack:
    """Return it from the MPI call outwards, since a waiting rank moves inside the library."""
    frames = [_frame(each) for each in raw]
    executable = next((each.module for each in reversed(frames) if each.module), "")
    path = call_path(frames, executable)
    if path.mpi_call:
        call = max(place for place, each in enumerate(frames) if _is_mpi_call(each))
        lines = [path.mpi_call, *stack_lines(frames[call + 1 :])]
    else:
        lines = stack_lines(frames)
    return _Stack(path.mpi_call, path.site, tuple(lines))


@lru_cache(maxsize=65536)
def _frame(raw: StackFrame) -> Frame:
    function = readable(raw.function, raw.file) if raw.function and raw.module else raw.function
    return Frame(raw.module, raw.address, function, raw.file, raw.line)


@lru_cache(maxsize=65536)
def _is_mpi_call(frame: Frame) -> bool:
    return call_path([frame], "").mpi_call is not None
