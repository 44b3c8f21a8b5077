"""Turn snapshots into named stacks, with each module and each address read once."""

from __future__ import annotations

import ctypes
import os
import re

from ..records.looks import StackFrame
from .address_space import AddressSpace, Location
from .callees import callees
from .machine import Machine
from .module import Module
from .thread import Snapshot
from .unwind import Frame, unwind

# In C, and as the Fortran compilers spell them.
_MPI_CALL = re.compile(r"P?MPIX?_[A-Z][a-z0-9_]+|p?mpix?_[a-z0-9_]+_|P?MPIX?_[A-Z0-9_]+")
_MPI_LIBRARIES = ("libmpi", "libpmpi", "libopen-", "mca_")


class Stacks:
    def __init__(self, dw: ctypes.CDLL, machine: Machine) -> None:
        self._dw, self.machine = dw, machine
        self._modules: dict[tuple[bytes, ...], Module | None] = {}
        self._spaces: dict[int, AddressSpace] = {}
        self._named: dict[tuple[Location, Location | None], list[StackFrame]] = {}

    def close(self) -> None:
        for module in filter(None, self._modules.values()):
            module.close()

    def of(self, pid: int, snapshot: Snapshot) -> list[StackFrame]:
        """Innermost first; empty if the code that it runs cannot be read."""
        space = self._spaces.get(pid)
        if not space or not space.locate(snapshot.pc):  # It may have loaded a library since.
            space = self._spaces[pid] = AddressSpace(self._dw, pid, self._modules)
        frames = unwind(space, snapshot, self.machine)
        stack = []
        for frame, outer in zip(frames, [*frames[1:], None]):
            caller = outer if outer and outer.has_called else None
            key = (frame.location, caller.location if caller else None)
            if key not in self._named:
                self._named[key] = _name(space, frame, caller)
            stack += self._named[key]
        return stack


def _name(space: AddressSpace, frame: Frame, caller: Frame | None) -> list[StackFrame]:
    """The frame, and those of the MPI calls that left the stack by a tail call on the way to it."""
    named = list(frame.location.module.frames_at(frame.location.address))
    chain = callees(space, caller.pc, frame.location) if caller else []
    # A tail call that is not seen to lead here may not be the one that was taken.
    if chain and not chain[-1].covers(frame.location) and not _is_mpi_library(named[-1].module):
        del chain[1:]
    for callee in reversed(chain):
        module, address = callee.start
        name = callee.imported_as or module.symbol_at(address)
        if not name or not _MPI_CALL.fullmatch(name):
            continue
        if callee.covers(frame.location):  # Of its many aliases, the one that the caller used.
            named[-1] = named[-1]._replace(function=name)
        else:
            named.append(StackFrame(module.path, address, name))
    return named


def _is_mpi_library(path: str) -> bool:
    return os.path.basename(path).startswith(_MPI_LIBRARIES)


def is_in_mpi(stack: list[StackFrame]) -> bool:
    """Whether the program made an MPI call. A library's own progress thread does not count."""
    return any(
        _MPI_CALL.fullmatch(frame.function or "") and not _is_mpi_library(caller.module)
        for frame, caller in zip(stack, stack[1:])
    )
