"""Where a node's ranks stand, by a few looks at each that are a moment apart."""

from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from .slots import SLOTS

# Why a process has no stack.
FORBIDDEN, TRACED, NO_LIBDW, NOT_STOPPED = "forbidden", "traced", "no-libdw", "not-stopped"
# Why one that runs Python has no Python stack, if that is not FORBIDDEN too.
NO_PY_SPY, NO_TIME, UNREADABLE = "no-py-spy", "no-time", "unreadable"


class StackFrame(NamedTuple):
    """`function` is the linker's name. A Python frame has no module."""

    module: str = ""
    # Within the module's file.
    address: int = 0
    function: Optional[str] = None
    file: Optional[str] = None
    line: Optional[int] = None


class SystemCall(NamedTuple):
    """The call in which a thread sleeps. The name is None where only the state can be read."""

    name: Optional[str] = None
    # The path that it was given, or what its descriptor leads to.
    file: Optional[str] = None
    # Of that file: fifo, pipe, socket, terminal, device or file.
    kind: Optional[str] = None
    # It ends by itself, as a sleep does or a poll with a timeout.
    is_timed: bool = False
    # The kernel's function in which it waits.
    wchan: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class ProcessLooks:
    """One process's main thread."""

    pid: int
    # The kernel's letter for it at each look: R, S, D, T or t.
    states: str = ""
    # Indexes into Looks.stacks, one for each look that gave a stack.
    stacks: list[int] = field(default_factory=list)
    python_stack: Optional[int] = None
    no_stack: Optional[str] = None
    # Only if it slept in the same one at every look.
    system_call: Optional[SystemCall] = None
    # How often it went to sleep between the first look and the last.
    sleeps: int = 0
    # Its other threads that ran, or were ready to run, for most of that time.
    busy_threads: int = 0
    # Set if only another thread is in an MPI call. All of the above is then about that thread,
    # and the main thread counts among the others.
    thread: Optional[int] = None
    main_stack: Optional[int] = None
    no_python_stack: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class Looks:
    """The processes of one node."""

    processes: list[ProcessLooks] = field(default_factory=list)
    # Each different stack once, innermost frame first.
    stacks: list[list[StackFrame]] = field(default_factory=list)
    # From the first look to the last.
    span_seconds: float = 0.0
