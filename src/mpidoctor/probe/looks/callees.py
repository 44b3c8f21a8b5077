"""Follow a call through the linkage table and through tail calls, in a running process."""

from __future__ import annotations

from typing import NamedTuple

from . import calls
from .address_space import AddressSpace, Location
from .module import Module

_LONGEST_CHAIN = 4


class Callee(NamedTuple):
    start: Location
    # What the process adds to the addresses of that module.
    bias: int
    # The name by which another module asked for it.
    imported_as: str | None

    def covers(self, location: Location) -> bool:
        function = location.module.function_at(location.address)
        return self.start == (location.module, function.start)


def callees(space: AddressSpace, pc: int, running: Location) -> list[Callee]:
    """What the call that returns to `pc` entered on its way to `running`, outermost first.

    The list ends early at a computed call, and where several tail calls could have been taken.
    """
    caller = space.locate(pc - 1)
    target = calls.call_before(caller.module.image, caller.address + 1) if caller else None
    if not caller or not target:
        return []
    callee = _resolve(space, caller.module, pc - 1 - caller.address, target)
    chain: list[Callee] = []
    while callee and len(chain) < _LONGEST_CHAIN:
        chain.append(callee)
        callee = None if callee.covers(running) else _tail_callee(space, callee, running)
    return chain


def _tail_callee(space: AddressSpace, jumper: Callee, running: Location) -> Callee | None:
    module, address = jumper.start
    targets = calls.tail_calls(module, address)
    ways = [way for each in targets if (way := _resolve(space, module, jumper.bias, each))]
    for way in ways:
        if way.covers(running):
            return way
    # mpi4py chooses between MPI_Recv and its form for large counts, MPI_Recv_c.
    different = {(way.imported_as or "").removesuffix("_c") or way.start for way in ways}
    return min(ways, key=lambda way: way.imported_as or "") if len(different) == 1 else None


def _resolve(space: AddressSpace, module: Module, bias: int, target: calls.Target) -> Callee | None:
    if target.address:
        return Callee(Location(module, target.address), bias, None)
    # A slot without a name is a variable, which may have changed since the call.
    name = module.image.import_at(target.slot) if target.slot else None
    entry = space.memory.read(bias + target.slot, 8) if target.slot and name else b""
    address = int.from_bytes(entry, "little")
    start = space.locate(address)
    # Until its first call, a slot leads back into the linkage table.
    if not start or not start.module.starts_function(start.address):
        return None
    return Callee(start, address - start.address, name)
