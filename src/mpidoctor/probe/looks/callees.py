"""Follow a call through the linkage table and through tail calls, in a running process."""

from __future__ import annotations

from typing import NamedTuple

from . import calls
from .address_space import AddressSpace, Location

_LONGEST_CHAIN = 4


class Callee(NamedTuple):
    start: Location
    # The name by which another module asked for it.
    imported_as: str | None

    def covers(self, location: Location) -> bool:
        function = location.module.image.function_at(location.address)
        return self.start == (location.module, function.start)


def callees(space: AddressSpace, pc: int, running: Location) -> list[Callee]:
    """What the call that returns to `pc` entered on its way to `running`, outermost first.

    The list ends early at a computed call, and at a function that has several tail calls.
    """
    chain: list[Callee] = []
    caller = space.locate(pc - 1)
    if not caller:
        return chain
    module, bias = caller.module, pc - 1 - caller.address
    target = calls.call_before(module.image, caller.address + 1)
    while target and len(chain) < _LONGEST_CHAIN:
        try:
            entry = space.memory.word(bias + target.slot) if target.slot else None
        except LookupError:
            break
        entry = bias + target.address if target.address else entry
        name = module.image.import_at(target.slot) if target.slot else None
        # A slot without a name is a variable, which may have changed since the call.
        start = space.locate(entry) if entry and (name or target.address) else None
        if not entry or not start:
            break
        chain.append(Callee(start, name))
        if chain[-1].covers(running):
            break
        module, bias = start.module, entry - start.address
        onward = calls.tail_calls(module.image, start.address)
        target = onward.pop() if len(onward) == 1 else None
    return chain
